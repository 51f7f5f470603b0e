//! What hosted smarthosts do, behind a gateway and behind a relay.

use super::*;
use crate::machines::bounce;

fn finds_its_mail_under_the_id_that_ses_gave_it(g: &Gateway, send: impl Fn(&Letter) -> u16) {
    g.mailbox.act_as_ses();
    let first = word();
    assert_eq!(send(&Letter::new(ANN, &first)), 250);
    let id = g.mailbox.wait_for(ANN, 1).header("Message-ID").unwrap();
    assert!(id.ends_with("amazonses.com>"), "{id}");
    until("the delivery", || holds(g.last_thread().get(1).is_some_and(|it| it["deliveries"][0]["state"] == "sent")));

    assert_eq!(send(&Letter::new(ANN, "And?").header("In-Reply-To", &id)), 250);
    assert!(g.mailbox.wait_for(ANN, 2).text().contains(&first));
    assert_eq!(send(&bounce(&id, ANN)), 250);
    until("the bounce", || holds(g.last_thread().get(1).is_some_and(|it| it["deliveries"][0]["state"] == "failed")));
}

#[test]
fn behind_ses_an_answer_and_a_bounce_find_their_mail() {
    let g = Gateway::started();
    finds_its_mail_under_the_id_that_ses_gave_it(&g, |letter| g.send(letter));
}

#[test]
fn a_relay_behind_ses_signs_once_and_passes_the_id_on() {
    let (g, relay) = linked();
    finds_its_mail_under_the_id_that_ses_gave_it(&g, |letter| relay.send(letter));
}

#[test]
fn a_sending_quota_delays_and_a_refusal_of_the_mail_itself_does_not() {
    let g = Gateway::started();
    let quotas = [
        "550-5.4.5 Daily user sending limit exceeded. For more information on Gmail\r\n550 5.4.5 sending limits go to",
        "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException",
        "554 5.2.2 mailbox full; STOREDRV.Submission.Exception:QuotaExceededException.MapiExceptionShutoffQuotaExceeded",
        "550 5.4.6 Unusual sending activity detected. Please try after sometime.",
    ];
    for (sent, quota) in quotas.into_iter().enumerate() {
        let before = g.mailbox.refused();
        g.mailbox.refuse_data(Some(quota));
        g.send(&Letter::new(ANN, word()));
        until("a refusal", || holds(g.mailbox.refused() > before));
        g.mailbox.refuse_data(None);
        g.mailbox.wait_for(ANN, sent + 1);
    }
    g.mailbox.refuse_data(Some("552 5.2.2 The recipient's mailbox is over its quota"));
    g.send(&Letter::new(BOB, "Hello"));
    g.queued("outbound", "failed");
}
