//! Replies and tool calls that wait for a person.

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use crate::checks::{self, Fault};
use crate::gateway::Gateway;
use crate::operations::drafts::{self, Entry};
use crate::operations::not_found;
use crate::store::{Decision, Draft, DraftState, Proposal};
use crate::team::Need;

pub fn routes() -> Router {
    Router::new()
        .route("/drafts", get(page))
        .route("/drafts/{id}/approve", post(approve))
        .route("/drafts/{id}/files/{number}", get(file))
        .route("/drafts/{id}/reject", post(reject))
}

async fn page(visit: Visit) -> Result<Markup> {
    let mut waiting = visit.gateway.hub.drafts(false).await?;
    waiting.retain(|draft| visit.member.may(Need::See, &draft.envelope.persona));
    waiting.sort_by_key(|draft| draft.state == DraftState::Stale);
    let content = html! {
        (heading("Drafts", "Nothing here is sent or done until you approve it.", html! {}))
        div.stack #drafts data-live {
            (cards(&visit, &waiting[..waiting.len().min(PAGE as usize)], true).await?)
            @if waiting.len() > PAGE as usize {
                p.more { (waiting.len() - PAGE as usize) " more follow as you settle these." }
            }
            @if waiting.is_empty() {
                div.card {
                    (empty(
                        "No drafts wait",
                        "To see replies before they leave, choose “Wait for your approval” for a persona.",
                    ))
                }
            }
        }
    };
    visit.page(Section::Drafts, "Drafts", content).await
}

/// Renders drafts. A thread's page turns `with_message` off, because it already shows the message that a draft answers.
pub async fn cards(Visit { gateway, member, .. }: &Visit, drafts: &[Draft], with_message: bool) -> Result<Markup> {
    Ok(html! {
        @for draft in drafts { (card(gateway, (draft, &gateway.hub.faults_of(&draft.id).await?), with_message, member.is_admin())) }
    })
}

fn card(gateway: &Gateway, (stored, faults): (&Draft, &[Fault]), with_message: bool, is_admin: bool) -> Markup {
    let (draft, their_files) = (Entry::from(stored.clone()), &stored.envelope.message.attachments);
    let (is_reply, is_stale) = (draft.kind == "reply", draft.state == DraftState::Stale);
    let (name, field) = (gateway.personas.name_of(&draft.persona), format!("draft-{}", draft.id));
    html! {
        form.card.padded.stack.draft method="post" action={ "/drafts/" (draft.id) "/approve" } data-undo data-steady=(draft.id) data-leaves[!with_message] {
            @if with_message {
                header.line {
                    (avatar(&draft.from))
                    div.grow {
                        a href=(thread_path(&draft.persona, &draft.thread)) {
                            b dir="auto" { (subject(&draft.subject)) }
                        }
                        div.muted.small { (draft.from) }
                    }
                    span.muted.when { (time(draft.created_at)) }
                }
                blockquote.excerpt { (plain(&draft.message)) }
                @if !their_files.is_empty() {
                    div.line.wrap {
                        @for (n, file) in their_files.iter().enumerate() {
                            a.file href={ "/messages/" (draft.persona) "/" (stored.message) "/files/" (n) } download { bdi.cut { (file.name) } }
                        }
                    }
                }
            }
            @if is_stale {
                p.notice { "The thread has moved on since this was written." }
                input type="hidden" name="stale" value="true";
            }
            @if !faults.is_empty() {
                div.notice.stack.faults {
                    b { "Look at this before you approve it" }
                    div.plain dir="auto" { @for (piece, is_fault) in checks::marked(&draft.text, faults) { @if is_fault { mark { (piece) } } @else { (piece) } } }
                    ul { @for fault in faults { li { (fault.to_string()) } } }
                }
            }
            @if is_reply {
                label for=(field) { b { (name) " would reply" } span.muted { " to " (draft.to.join(", ")) } }
                textarea id=(field) name="text" rows="5" required dir="auto" data-kept { (editable(&draft.text)) }
            } @else {
                b { (name) " asks to use a tool" }
                pre { (draft.text) }
            }
            @if !draft.attachments.is_empty() {
                div.line.wrap { @for (n, file) in draft.attachments.iter().enumerate() { a.file href={ "/drafts/" (draft.id) "/files/" (n) } download { bdi.cut { (file) } } } }
            }
            div.line.wrap {
                button.primary[!is_stale] {
                    @if is_stale && !is_reply { "Approve anyway" } @else if is_stale { "Send anyway" } @else if is_reply { "Approve and send" } @else { "Approve" }
                }
                button formaction={ "/drafts/" (draft.id) "/reject" } formnovalidate data-at-once { "Reject" }
                @if is_admin && is_reply { button.quiet.end formaction={ "/drafts/" (draft.id) "/save-test" } data-at-once data-keeps { "Save as a test" } }
            }
        }
    }
}

async fn file(
    Visit { gateway, .. }: Visit,
    Path((id, number)): Path<(String, usize)>,
) -> Result<axum::response::Response> {
    let proposal = gateway.hub.draft(&id).await?.map(|draft| draft.proposal);
    let file = if let Some(Proposal::Reply(said)) = proposal { said.attachments.into_iter().nth(number) } else { None };
    Ok(file.map(|file| super::originals::download(&file.name, file.bytes)).ok_or(not_found("attachment"))?)
}

#[derive(Deserialize)]
struct Approval {
    text: Option<String>,
    #[serde(default)]
    stale: bool,
}

async fn approve(
    Visit { gateway, member, .. }: Visit,
    Path(id): Path<String>,
    Form(form): Form<Approval>,
) -> Result<Done> {
    drafts::settle(&gateway, &member, &id, Decision::Approve { text: form.text, even_if_stale: form.stale }).await?;
    Ok(Done::say("Approved."))
}

async fn reject(Visit { gateway, member, .. }: Visit, Path(id): Path<String>) -> Result<Done> {
    drafts::settle(&gateway, &member, &id, Decision::Reject).await?;
    Ok(Done::say("Rejected."))
}
