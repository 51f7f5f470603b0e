//! Editing a persona's rules, and trying them on past mail.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use chrono::DateTime;
use maud::{Markup, html};

use super::access::Visit;
use super::answers::Result;
use super::fields::{self, Control};
use super::frame::Section;
use super::parts::*;
use crate::operations::editing::Reader;
use crate::operations::not_found;
use crate::operations::rules::{Trial, try_on_past_mail};
use crate::persona::RULES_FILE;
use crate::rules::{self, Rules};

const SHOWN: usize = 20;
const EXAMPLE: &str = r#"[[rule]]
name = "Invoices"
enabled = false          # try it on past mail first
words = ["invoice"]      # or from, to, tag, header, language, hours, topic
label = "billing"        # or priority, assign, approval, hand_off, silent"#;

pub fn routes() -> Router {
    Router::new().route("/personas/{id}/rules", get(page))
}

/// Renders the rules section of the persona editor.
pub fn section(reader: &Reader) -> Markup {
    let persona = reader.persona;
    html! {
        p.muted {
            "The gateway applies these before the model sees a message. A change is saved when you leave the field."
            @if persona.blueprint().is_some() { " Without a file of its own, it has its blueprint's." }
        }
        (fields::field(reader, RULES_FILE, html! { (RULES_FILE) }, Control::Source))
        details.fold { summary { "An example" } pre { (EXAMPLE) } }
        p { a href={ "/personas/" (persona.id()) "/rules" } { "Show which past mails each rule matches" } }
    }
}

async fn page(visit: Visit, Path(id): Path<String>) -> Result<Markup> {
    let gateway = &*visit.gateway;
    let persona = &*gateway.personas.get(&id).ok_or(not_found("persona"))?;
    let Trial { messages, rules } = try_on_past_mail(gateway, persona).await?;
    let faults = rules::faults(gateway, persona, &Rules::of(persona)?).await?;
    let about = format!("Tried on its latest {}. Nothing is changed.", counted(messages, "message", "messages"));
    let content = html! {
        (back(&format!("/personas/{id}#rules"), persona.profile.name()))
        (heading("Rules on past mail", about, html! {}))
        @for fault in &faults { p.notice { (capitalised(fault)) "." } }
        @for (rule, matches) in &rules {
            div.line {
                h2.grow { (rule.name) }
                @if rule.enabled == Some(false) { (badge(Tone::Warn, "Off")) }
                (badge(Tone::Plain, counted(matches.len(), "match", "matches")))
            }
            div.card.rows {
                @for record in matches.iter().take(SHOWN) {
                    a.row.wrap href={ "/find/" (record.id) } {
                        span.grow dir="auto" { b { (subject(&record.message.subject)) } " " span.muted { (record.message.speaker.contact.label()) } }
                        span.muted.when { (time(DateTime::from_timestamp_millis(record.at).unwrap_or_default())) }
                    }
                }
                @if matches.is_empty() { p.row.muted { "It matches none of them." } }
            }
            (and_more(matches.len().saturating_sub(SHOWN), "match too."))
        }
        @if rules.is_empty() { (empty("No rules yet", "Write some in the persona's `rules.toml`.")) }
    };
    visit.page(Section::Personas, "Rules on past mail", content).await
}
