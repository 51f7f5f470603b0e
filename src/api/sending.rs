//! Sending mail in a persona's name, as `/v0` does.

use std::collections::BTreeMap;

use anyhow::anyhow;
use axum::Json;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::messages::idempotency_key;
use super::{Caller, Result};
use crate::operations::inboxes::composing::{Letter, NewAttachment, Occasion};
use crate::operations::inboxes::messages::Texts;
use crate::operations::inboxes::sending::{self, Sent};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(send_mail))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct NewMail {
    /// For a reply, by default its writer.
    to: Vec<String>,
    cc: Vec<String>,
    bcc: Vec<String>,
    reply_to: Vec<String>,
    subject: Option<String>,
    /// Plain text, which is sent as it is.
    text: Option<String>,
    html: Option<String>,
    attachments: Vec<MailedFile>,
    headers: BTreeMap<String, String>,
    /// The id or the Message-ID of the message that it answers.
    in_reply_to: Option<String>,
    reply_all: bool,
    /// The id or the Message-ID of the message that it forwards.
    forward_of: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct MailedFile {
    name: Option<String>,
    base64: Option<String>,
    /// Where to fetch it, instead of `base64`.
    url: Option<String>,
    media_type: Option<String>,
    /// For a file that the HTML shows as `cid:ID`.
    content_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Mailed {
    message_id: String,
    thread: String,
    /// Set while it waits for approval.
    draft: Option<String>,
    /// Recipients who were left out, because earlier mail to them has bounced for good.
    skipped: Vec<String>,
}

/// Send a mail, a reply or a forward
///
/// It is marked as automatic, and waits for approval where the persona's own mail would.
#[utoipa::path(post, path = "/v1/personas/{id}/mail", tag = "personas",
    params(("Idempotency-Key" = Option<String>, Header, description = "Unique among one token's mail from this persona")),
    responses((status = 202, body = Mailed, description = "Queued")))]
async fn send_mail(
    caller: Caller,
    Path(id): Path<String>,
    headers: HeaderMap,
    Json(new): Json<NewMail>,
) -> Result<(StatusCode, Json<Mailed>)> {
    let (agent, persona) = (caller.as_agent()?, caller.persona(&id)?);
    let occasion = match (new.in_reply_to, new.forward_of) {
        (None, None) => Occasion::New,
        (Some(id), None) => Occasion::Reply(id),
        (None, Some(id)) => Occasion::Forward(id),
        _ => return Err(anyhow!("a mail has inReplyTo or forwardOf, and not both").into()),
    };
    let file = |MailedFile { name, base64, url, media_type, content_id }| NewAttachment {
        filename: name,
        content: base64,
        url,
        content_type: media_type,
        content_id,
        content_disposition: None,
    };
    let [to, cc, bcc, reply_to] = [new.to, new.cc, new.bcc, new.reply_to].map(|list| Some(Texts::Many(list)));
    let letter = Letter {
        to,
        cc,
        bcc,
        reply_to,
        subject: new.subject,
        text: new.text,
        html: new.html,
        attachments: Some(new.attachments.into_iter().map(file).collect()),
        headers: Some(new.headers),
        reply_all: Some(new.reply_all),
        ..Letter::default()
    };
    let Sent { message_id, thread_id, draft_id, skipped } =
        sending::send(&agent, &persona, occasion, letter, idempotency_key(&headers)?).await?;
    let mailed = Mailed { message_id, thread: thread_id, draft: draft_id, skipped: skipped.unwrap_or_default() };
    Ok((StatusCode::ACCEPTED, Json(mailed)))
}
