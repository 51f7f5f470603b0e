//! Raw mail and attachments.

use axum::extract::Path;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Caller, Result};
use crate::mail::Attachment;
use crate::operations::inboxes::downloads::Download;
use crate::operations::threads;
use crate::store::Right;

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(get_raw_message)).routes(routes!(get_attachment))
}

/// Builds a response that a browser saves and neither renders nor runs, because the file is untrusted and is served
/// from the console's origin.
pub fn as_download(Attachment { name, media_type, bytes, .. }: Attachment) -> Response {
    let is_code = ["script", "css"].iter().any(|kind| media_type.to_lowercase().contains(kind));
    let media_type = HeaderValue::from_str(&media_type).ok().filter(|_| !is_code);
    let disposition = format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(&name, NON_ALPHANUMERIC));
    let headers = [
        (header::CONTENT_DISPOSITION, &*disposition),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    let media_type = media_type.unwrap_or(HeaderValue::from_static("application/octet-stream"));
    ([(header::CONTENT_TYPE, media_type)], headers, bytes).into_response()
}

/// Returns the persona's id and the message's id, if the caller may read the message.
async fn find(caller: &Caller, thread: &str, message: &str) -> Result<(String, String)> {
    let gateway = caller.with(Right::Read)?;
    let listed = threads::find(gateway, &caller.histories().await?, thread).await?;
    let record = threads::message_in(gateway, &listed, message).await?;
    Ok((listed.persona, record.id))
}

/// Download a message as it came in, or as it was sent
#[utoipa::path(get, path = "/v1/threads/{id}/messages/{message}/raw", tag = "threads",
    responses((status = 200, content_type = "message/rfc822", description = "It")))]
async fn get_raw_message(caller: Caller, Path((thread, message)): Path<(String, String)>) -> Result<Response> {
    let (_, message) = find(&caller, &thread, &message).await?;
    Ok(as_download(Download::Raw { message }.content(caller.with(Right::Read)?).await?))
}

/// Download one of a message's attachments, counted from 0
#[utoipa::path(get, path = "/v1/threads/{id}/messages/{message}/attachments/{number}", tag = "threads",
    responses((status = 200, content_type = "*/*", description = "It")))]
async fn get_attachment(
    caller: Caller,
    Path((thread, message, number)): Path<(String, String, usize)>,
) -> Result<Response> {
    let (persona, message) = find(&caller, &thread, &message).await?;
    Ok(as_download(Download::Attachment { persona, message, number }.content(caller.with(Right::Read)?).await?))
}
