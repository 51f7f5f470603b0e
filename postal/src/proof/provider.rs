//! Reading the Authentication-Results headers of mailbox providers that write them in non-standard ways.

use super::trusted::{RESULTS, Report, Results, id, read, value};
use super::{Check, Verdict, headers};
use crate::smtp::Transaction;
use crate::wire;

/// Exchange removes every header of this family from mail that comes from outside the organisation.
const AUTHENTICATED_AS: &str = "X-MS-Exchange-Organization-AuthAs";
/// Fastmail spreads its results over this many headers.
const FASTMAIL_HEADERS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum MailboxProvider {
    /// Microsoft writes one header, with no authserv-id or with `mx.microsoft.com`.
    Microsoft,
    /// Fastmail's authserv-id is the name of whichever host received the mail.
    Fastmail,
}

impl MailboxProvider {
    pub(super) fn report(self, t: &Transaction, raw: &[u8]) -> Report {
        match self {
            Self::Microsoft => microsoft(t, raw),
            Self::Fastmail => fastmail(raw),
        }
    }
}

/// Reads Microsoft's results from the topmost header only, since the sender could have written any other.
fn microsoft(t: &Transaction, raw: &[u8]) -> Report {
    let is_its =
        |top: &Results| id(top) == "mx.microsoft.com" || ["spf", "dkim"].iter().any(|it| value(id(top), it).is_some());
    let top = wire::values(raw, RESULTS).next().map(read);
    let came_by_smtp = top.iter().flatten().flatten().any(|word| value(word, "spf").is_some());
    let mut report: Report = top.into_iter().filter(is_its).collect();
    // Mail between colleagues never leaves Exchange, so it has neither SPF nor DKIM.
    let marks: Vec<_> = wire::values(raw, AUTHENTICATED_AS).collect();
    let is_internal =
        !came_by_smtp && matches!(marks[..], [only] if only.trim_ascii().eq_ignore_ascii_case(b"Internal"));
    let colleague = headers::author(raw).filter(|from| t.recipients.iter().any(|to| to.domain() == from.domain()));
    if let Some(colleague) = colleague.filter(|_| is_internal) {
        report.spf = Some(Check::new(Verdict::Pass, colleague.domain()));
    }
    report
}

/// Reads Fastmail's results from the topmost block of consecutive Authentication-Results headers. Fastmail puts other
/// headers between that block and any that the sender wrote.
fn fastmail(raw: &[u8]) -> Report {
    let is_results = |(name, _): &(&[u8], _)| name.eq_ignore_ascii_case(RESULTS.as_bytes());
    let run = wire::fields(raw).skip_while(|field| !is_results(field)).take_while(is_results).count();
    let own = wire::values(raw, RESULTS).take(run.min(FASTMAIL_HEADERS)).map(read);
    own.take_while(|results| id(results).ends_with(".messagingengine.com")).collect()
}
