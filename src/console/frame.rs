//! The layout, navigation and security headers that all pages share.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::access::Visit;
use super::answers::Result;
use super::parts::{explanation, with_code};
use crate::operations::outages;
use crate::store::{DeskFilter, QueueCounts};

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
    Team,
}

/// Each section with its URL path and its icon, as SVG path data on a 20 by 20 grid.
const SECTIONS: [(Section, &str, &str); 7] = [
    (Section::Inbox, "/", "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4"),
    (Section::Drafts, "/drafts", "M3.5 16.5l1-4 9-9 3 3-9 9zM11.5 5.5l3 3"),
    (Section::Queue, "/queue", "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6v4l3 2"),
    (Section::People, "/people", "M10 3a3 3 0 100 6 3 3 0 000-6zM4 17c0-7 12-7 12 0"),
    (Section::Personas, "/personas", "M3 4h14v10H9l-4 3v-3H3zM7.5 8v1.5M12.5 8v1.5"),
    (Section::Overview, "/overview", "M4 17v-6M8 17V4M12 17V9M16 17V6"),
    (
        Section::Team,
        "/team",
        "M7 4a2.5 2.5 0 100 5 2.5 2.5 0 000-5zM2 16c0-6 10-6 10 0M13 4.5a2.3 2.3 0 010 4.5M14 11.5c2.5 .5 4 2 4 4.5",
    ),
];

impl Visit {
    pub async fn page(&self, section: Section, title: &str, content: Markup) -> Result<Markup> {
        let queue = self.gateway.hub.queue_counts().await?;
        self.page_with(queue, section, title, content).await
    }

    /// Renders a page like [`Self::page`], for a handler that already has the queue counts.
    pub async fn page_with(
        &self,
        queue: QueueCounts,
        section: Section,
        title: &str,
        content: Markup,
    ) -> Result<Markup> {
        let hub = &self.gateway.hub;
        let (mut drafts, undecided) = tokio::try_join!(hub.pending_drafts(), hub.undecided_identities())?;
        let (is_admin, has_all) = (self.member.is_admin(), self.member.personas.is_empty());
        if !has_all {
            drafts = hub
                .desk_count(DeskFilter {
                    has_draft: true,
                    personas: self.member.personas.clone(),
                    ..DeskFilter::default()
                })
                .await?;
        }
        let outages = if is_admin { outages::all(&self.gateway).await? } else { Vec::new() };
        let is_theirs = |(section, ..): &(Section, _, _)| {
            is_admin || [Section::Inbox, Section::Drafts, Section::Queue].contains(section)
        };
        let waiting = |section| match section {
            Section::Drafts => drafts,
            Section::Queue if has_all => queue.held + queue.failed,
            Section::People => undecided,
            _ => 0,
        };
        let body = html! {
            body data-csrf=(self.csrf_token()) data-role=(format!("{:?}", self.member.role).to_lowercase()) {
                a.skip href="#main" { "Skip to the content" }
                header.side {
                    (brand())
                    nav #sections aria-label="Sections" data-live {
                        @for (each, path, icon) in SECTIONS.into_iter().filter(is_theirs) {
                            a href=(path) aria-current=[(each == section).then_some("page")] {
                                svg viewBox="0 0 20 20" aria-hidden="true" { path d=(icon) {} }
                                span { (format!("{each:?}")) }
                                @if waiting(each) > 0 { b.count title="Waiting for you" { (waiting(each)) } }
                            }
                        }
                    }
                    form.logout method="post" action="/logout" { span.muted.small.cut.wide-only { (self.member.name) } button.quiet { "Log out" } }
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

pub fn document(title: &str, body: Markup) -> Markup {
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

/// Adds the security headers, and turns the error of a page request into an HTML page. The error of a form submission
/// stays plain text for the script.
pub async fn dress(State(has_provider): State<bool>, request: Request, next: Next) -> Response {
    let is_page = request.method().is_safe();
    let mut response = next.run(request).await;
    let status = response.status();
    if is_page && (status.is_client_error() || status.is_server_error()) {
        let text = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
        // The router returns these for a non-numeric id or a POST-only path. Show both as "not found".
        let (status, text) = match status {
            StatusCode::BAD_REQUEST | StatusCode::METHOD_NOT_ALLOWED => {
                (StatusCode::NOT_FOUND, "there is no such page".into())
            }
            _ => (status, String::from_utf8_lossy(&text)),
        };
        response = (status, failure_page(status, &text, has_provider)).into_response();
    }
    confine(response).await
}

pub async fn confine(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response.headers_mut().insert(header::X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    response
}

fn failure_page(status: StatusCode, text: &str, has_provider: bool) -> Markup {
    let title = match status {
        StatusCode::UNAUTHORIZED => "Log in with a link",
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    let content = html! {
        p.sentence { (with_code(text)) }
        @if status == StatusCode::UNAUTHORIZED {
            form.line.wrap method="post" action="/login" {
                input.grow type="email" name="email" required placeholder="Your mail address" aria-label="Your mail address";
                button.primary { "Mail me a link" }
            }
            @if has_provider { p { a.button href="/login/openid" { "Log in with single sign-on" } } }
        } @else {
            p { a href="/" { "Back to the inbox" } }
        }
    };
    lone_page(title, content)
}

/// Renders a page without navigation, for a visitor who may not be logged in.
pub fn lone_page(title: &str, content: Markup) -> Markup {
    document(title, html! { body.alone { main.card { (brand()) h1 { (title) } (content) } } })
}
