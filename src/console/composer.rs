//! The forms for writing a reply, a forward or a new mail.

use axum::Router;
use axum::extract::{DefaultBodyLimit, Multipart, Path, Query};
use axum::routing::{get, post};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use super::place::Place;
use crate::contact::EMAIL;
use crate::gateway::Gateway;
use crate::operations::compose::{self, MailForm, Manner};
use crate::operations::not_found;
use crate::operations::transcript::ReplyTarget;
use crate::persona::Persona;
use crate::team::Need;

const MANNERS: [(&str, &str); 3] = [("reply", "Reply"), ("all", "Reply to all"), ("forward", "Forward")];

pub fn routes(gateway: &Gateway) -> Router {
    let limit = DefaultBodyLimit::max(gateway.config.smtp.max_message_size);
    Router::new()
        .route("/compose", get(page))
        .route("/compose/{persona}", post(write).layer(limit))
        .route("/messages/{persona}/{message}/compose", post(answer).layer(limit))
        .route("/messages/{persona}/{message}/suggest", post(suggest).layer(limit))
}

pub fn reply_form(persona: &Persona, ReplyTarget { message, to }: &ReplyTarget) -> Markup {
    let (path, is_mail) = (format!("/messages/{}/{message}", persona.id()), to.iter().all(|it| it.channel() == EMAIL));
    let (first, others) = to.split_at(to.len().min(1));
    let manner = if others.is_empty() { "reply" } else { "all" };
    html! {
        form.card.padded.stack.composer method="post" enctype="multipart/form-data" action={ (path) "/compose" } data-undo {
            div.line.wrap {
                label.grow for="reply" {
                    b { span.unless-forward { "Reply" } span.if-forward { "Forward, with its attachments," } " as " (persona.profile.name()) }
                    span.muted.unless-forward {
                        " to " (labels(first)) @if !others.is_empty() { span.unless-sender-only { ", " (labels(others)) } }
                    }
                }
                @if is_mail { select name="manner" aria-label="Kind of mail" { (options(manner, MANNERS)) } }
            }
            @if is_mail { input.if-forward name="to" placeholder="Forward to" aria-label="Forward to"; }
            (body(persona, is_mail))
            div.line.wrap.unless-forward {
                input.grow name="guidance" placeholder="What it should say, in a line" aria-label="Guidance for a draft" autocomplete="off";
                button formaction={ (path) "/suggest" } data-suggests { "Draft it for me" }
            }
        }
    }
}

fn body(persona: &Persona, is_mail: bool) -> Markup {
    let saved = compose::saved_replies(persona);
    html! {
        textarea #reply name="text" rows="4" dir="auto" data-kept {}
        div.line.wrap {
            button.primary { "Send" }
            @if !saved.is_empty() {
                select aria-label="Saved replies" data-inserts { option value="" { "Saved replies…" } (options("", saved.iter().map(|(name, text)| (text, name)))) }
            }
            input type="file" name="files" multiple aria-label="Attachments";
            span.muted.wide-only { "Markdown works. Ctrl+Enter sends." }
        }
        @if is_mail {
            div.line.wrap {
                input.grow name="cc" placeholder="Cc" aria-label="Cc" autocomplete="off";
                input.grow name="bcc" placeholder="Bcc" aria-label="Bcc" autocomplete="off";
            }
        }
    }
}

#[derive(Deserialize)]
struct Chosen {
    persona: Option<String>,
}

async fn page(visit: Visit, Query(Chosen { persona }): Query<Chosen>) -> Result<Markup> {
    let mut able = visit.gateway.personas.all();
    able.retain(|it| visit.member.may(Need::Work, it.id()));
    let persona =
        able.iter().find(|it| Some(it.id()) == persona.as_deref()).or(able.first()).ok_or(not_found("persona"))?;
    let content = html! {
        (back("/", "Inbox"))
        (heading("New mail", "It begins a thread, and the persona answers what comes back.", html! {}))
        form.filters action="/compose" {
            select name="persona" aria-label="From" { (options(persona.id(), able.iter().map(|it| (it.id(), it.sender().as_str())))) }
        }
        form.card.padded.stack method="post" enctype="multipart/form-data" action={ "/compose/" (persona.id()) } data-undo {
            input name="to" required placeholder="To" aria-label="To" autocomplete="off";
            input name="subject" required placeholder="Subject" aria-label="Subject" autocomplete="off";
            label for="reply" { b { "Write as " (persona.profile.name()) } }
            (body(persona, true))
        }
    };
    visit.page(Section::Inbox, "New mail", content).await
}

/// Parses the composer's form. Returns the mail, and the member's guidance for a suggested draft.
async fn read(mut form: Multipart) -> anyhow::Result<(MailForm, String)> {
    let (mut composed, mut guidance) = (MailForm::default(), String::new());
    while let Some(field) = form.next_field().await? {
        if let Some(name) = field.file_name().map(String::from) {
            let file = crate::documents::named(&name, field.bytes().await?.into());
            composed.attachments.extend((!name.is_empty()).then_some(file));
            continue;
        }
        let (name, value) = (field.name().unwrap_or_default().to_owned(), field.text().await?.replace("\r\n", "\n"));
        match (&*name, &*value) {
            ("manner", "all") => composed.manner = Manner::ReplyToAll,
            ("manner", "forward") => composed.manner = Manner::Forward,
            ("to", _) => composed.to = value,
            ("cc", _) => composed.cc = value,
            ("bcc", _) => composed.bcc = value,
            ("subject", _) => composed.subject = value,
            ("text", _) => composed.text = value,
            ("attempt", _) => composed.attempt = Some(value),
            ("guidance", _) => guidance = value,
            _ => {}
        }
    }
    Ok((composed, guidance))
}

async fn write(Visit { gateway, member, .. }: Visit, Path(persona): Path<String>, form: Multipart) -> Result<Done> {
    let sent = compose::send(&gateway, &member, &persona, None, read(form).await?.0).await?;
    Ok(Done::say(format!("Your mail is on its way to {}.", labels(&sent.to))).at("/"))
}

async fn answer(
    Visit { gateway, member, .. }: Visit,
    Path((persona, message)): Place,
    form: Multipart,
) -> Result<Done> {
    let composed = read(form).await?.0;
    let what = if composed.manner == Manner::Forward { "The forward" } else { "Your reply" };
    let sent = compose::send(&gateway, &member, &persona, Some(&message), composed).await?;
    Ok(Done::say(format!("{what} is on its way to {}.", labels(&sent.to))))
}

/// Has the persona draft a reply. The script puts the response's text into the text box.
async fn suggest(
    Visit { gateway, member, .. }: Visit,
    Path((persona, message)): Place,
    form: Multipart,
) -> Result<Done> {
    let (composed, guidance) = read(form).await?;
    Ok(Done::say(compose::suggest(&gateway, &member, &persona, &message, &composed, &guidance).await?))
}
