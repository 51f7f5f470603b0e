//! Finds identities that may be duplicates. It sorts them and compares neighbours, to avoid comparing every pair.

use crate::envelope::{Contact, EMAIL};
use crate::store::IdentityId;
use crate::store::identities::{Census, ConflictKind, Duplicate, name_words};

/// How many of the following names in sorted order each name is compared with.
const WINDOW: usize = 4;
/// Shorter names that differ by a letter are mostly different names.
const SHORTEST_FOR_A_TYPO: usize = 8;

/// An identity's type, its normalised name and its id.
type Named<'a> = (&'a str, String, IdentityId);

/// Returns the pairs that may be duplicates, with the stronger kinds of evidence first.
pub fn find(census: &Census) -> Vec<Duplicate> {
    let links = census.stale_links.iter().map(|(one, another)| (ConflictKind::StaleLink, *one, *another));
    let mut mailboxes: Vec<_> =
        census.contacts.iter().filter_map(|(contact, id)| Some((mailbox(contact)?, *id))).collect();
    mailboxes.sort();
    let variants = mailboxes
        .chunk_by(|a, b| a.0 == b.0)
        .flat_map(|group| group.iter().map(move |(_, id)| (ConflictKind::AddressVariant, group[0].1, *id)));

    let mut sorted = keyed(census, |words| {
        words.sort();
        Some(words.join(" "))
    });
    let groups = sorted.chunk_by(|a, b| (a.0, &a.1) == (b.0, &b.1));
    // Pair each identity with the oldest only, so that the conflicts for a common name grow linearly.
    let same = groups.flat_map(|group| group.iter().map(move |named| (ConflictKind::SameName, group[0].2, named.2)));
    let mut found: Vec<_> = links.chain(variants).chain(same).collect();

    // A typo near the start sorts two names far apart, so compare the reversed names as well.
    sorted = keyed(census, |words| Some(words.join(" ")));
    found.extend(typos(sorted));
    found.extend(typos(keyed(census, |words| Some(words.join(" ").chars().rev().collect()))));
    found.extend(initials(census));
    found.retain(|(_, one, another)| one != another);
    found
}

/// Returns the mail address without its plus tag and without the dots in its local part.
fn mailbox(contact: &Contact) -> Option<String> {
    let (local, domain) = contact.address().rsplit_once('@').filter(|_| contact.channel() == EMAIL)?;
    let domain = if domain == "googlemail.com" { "gmail.com" } else { domain };
    Some(format!("{}@{domain}", local.split('+').next()?.replace('.', "")))
}

fn keyed(census: &Census, key: impl Fn(&mut Vec<String>) -> Option<String>) -> Vec<Named<'_>> {
    let names = census.names.iter();
    let mut keyed: Vec<_> =
        names.filter_map(|(kind, name, id)| Some((kind.as_str(), key(&mut name_words(name))?, *id))).collect();
    keyed.sort();
    keyed
}

fn typos(mut sorted: Vec<Named<'_>>) -> Vec<Duplicate> {
    sorted.dedup_by(|a, b| (a.0, &a.1) == (b.0, &b.1));
    // "Room 12" and "Room 13" differ on purpose.
    sorted.retain(|(_, key, _)| key.chars().count() >= SHORTEST_FOR_A_TYPO && !key.contains(char::is_numeric));
    let mut found = Vec::new();
    for (at, (kind, key, id)) in sorted.iter().enumerate() {
        let next = sorted.iter().skip(at + 1).take(WINDOW);
        let near = next.filter(|other| other.0 == *kind && strsim::osa_distance(key, &other.1) == 1);
        found.extend(near.map(|other| (ConflictKind::SimilarName, *id, other.2)));
    }
    found
}

/// Matches "A. Archer" and "Ann B. Archer" with "Ann Archer", if she is the only person whom they could mean.
fn initials(census: &Census) -> Vec<Duplicate> {
    let sorted = keyed(census, |words| match words.as_slice() {
        [first, .., last] => Some(format!("{last} {first}")),
        _ => None,
    });
    let initial =
        |(_, key, _): &Named<'_>| key.split_once(' ').map(|(last, first)| (last.to_owned(), first.chars().next()));
    let is_short = |(_, key, _): &&Named<'_>| key.split_once(' ').is_some_and(|(_, first)| first.chars().count() == 1);
    let mut found = Vec::new();
    for group in sorted.chunk_by(|a, b| a.0 == b.0 && initial(a) == initial(b)).filter(|group| group[0].0 == "human") {
        let full: Vec<_> = group.iter().filter(|named| !is_short(named)).collect();
        if let Some(oldest) = full.first().filter(|oldest| full.iter().all(|named| named.1 == oldest.1)) {
            found.extend(group.iter().map(|named| (ConflictKind::SimilarName, oldest.2, named.2)));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs<S: ToString>(names: impl IntoIterator<Item = S>) -> Vec<(IdentityId, IdentityId)> {
        let names = names.into_iter().zip(0..).map(|(name, id)| ("human".into(), name.to_string(), id)).collect();
        let found = find(&Census { names, ..Census::default() });
        let mut pairs: Vec<_> = found.into_iter().map(|(_, a, b)| (a.min(b), a.max(b))).collect();
        pairs.sort();
        pairs.dedup();
        pairs
    }

    #[test]
    fn near_names_are_found_and_different_ones_are_not() {
        for near in ["ARCHER, Katrin", "Catrin Archer", "Katrin Arhcer", "K. Archer", "Katrin B. Archer"] {
            assert_eq!(pairs(["Katrin Archer", near]), [(0, 1)], "{near}");
        }
        assert_eq!(pairs(["Ann Archer", "Adam Archer", "A. Archer", "Tim", "Tom", "Customer 1", "Customer 2"]), []);
    }

    #[test]
    fn a_common_name_makes_conflicts_in_proportion() {
        assert_eq!(pairs(vec!["John Smith"; 2000]).len(), 1999);
    }
}
