//! The relay operator's pages. They have the console's style and its kind of login, and need no script.

mod access;
mod accounts;
mod domains;
mod mail;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router, middleware};
use maud::{Markup, html};
use relay::admin::Admin;

pub use self::mail::in_words;
use super::frame::{confine, document};
use super::parts::with_code;

/// Each section with its URL path and its icon, as SVG path data on a 20 by 20 grid.
const SECTIONS: [(&str, &str, &str); 4] = [
    ("Accounts", "/console", "M10 3a3 3 0 100 6 3 3 0 000-6zM4 17c0-7 12-7 12 0"),
    ("Domains", "/console/domains", "M10 3a7 7 0 100 14 7 7 0 000-14zM3 10h14M10 3c-4 4-4 10 0 14 4-4 4-10 0-14"),
    ("Queue", "/console/queue", "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6v4l3 2"),
    ("Find a mail", "/console/mail", "M9 3.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM13 13l4 4"),
];

/// An authenticated request.
#[derive(Clone)]
struct Visitor {
    admin: Arc<Admin>,
    csrf_token: String,
}

type Visit = Extension<Visitor>;
type Result<T> = std::result::Result<T, Failure>;

struct Failure(StatusCode, String);

pub fn routes(admin: &Arc<Admin>) -> Router {
    [accounts::routes(), domains::routes(), mail::routes()]
        .into_iter()
        .fold(access::logout(), Router::merge)
        .route_layer(middleware::from_fn_with_state(admin.clone(), access::admit))
        .merge(access::login(admin))
        .merge(super::assets())
        .fallback(async || Failure(StatusCode::NOT_FOUND, "there is no such page".into()))
        .layer(middleware::map_response(confine))
}

fn brand() -> Markup {
    html! { a.brand href="/console" { img src="/assets/icon.svg" alt="" width="24" height="24"; "Protege relay" } }
}

impl Visitor {
    fn page(&self, section: &str, title: &str, content: Markup) -> Markup {
        let body = html! {
            body {
                a.skip href="#main" { "Skip to the content" }
                header.side {
                    (brand())
                    nav #sections aria-label="Sections" {
                        @for (name, path, icon) in SECTIONS {
                            a href=(path) aria-current=[(name == section).then_some("page")] {
                                svg viewBox="0 0 20 20" aria-hidden="true" { path d=(icon) {} }
                                span { (name) }
                            }
                        }
                    }
                    div.logout { (self.form("/console/logout", html! { button.quiet { "Log out" } })) }
                }
                main #main tabindex="-1" { (content) }
            }
        };
        document(title, body)
    }

    fn form(&self, path: &str, fields: Markup) -> Markup {
        html! { form.line.wrap method="post" action={ (path) "?csrf=" (self.csrf_token) } { (fields) } }
    }
}

/// Renders a table. A heading that starts with `#` marks a numeric column.
fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.card.report.listing tabindex="0" {
            table {
                thead { tr { @for name in headings { th.number[name.starts_with('#')] scope="col" { b { (name.trim_start_matches('#')) } } } } }
                tbody { (rows) }
            }
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let (status, message) = crate::api::relay::explain(&error);
        Self(status, message)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let is_logged_out = self.0 == StatusCode::UNAUTHORIZED;
        let title = if is_logged_out { "Log in with a link" } else { "That did not work" };
        let body = html! {
            body.alone { main.card {
                (brand())
                h1 { (title) }
                p.sentence { (with_code(&self.1)) }
                @if !is_logged_out { p { a href="/console" { "Back to the accounts" } } }
            } }
        };
        (self.0, document(title, body)).into_response()
    }
}
