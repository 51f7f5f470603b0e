//! A sender's original mail. Its HTML is shown sanitised, and its attachments can only be downloaded.

use std::collections::HashSet;

use axum::Router;
use axum::extract::Path;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use maud::{Markup, PreEscaped, html};

use super::access::Visit;
use super::answers::Result;
use super::frame::Section;
use super::parts::*;
use crate::operations::{not_found, threads};

const LARGEST_HTML: usize = 512 << 10;
/// Limits the cost of sanitising, because parsing HTML takes time quadratic in the nesting depth.
const MOST_TAGS: usize = 10_000;

pub fn routes() -> Router {
    Router::new()
        .route("/messages/{persona}/{message}/original", get(page))
        .route("/messages/{persona}/{message}/source", get(source))
        .route("/messages/{persona}/{message}/files/{number}", get(file))
}

async fn raw(Visit { gateway, .. }: &Visit, message: &str) -> Result<Vec<u8>> {
    Ok(gateway.hub.original(message).await?.ok_or(not_found("original: only this message's text is kept"))?)
}

async fn page(visit: Visit, Path((persona, id)): Path<(String, String)>) -> Result<Markup> {
    let (record, raw) = (threads::message(&visit.gateway, &persona, &id).await?, raw(&visit, &id).await?);
    let read = move || {
        let mail = mail_parser::MessageParser::default().parse(&raw)?;
        let head = raw.get(..mail.parts.first()?.offset_body as usize)?;
        Some((String::from_utf8_lossy(head).into_owned(), mail.body_html(0).and_then(|html| sanitised(&html))))
    };
    let (head, body) = tokio::task::spawn_blocking(read).await?.unwrap_or_default();
    let title = subject(&record.message.subject);
    let content = html! {
        (back(&format!("{}#{id}", thread_path(&persona, &record.thread)), "Thread"))
        (heading(title, "As its sender laid it out, without images, styles or scripts.", html! {
            a.button href="source" download { "Download" }
        }))
        div.stack {
            details.fold { summary { "Headers" } pre { (head) } }
            div.card.padded.prose.foreign {
                @if let Some(body) = body { (PreEscaped(body)) } @else { (plain(&record.message.text)) }
            }
        }
    };
    visit.page(Section::Inbox, title, content).await
}

/// Returns sanitised HTML, or `None` if the input is too large or has too many tags.
fn sanitised(html: &str) -> Option<String> {
    let is_small = html.len() <= LARGEST_HTML && html.matches('<').count() <= MOST_TAGS;
    let mut cleaner = ammonia::Builder::default();
    cleaner.rm_tags(["img", "area", "map"]).add_clean_content_tags(["title"]);
    cleaner.url_schemes(HashSet::from(["http", "https", "mailto"])).url_relative(ammonia::UrlRelative::Deny);
    is_small.then(|| cleaner.clean(html).to_string())
}

async fn source(visit: Visit, Path((persona, id)): Path<(String, String)>) -> Result<Response> {
    threads::message(&visit.gateway, &persona, &id).await?;
    Ok(download(&format!("{id}.eml"), raw(&visit, &id).await?))
}

async fn file(
    Visit { gateway, .. }: Visit,
    Path((persona, id, number)): Path<(String, String, usize)>,
) -> Result<Response> {
    let (name, bytes) = threads::attachment(&gateway, &persona, &id, number).await?;
    Ok(download(&name, bytes))
}

/// Builds a response that a browser saves and never renders, whatever the file's real type.
pub fn download(name: &str, bytes: Vec<u8>) -> Response {
    let encoded = url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>();
    let disposition = format!("attachment; filename*=UTF-8''{}", encoded.replace('+', "%20").replace('*', "%2A"));
    ([(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_DISPOSITION, &disposition)], bytes)
        .into_response()
}
