//! Parses and matches the operator's search for a person. The list of people and the inbox both use it.

use super::memory::fold;

const MOST_PARTS: usize = 16;

/// The parts of a query. They match in any order, in a name or an address, ignoring case and accents.
#[derive(Clone)]
pub(super) struct PeopleSearch(Vec<String>);

impl PeopleSearch {
    /// Parses a query. Of a pasted `Name <address>` only the address is used, since the stored name may differ.
    pub fn parse(text: &str) -> Self {
        let text = text.split_once('<').map(|(_, rest)| rest).filter(|rest| rest.contains('@')).unwrap_or(text);
        let folded = fold(text);
        let parts = folded.split(|c: char| c.is_whitespace() || "<>,;\"".contains(c));
        let parts = parts.map(|part| part.trim_start_matches("mailto:")).filter(|part| !part.is_empty());
        Self(parts.take(MOST_PARTS).map(Into::into).collect())
    }

    /// Returns the parts that match none of `names` and `contacts`. A channel's name matches only as in `telegram:42`.
    pub fn unmatched<'a>(&self, names: &str, contacts: impl Iterator<Item = &'a str> + Clone) -> Vec<&str> {
        let names = fold(names);
        let is_in = |part: &str, contact: &str| {
            let address =
                contact.split_once(':').filter(|_| !part.contains(':')).map_or(contact, |(_, address)| address);
            fold(address).contains(part)
        };
        let is_found = |part: &str| names.contains(part) || contacts.clone().any(|contact| is_in(part, contact));
        self.0.iter().map(String::as_str).filter(|part| !is_found(part)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_is_found_as_people_type_them() {
        let finds =
            |query| PeopleSearch::parse(query).unmatched("Émile José", ["email:ej@a.test"].into_iter()).is_empty();
        for query in ["emile", "ÉMILE", "Jose, Émile", "\"E. J.\" <EJ@a.test>", "email:ej@", " mailto:ej@a.test jose"]
        {
            assert!(finds(query), "{query}");
        }
        assert!(!finds("mail") && !finds("emile zola"));
    }
}
