//! Recording the result of an attempt: scheduling a retry, or reporting to the gateway.

use std::sync::Arc;
use std::time::Duration;

use postal::db::{after, now, span};
use postal::frame::Version;
use postal::frame::control::{Outcome, Status};
use postal::frame::letter::Content;
use postal::proof::Proof;
use postal::wire;

use super::carry::AttemptResult;
use crate::shared::{Relay, STORE_RETRY, sleep_until};
use crate::store::trail::{Event, Step};
use crate::store::{Delivery, NewLetter, Result, Retry, Settlement};
use crate::{bounce, feedback, letters};

const MAX_DETAIL: usize = 1000;
/// How soon held mail is checked again. Resuming an account makes its mail due at once, so this only matters for a
/// delivery that was leased at that moment.
const HELD_FOR: Duration = Duration::from_secs(300);

pub async fn record(relay: &Arc<Relay>, delivery: &Delivery, account: &str, carried: AttemptResult) {
    let (finished, retry) = match carried {
        AttemptResult::Held(error) => {
            (Vec::new(), Some(Retry { recipients: delivery.recipients.clone(), due_at: after(HELD_FOR), error }))
        }
        AttemptResult::Tried { outcomes, given_id } => {
            judge(relay, delivery, account, outcomes, &given_id.unwrap_or_default())
        }
    };
    // The mail may already have been sent, so keep retrying until the result is committed.
    while let Err(error) = commit(relay, delivery, finished.clone(), retry.clone()).await {
        tracing::error!(id = delivery.id, %error, "cannot record a delivery");
        sleep_until(Some(now() + STORE_RETRY)).await;
    }
}

/// Splits the outcomes into finished recipients and recipients to retry, and logs each outcome.
fn judge(
    relay: &Relay,
    delivery: &Delivery,
    account: &str,
    outcomes: Vec<postal::deliver::Outcome>,
    given_id: &str,
) -> (Vec<Outcome>, Option<Retry>) {
    let (metrics, id, domain) = (&relay.metrics, delivery.id, &delivery.domain);
    let (mut finished, mut retry) = (Vec::new(), None);
    for (recipient, outcome) in delivery.recipients.iter().zip(outcomes) {
        let note = |step, detail: &str| {
            if let Some((origin, mail)) = delivery.origin.as_ref().zip(feedback::id_in(&delivery.raw)) {
                relay.journal.note(Event::new(mail, account, step, &origin.mail_from, Some(recipient)).saying(detail));
            }
        };
        let Err(failure) = outcome else {
            tracing::info!(id, account, domain, "sent");
            metrics.sent.add(1);
            note(Step::Sent, given_id);
            finished.push(Outcome::new(recipient, Status::Sent, given_id));
            continue;
        };
        let error: String = failure.to_string().chars().take(MAX_DETAIL).collect();
        if let Some(wait) = relay.config.retry.next(&failure, delivery.attempts, span(delivery.queued_at, now())) {
            tracing::info!(id, account, domain, error, "deferred");
            metrics.deferred.add(1);
            note(Step::Deferred, &error);
            let retry = retry.get_or_insert(Retry { recipients: Vec::new(), due_at: after(wait), error });
            retry.recipients.push(recipient.clone());
        } else {
            tracing::warn!(id, account, domain, error, "not delivered");
            metrics.failed.add(1);
            note(if failure.is_permanent() && !delivery.stopped { Step::Bounced } else { Step::Abandoned }, &error);
            finished.push(Outcome::new(recipient, Status::Failed, error));
        }
    }
    (finished, retry)
}

async fn commit(relay: &Arc<Relay>, delivery: &Delivery, finished: Vec<Outcome>, retry: Option<Retry>) -> Result<()> {
    let report = report(relay, delivery, &finished).await?;
    let (attempts, origin, reader) = (delivery.attempts, delivery.origin.clone(), report.as_ref().map(|r| r.key));
    relay.store.settle(Settlement { delivery: delivery.id, attempts, origin, finished, report, retry }).await?;
    reader.inspect(|key| relay.announce(*key));
    Ok(())
}

/// Builds the delivery report for the gateway. Version 1 has no reports, so its failures are returned as a bounce.
async fn report(relay: &Arc<Relay>, delivery: &Delivery, finished: &[Outcome]) -> Result<Option<NewLetter>> {
    let Some(origin) = delivery.origin.as_ref().filter(|_| !finished.is_empty()) else { return Ok(None) };
    let failed = finished.iter().filter(|outcome| outcome.status == Status::Failed);
    let failed: Vec<_> = failed.map(|outcome| (&outcome.recipient, ("5.0.0", outcome.detail.as_str()))).collect();
    let (content, raw) = match origin.version {
        Version::Two => (Content::Report { submission: origin.id.clone(), results: finished.into() }, Vec::new()),
        Version::One if failed.is_empty() => return Ok(None),
        Version::One => (
            Content::Mail { mail_from: None, recipients: vec![origin.mail_from.clone()], proof: Proof::default() },
            bounce::compose(
                &relay.config,
                &origin.mail_from,
                delivery.queued_at,
                &failed,
                wire::split(&delivery.raw).0,
            ),
        ),
    };
    letters::seal(relay, origin.key, origin.version, content, raw).await.map(Some)
}
