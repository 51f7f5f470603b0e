//! Forgetting a memory or a person, with a preview of what is deleted and what stays.

use axum::extract::Path;
use axum::http::{HeaderMap, header};
use axum::routing::get;
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use super::{facts, inbox};
use crate::gateway::Gateway;
use crate::identity;
use crate::operations::{memories, people, threads};
use crate::store::memory::{Change, MemoryId};
use crate::store::{IdentityId, ThreadFilter};

pub fn routes() -> Router {
    Router::new()
        .route("/memories/{id}/forget", get(preview_memory).post(forget_memory))
        .route("/people/{id}/forget", get(preview_person).post(forget_person))
}

async fn preview_memory(visit: Visit, Path(id): Path<MemoryId>, headers: HeaderMap) -> Result<Markup> {
    let gateway = &*visit.gateway;
    let (note, withdrawn) = (memories::get(gateway, id).await?.note, memories::forget(gateway, vec![id], true).await?);
    let referrer = headers.get(header::REFERER).and_then(|url| url.to_str().ok()?.parse::<url::Url>().ok());
    let origin = referrer.map(|url| url.path().to_owned()).filter(|path| is_another_page(path));
    let origin = origin.unwrap_or_else(|| note.owner.map_or("/people".into(), |owner| format!("/people/{owner}")));
    let content = html! {
        (back(&origin, "Back"))
        (heading("Forget a memory", "Nothing has changed yet.", html! {}))
        h2 { "What goes" }
        div.card.rows {
            div.row { b { (plain(&note.text)) } }
            @for (what, changes) in [("Another memory", &withdrawn.also_from), ("A summary", &withdrawn.summaries)] {
                @for Change { before, after } in changes.iter().take(PAGE as usize) {
                    div.row { div.grow {
                        div.muted.small { (what) @if after.is_empty() { " goes" } @else { " changes" } }
                        div.superseded { (plain(before)) } (plain(after))
                    } }
                }
                (and_more(changes.len().saturating_sub(PAGE as usize), "are not shown."))
            }
        }
        @if !withdrawn.restored.is_empty() {
            h2 { "What stands again" }
            div.card.rows { @for text in &withdrawn.restored { div.row { (plain(text)) } } }
        }
        (thread_list(gateway, "Mail that stays, and may still say it", &withdrawn.threads).await?)
        form.confirming method="post" action={ "/memories/" (id) "/forget" } {
            input type="hidden" name="origin" value=(origin);
            button.danger { "Forget it" }
        }
    };
    visit.page(Section::People, "Forget a memory", content).await
}

fn is_another_page(path: &str) -> bool {
    ["/people/", "/messages/", "/conflicts"].iter().any(|start| path.starts_with(start)) && !path.ends_with("/forget")
}

#[derive(Deserialize)]
struct Return {
    origin: Option<String>,
}

async fn forget_memory(
    Visit { gateway, .. }: Visit,
    Path(id): Path<MemoryId>,
    Form(form): Form<Return>,
) -> Result<Done> {
    let consequences = memories::forget(&gateway, vec![id], false).await?.consequences();
    let origin = form.origin.filter(|path| is_another_page(path)).unwrap_or("/people".into());
    Ok(Done::say([vec!["Forgotten.".into()], consequences].concat().join("\n")).at(origin))
}

async fn preview_person(visit: Visit, Path(id): Path<IdentityId>) -> Result<Markup> {
    let gateway = &*visit.gateway;
    let person = people::get(gateway, id).await?;
    let (erasure, title) = (identity::preview_erasure(gateway, &person).await?, format!("Forget {}", person.name));
    let naming = erasure.still_named_in_memories.iter().copied().take(PAGE as usize).collect();
    let (naming, files) = (gateway.hub.memories_by_id(naming).await?, &erasure.forgotten.still_mentioned_in);
    let content = html! {
        (back(&format!("/people/{id}"), &person.name))
        (heading(&title, "Nothing has changed yet.", html! {}))
        @if person.is_thing() && erasure.others_memories_erased > 0 {
            p.notice { "Everyone's facts about " (person.name) " are deleted with it." }
        }
        @if !gateway.hub.forms_of(id).await?.is_empty() {
            p.notice { "This address has sent mail for other people, as a contact form does. All of that goes too." }
        }
        h2 { "What goes" }
        div.card.rows { p.row { "The name, addresses and role" } @for loss in erasure.losses() { p.row { (loss) } } }
        (thread_list(gateway, "Threads that lose replies", &erasure.threads_marked).await?)
        (thread_list(gateway, "Threads that stay, and may name them", &erasure.still_named_in_threads).await?)
        (thread_list(gateway, "Threads whose summaries stay, and may name them", &erasure.still_named_in_summaries).await?)
        @if !naming.is_empty() {
            h2 { "Memories that stay, and may name them" }
            div.card.rows {
                @for memory in &naming { (facts::row(gateway, memory, true)) }
                (and_more(erasure.still_named_in_memories.len() - naming.len(), "are not shown."))
            }
        }
        @if !files.is_empty() {
            h2 { "Files that stay, and name them" }
            div.card.rows { @for file in files { p.row { code { (file.display()) } } } }
        }
        form.confirming.stack method="post" action={ "/people/" (id) "/forget" } {
            p.muted { "Backups and delivered mail are out of reach. This cannot be undone." }
            div { button.danger { "Erase for good" } }
        }
    };
    visit.page(Section::People, &title, content).await
}

async fn forget_person(Visit { gateway, .. }: Visit, Path(id): Path<IdentityId>) -> Result<Done> {
    let name = people::get(&gateway, id).await?.name;
    let losses = people::erase(&gateway, id).await?.losses();
    let opening = format!("Erased {name}{}", if losses.is_empty() { "." } else { ", and with them:" });
    Ok(Done::say([vec![opening], losses].concat().join("\n")).at("/people"))
}

async fn thread_list(gateway: &Gateway, title: &str, ids: &std::collections::BTreeSet<String>) -> Result<Markup> {
    let filter = ThreadFilter { ids: Some(ids.iter().cloned().collect()), ..ThreadFilter::default() };
    let shown = threads::list(gateway, &gateway.histories.personas(), filter, None, PAGE).await?.items;
    Ok(html! {
        @if !shown.is_empty() {
            h2 { (title) }
            div.card.rows {
                @for listed in &shown { (inbox::row(gateway, listed, html! {})) }
                (and_more(ids.len().saturating_sub(PAGE as usize), "are not shown."))
            }
        }
    })
}
