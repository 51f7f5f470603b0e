//! What a trusted forwarder saw before it changed a mail (ARC, RFC 8617).

use mail_auth::arc::Set;
use mail_auth::{AuthenticatedMessage, DkimResult};

use super::signatures::{MAX_HEADER_BYTES, RECENT_AGE};
use super::trusted::{clauses, value};
use super::{bounded, dmarc, headers};
use crate::address::{Address, normalize_domain};
use crate::dns::Resolver;
use crate::wire;

/// Each set costs a look-up and a signature check. Real chains have two to four.
const MAX_SETS: usize = 10;
/// A mailing list that rewrites From puts the original author in this header.
const ORIGINAL_SENDER: &str = "X-Original-Sender";

/// Returns whether one of `sealers` attests, in a valid and recent chain, that `author` sent this mail to `forwarder`.
pub async fn is_sealed_for(
    resolver: &Resolver,
    raw: &[u8],
    sealers: &[String],
    author: &Address,
    forwarder: &Address,
) -> bool {
    let sets = wire::values(raw, "ARC-Seal").count();
    if sealers.is_empty() || !(1..=MAX_SETS).contains(&sets) || wire::split(raw).0.len() > MAX_HEADER_BYTES {
        return false;
    }
    bounded(check(resolver, raw, sealers, author, forwarder)).await.flatten().unwrap_or(false)
}

async fn check(
    resolver: &Resolver,
    raw: &[u8],
    sealers: &[String],
    author: &Address,
    forwarder: &Address,
) -> Option<bool> {
    let names = |header: &str, address: &Address| {
        let mut mailboxes = wire::values(raw, header).flat_map(headers::mailboxes);
        mailboxes.any(|mailbox| mailbox.parse().is_ok_and(|named: Address| named == *address))
    };
    // Reply-To does not count: the writer can put any address there, and a pass for the domain does not prove it.
    let naming = ["From", ORIGINAL_SENDER].into_iter().find(|header| names(header, author))?;
    let addressing = ["To", "Cc"].into_iter().find(|header| names(header, forwarder))?;
    let age = chrono::Utc::now().timestamp() - headers::date(wire::values(raw, "Date").next()?)?;

    let message = AuthenticatedMessage::parse(raw)?;
    let output = resolver.0.verify_arc(&message).await;
    let signed = &output.sets().last()?.signature.header.h;
    let is_covered = |header: &str| {
        wire::values(raw, header).count()
            <= signed.iter().filter(|name| name.eq_ignore_ascii_case(header)).count().min(1)
    };
    let is_whole = ["From", "Subject", "Date", naming, addressing].into_iter().all(is_covered);
    // Whoever sealed after a trusted sealer could have changed the mail, so only the trusted end of the chain counts.
    let is_trusted = |set: &&Set| normalize_domain(&set.seal.header.d).is_some_and(|domain| sealers.contains(&domain));
    let mut trusted = output.sets().iter().rev().take_while(is_trusted);
    let vouches = trusted.any(|set| vouches_for(set.results.value, author, forwarder));
    Some(*output.result() == DkimResult::Pass && is_whole && RECENT_AGE.contains(&age) && vouches)
}

fn vouches_for(results: &[u8], author: &Address, forwarder: &Address) -> bool {
    let clauses = clauses(&String::from_utf8_lossy(results).to_ascii_lowercase());
    let passed = |method: &str, property: &str, wanted: &str| {
        clauses.iter().any(|words| {
            words.first().and_then(|word| value(word, method)) == Some("pass")
                && words.iter().any(|word| value(word, property) == Some(wanted))
        })
    };
    // If author and forwarder share an organisation, the DMARC pass may be the forwarder's, so only SPF counts.
    let is_elsewhere = !dmarc::aligned(author.domain(), forwarder.domain(), false);
    passed("spf", "smtp.mailfrom", author.folded()) || is_elsewhere && passed("dmarc", "header.from", author.domain())
}
