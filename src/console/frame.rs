//! What surrounds every page.

use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::access::Visit;
use super::answers::Result;
use super::parts::{explanation, with_code};
use crate::operations::outages;
use crate::store::QueueCounts;

const HEADERS: [(&str, &str); 6] = [
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("X-DNS-Prefetch-Control", "off"),
    ("Referrer-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Cache-Control", "no-store"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Section {
    Inbox,
    Drafts,
    Queue,
    People,
    Personas,
    Overview,
}

/// Each with its path, and the strokes of its icon on a grid of 20.
const SECTIONS: [(Section, &str, &str); 6] = [
    (Section::Inbox, "/", "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4"),
    (Section::Drafts, "/drafts", "M3.5 16.5l1-4 9-9 3 3-9 9zM11.5 5.5l3 3"),
    (Section::Queue, "/queue", "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6v4l3 2"),
    (Section::People, "/people", "M10 3a3 3 0 100 6 3 3 0 000-6zM4 17c0-7 12-7 12 0"),
    (Section::Personas, "/personas", "M3 4h14v10H9l-4 3v-3H3zM7.5 8v1.5M12.5 8v1.5"),
    (Section::Overview, "/overview", "M4 17v-6M8 17V4M12 17V9M16 17V6"),
];

impl Visit {
    pub async fn page(&self, section: Section, title: &str, content: Markup) -> Result<Markup> {
        let queue = self.gateway.hub.queue_counts().await?;
        self.page_with(queue, section, title, content).await
    }

    /// For a page that has counted the queue already.
    pub async fn page_with(
        &self,
        queue: QueueCounts,
        section: Section,
        title: &str,
        content: Markup,
    ) -> Result<Markup> {
        let hub = &self.gateway.hub;
        let (drafts, undecided) = tokio::try_join!(hub.pending_drafts(), hub.undecided_identities())?;
        let outages = outages::all(&self.gateway).await?;
        let waiting = |section| match section {
            Section::Drafts => drafts,
            Section::Queue => queue.held + queue.failed,
            Section::People => undecided,
            _ => 0,
        };
        let body = html! {
            body data-csrf=(self.csrf_token()) {
                a.skip href="#main" { "Skip to the content" }
                header.side {
                    (brand())
                    nav #sections aria-label="Sections" data-live {
                        @for (each, path, icon) in SECTIONS {
                            a href=(path) aria-current=[(each == section).then_some("page")] {
                                svg viewBox="0 0 20 20" aria-hidden="true" { path d=(icon) {} }
                                span { (format!("{each:?}")) }
                                @if waiting(each) > 0 { b.count title="Waiting for you" { (waiting(each)) } }
                            }
                        }
                    }
                    form.logout method="post" action="/logout" { button.quiet { "Log out" } }
                }
                main #main tabindex="-1" {
                    noscript { p.notice { "Changing anything here needs JavaScript." } }
                    p.notice.alert #offline role="alert" hidden {
                        "The gateway cannot be reached, so this page may be out of date."
                    }
                    div #outages role="status" data-live="beside" {
                        @for outage in &outages {
                            p.notice.alert { (explanation(outage)) " " a href="/overview#health" { "See its health" } }
                        }
                    }
                    (content)
                }
                div #toast role="status" {}
                script type="module" src="/assets/console.js" {}
            }
        };
        Ok(document(title, body))
    }
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src="/assets/icon.svg" alt="" width="24" height="24"; "Protege" } }
}

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Protege" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/console.css";
            }
            (body)
        }
    }
}

/// Adds the headers that confine a page. A failure stays text for the script, and becomes a page for a person.
pub async fn dress(request: Request, next: Next) -> Response {
    let is_page = request.method().is_safe();
    let mut response = next.run(request).await;
    let status = response.status();
    if is_page && (status.is_client_error() || status.is_server_error()) {
        let text = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
        // The router's own refusals, of an id that is no number or of a path that only forms use.
        let (status, text) = match status {
            StatusCode::BAD_REQUEST | StatusCode::METHOD_NOT_ALLOWED => {
                (StatusCode::NOT_FOUND, "there is no such page".into())
            }
            _ => (status, String::from_utf8_lossy(&text)),
        };
        response = (status, failure_page(status, &text)).into_response();
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response.headers_mut().insert(header::X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    response
}

fn failure_page(status: StatusCode, text: &str) -> Markup {
    let title = match status {
        StatusCode::UNAUTHORIZED => "Log in with a link",
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    let body = html! {
        body.alone {
            main.card {
                (brand())
                h1 { (title) }
                p.sentence { (with_code(text)) }
                @if ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status) {
                    p { a href="/" { "Back to the inbox" } }
                }
            }
        }
    };
    document(title, body)
}
