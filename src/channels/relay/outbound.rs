//! Handing mail to the relay.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use postal::address::Address;
use postal::frame::account::copy_of_submission;
use postal::frame::control::{Control, Outcome, Status};
use postal::frame::stream::{PlainStart, Stream, SubmissionPurpose, SubmissionStart};
use postal::frame::{Version, random_id};
use postal::retry::Failure;
use serde::Serialize;

use super::lines::Line;
use super::{Uplink, allowance, copies};
use crate::channels::email::WayOut;
use crate::persona::Lookup;
use crate::store::{Attempt, Progress};

/// How long mail waits for the first login after a start.
const FIRST_LOGIN: Duration = Duration::from_secs(10);

impl WayOut for Uplink {
    fn send<'a>(&'a self, attempt: &'a Attempt, from: &'a Address, to: &'a [Address]) -> BoxFuture<'a, Vec<Progress>> {
        let sent = self.submit(attempt, from, to);
        sent.map(|sent| sent.unwrap_or_else(|failure| vec![Progress::Failed(failure); to.len()])).boxed()
    }
}

impl Uplink {
    async fn submit(&self, attempt: &Attempt, from: &Address, to: &[Address]) -> Result<Vec<Progress>, Failure> {
        let persona = match self.gateway.personas.find(&attempt.parcel.persona) {
            Lookup::Found(persona) => persona,
            Lookup::Uncertain => return Err(Failure::temporary("its persona cannot be read")),
            Lookup::Unknown => {
                return Err(Failure::permanent("its persona was deleted, and only that key may send it"));
            }
        };
        let (key, mut purpose) = (persona.key(), SubmissionPurpose::default());
        purpose.to_staff = to.iter().all(|to| allowance::staff(&self.gateway, &persona).any(|staff| staff == to));
        let _ = tokio::time::timeout(FIRST_LOGIN, self.tried.subscribe().wait_for(|tried| *tried).map(drop)).await;
        let line = self.lines.of(key).ok_or_else(|| Failure::temporary("not logged in at the relay"))?;
        let body = &attempt.parcel.body;
        match line.version {
            _ if body.len() > line.max_bytes => Err(Failure::permanent("it is larger than the relay allows")),
            Version::Two => {
                let start =
                    Start { start: SubmissionStart { key, mail_from: from.clone(), recipients: to.into() }, purpose };
                let copy = copy_of_submission(&submission_id(attempt));
                copies::note(&self.gateway, copy, Some(attempt.parcel.id.clone())).await?;
                let progress = submit_once(&line, attempt, start, to).await?;
                allowance::report_if_spent(&self.gateway, &persona, &progress).await;
                Ok(progress)
            }
            Version::One => Ok(join_all(to.iter().map(|to| submit_plain(&line, body, from, to))).await),
        }
    }
}

#[derive(Serialize)]
struct Start {
    #[serde(flatten)]
    start: SubmissionStart,
    #[serde(flatten)]
    purpose: SubmissionPurpose,
}

/// Returns the id by which the relay deduplicates attempts. Only a manual retry by the operator changes it.
fn submission_id(Attempt { parcel, generation }: &Attempt) -> String {
    format!("{}.{generation}", parcel.id)
}

async fn submit_once(line: &Line, attempt: &Attempt, start: Start, to: &[Address]) -> Result<Vec<Progress>, Failure> {
    let stream = Stream::new(submission_id(attempt), &start, attempt.parcel.body.clone());
    let results = match line.submit(stream).await? {
        Control::Receipt { results, .. } => results,
        _ => Vec::new(),
    };
    let progress = |to: &Address| match results.iter().find(|outcome| outcome.recipient == *to) {
        Some(Outcome { status: Status::Queued, .. }) => Progress::Relayed,
        Some(Outcome { status: Status::Sent, .. }) => Progress::Sent,
        Some(Outcome { status: Status::Failed, detail, .. }) => Progress::Failed(Failure::permanent(detail)),
        Some(Outcome { status: Status::Deferred, detail, .. }) => Progress::Failed(Failure::temporary(detail)),
        None => Progress::Failed(Failure::temporary("the relay's receipt leaves this recipient out")),
    };
    Ok(to.iter().map(progress).collect())
}

/// Returns the parcel id within a submission id.
pub fn parcel_of(submission: &str) -> &str {
    submission.rsplit_once('.').map_or(submission, |(parcel, _)| parcel)
}

async fn submit_plain(line: &Line, body: &[u8], from: &Address, to: &Address) -> Progress {
    let start = PlainStart { mail_from: from.to_string(), rcpt_to: to.to_string(), auth_attestation: None };
    match line.submit(Stream::new(random_id(), &start, body.into())).await {
        Ok(Control::RelayDeliveryResult { status: Status::Sent, .. }) => Progress::Sent,
        Ok(Control::RelayDeliveryResult { error: Some(error), .. }) => Progress::Failed(classified(&error)),
        Ok(_) => Progress::Failed(Failure::temporary("the relay did not deliver it")),
        Err(failure) => Progress::Failed(failure),
    }
}

/// Classifies a version 1 error. That is only text, which quotes the receiving server's reply if there was one.
fn classified(error: &str) -> Failure {
    let code = error.split(": ").find_map(|part| match part.as_bytes() {
        [class @ (b'4' | b'5'), b'0'..=b'5', b'0'..=b'9', b' ' | b'-', ..] => Some(*class),
        _ => None,
    });
    if code == Some(b'5') { Failure::permanent(error) } else { Failure::temporary(error) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_error_is_permanent_only_if_it_quotes_a_5xx_reply() {
        assert!(classified("all recipients were rejected: 550 5.1.1 No such user").is_permanent());
        for error in ["failed: 451 4.3.0 upstream said: 550 no", "connect ECONNREFUSED 192.0.2.1:525", ""] {
            assert!(!classified(error).is_permanent(), "{error}");
        }
    }
}
