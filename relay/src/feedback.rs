//! Processes feedback about sent mail: complaints, late bounces, and DMARC and TLS reports.

use std::sync::Arc;

use anyhow::Result;
use chrono::Utc;
use memchr::memmem;
use postal::{reports, wire};

use crate::journal;
use crate::letters::Mail;
use crate::shared::{Relay, off_thread};
use crate::store::engine::run;
use crate::store::trail::{self, Event, Step};
use crate::store::{self, domains};

/// The text before the mail's id in the Received header that the relay adds. Reports that quote the mail include it.
pub const ID_MARK: &str = "with Protege id ";
const ID_LENGTH: usize = 32;

/// Returns the first relay mail id in `text`, which may be one of our mails or a report that quotes one.
pub fn id_in(text: &[u8]) -> Option<&str> {
    let id = text.get(memmem::find(text, ID_MARK.as_bytes())? + ID_MARK.len()..)?.get(..ID_LENGTH)?;
    str::from_utf8(id).ok().filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Records a complaint or a bounce against the mail that it quotes. Only a recipient knows that mail's id, so other
/// people cannot forge such a report.
pub async fn note_trouble(relay: &Arc<Relay>, mail: &Arc<Mail>) -> Result<()> {
    let media_type = wire::values(&mail.raw, "Content-Type").next().unwrap_or_default().to_ascii_lowercase();
    if memmem::find(&media_type, b"report").is_none() {
        return Ok(());
    }
    let report = mail.clone();
    let Some((step, id)) = off_thread(move || trouble(&report)).await? else { return Ok(()) };
    journal::flush(relay).await;
    let events = run!(read relay.admin.engine, trail::of_mail(id))?;
    let count = |steps: &[Step]| events.iter().filter(|event| steps.contains(&event.step)).count();
    // Count at most one complaint and one bounce per recipient of the mail.
    let sent = events.iter().find(|event| matches!(event.step, Step::Queued | Step::Cold));
    let Some(sent) = sent.filter(|_| count(&[step]) < count(&[Step::Queued, Step::Cold])) else { return Ok(()) };
    let reporter = mail.proof.author.as_ref().map_or("an unknown sender", |author| author.domain());
    let is_listed = |listed: &String| format!(".{reporter}").ends_with(&format!(".{}", listed.trim().to_lowercase()));
    let counts = step == Step::Complaint && relay.config.accounts.feedback_from.iter().any(is_listed);
    let (at, detail, party) = (Utc::now(), format!("reported by {reporter}"), String::new());
    tracing::info!(account = sent.account, mail = id, ?step, reporter, "a report has come back");
    relay.journal.note(Event { at, step, detail, party, counts: counts.into(), ..sent.clone() });
    Ok(())
}

fn trouble(Mail { mail_from, proof, raw, .. }: &Mail) -> Option<(Step, String)> {
    if let Some(quoted) = reports::complained_of(raw) {
        return Some((Step::Complaint, id_in(quoted.as_bytes()).filter(|_| proof.proven)?.into()));
    }
    let body = wire::split(raw).1;
    let has_failed = mail_from.is_none() && memmem::find(&body.to_ascii_lowercase(), b"\naction: failed").is_some();
    Some((Step::Bounced, id_in(body).filter(|_| has_failed)?.into()))
}

/// Stores the mail's DMARC or TLS reports on our domains. Returns false if it has none or its sender is not proven.
pub async fn keep_reports(relay: &Relay, mail: &Arc<Mail>) -> Result<bool> {
    let Some(author) = mail.proof.author.as_ref().filter(|_| mail.proof.proven) else { return Ok(false) };
    let (engine, reporter, report, mut is_kept) = (&relay.admin.engine, author.domain(), mail.clone(), false);
    for summary in off_thread(move || reports::summaries(&report.raw)).await? {
        let domain = &summary.domain;
        if *domain == relay.config.mail_domain || run!(look_up engine, domains::proven(domain))?.is_some() {
            run!(write engine, store::reports::add(reporter, summary))?;
            is_kept = true;
        }
    }
    Ok(is_kept)
}
