//! Renders mail events as the JSON that webhooks and WebSockets receive.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{messages, views};
use crate::gateway::Gateway;
use crate::ids::MessageId;
use crate::store::{MailEvent, MailEventKind};

/// The event types that this gateway raises.
pub const RAISED: [&str; 7] = [
    "message.received",
    "message.sent",
    "message.bounced",
    "message.rejected",
    "message.received.spam",
    "message.received.blocked",
    "message.received.unauthenticated",
];
/// The event types that a listener gets by default.
pub const USUAL: &[&str] = RAISED.split_at(4).0;
/// Prefixes of other event types that AgentMail's clients know. Subscribing to them is allowed, but they are never
/// raised.
const NEVER_RAISED: [&str; 6] =
    ["message.delivered", "message.complained", "message.opened", "message.security.", "domain.", "calendar."];
/// An event omits its message's text and HTML if together they exceed this many bytes.
const LARGEST_PAYLOAD: usize = 1 << 20;

pub fn check_types(types: &[String]) -> Result<()> {
    ensure!(types.len() <= 50, "there are not so many event types");
    for name in types {
        let is_known =
            RAISED.contains(&&**name) || name.len() < 50 && NEVER_RAISED.iter().any(|it| name.starts_with(it));
        ensure!(is_known, "{name:?} is no event type; those that happen here are {}", RAISED.join(", "));
    }
    Ok(())
}

/// Renders an event, or returns `None` if its message or its inbox has since been deleted.
pub async fn render(
    gateway: &Gateway,
    MailEvent { id, at, persona, thread, what }: &MailEvent,
) -> Result<Option<Value>> {
    let Some(persona) = gateway.personas.get(persona) else { return Ok(None) };
    let about = |message_id: &str, mut more: Value| {
        let common = json!({"inbox_id": persona.inbox_id(), "thread_id": thread, "message_id": message_id, "timestamp": views::time(*at)});
        more.as_object_mut().into_iter().for_each(|more| more.extend(common.as_object().cloned().unwrap_or_default()));
        more
    };
    let mut event = json!({"type": "event", "event_type": what.name(), "event_id": id});
    // A mail can be delivered before its job has written it to history. Wait for that write, because the listener may
    // fetch the mail at once.
    if !matches!(what, MailEventKind::Received { .. }) {
        gateway.hub.await_filing(&[thread.as_str().into()], &MessageId::from("")).await?;
    }
    match what {
        MailEventKind::Received { record, .. } => {
            let mails = messages::history(gateway, &persona).await?.mail_in(thread).await?;
            let Some(mail) = mails.iter().find(|mail| mail.record.id == *record) else { return Ok(None) };
            let Some(mut message) = views::messages(gateway, &persona, std::slice::from_ref(mail)).await?.pop() else {
                return Ok(None);
            };
            if [&message.text, &message.extracted_text, &message.html]
                .into_iter()
                .flatten()
                .map(String::len)
                .sum::<usize>()
                > LARGEST_PAYLOAD
            {
                (message.text, message.extracted_text, message.html) = (None, None, None);
            }
            event["message"] = views::json_without_nulls(message);
            event["thread"] = views::json_without_nulls(views::thread(&views::items(gateway, &persona, &mails).await?));
        }
        MailEventKind::Sent { message_id, recipients } => {
            let recipients: Vec<_> = recipients.iter().map(|contact| contact.address()).collect();
            event["send"] = about(message_id, json!({"recipients": recipients}));
        }
        MailEventKind::Bounced { message_id, recipient, is_permanent, detail } => {
            let kind = if *is_permanent { "Permanent" } else { "Transient" };
            let recipients = json!([{"address": recipient.address(), "status": detail}]);
            event["bounce"] = about(message_id, json!({"type": kind, "sub_type": "General", "recipients": recipients}));
        }
        MailEventKind::Rejected { message_id } => {
            event["reject"] =
                about(message_id, json!({"reason": "the person who was asked to approve it has rejected it"}));
        }
    }
    Ok(Some(event))
}
