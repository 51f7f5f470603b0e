//! One person: their channels, what is known of them, and their right to see or erase it.

use axum::extract::{Path, Query};
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use super::{facts, graph, inbox, originals};
use crate::contact::Contact;
use crate::identity;
use crate::operations::{memories, not_found, people, threads};
use crate::store::identities::{Basis, Binding, Identity};
use crate::store::{IdentityId, Role, ThreadFilter};

const THREADS: u32 = 8;

pub fn routes() -> Router {
    Router::new()
        .route("/person", get(by_address))
        .route("/people/{id}", get(page))
        .route("/people/{id}/role", post(set_role))
        .route("/people/{id}/export", get(export))
        .route("/people/{id}/forget", post(forget))
}

#[derive(Deserialize)]
struct Paging {
    cursor: Option<String>,
}

async fn page(visit: Visit, Path(id): Path<IdentityId>, Query(Paging { cursor }): Query<Paging>) -> Result<Markup> {
    let (gateway, path) = (&*visit.gateway, format!("/people/{id}"));
    let person = people::get(gateway, id).await?;
    let known = memories::list(gateway, Some(id), Vec::new(), cursor.as_deref(), PAGE).await?;
    let edges = gateway.hub.edges_at(id, graph::EDGES).await?;
    let filter = ThreadFilter { with: Some(person.contacts()), ..ThreadFilter::default() };
    let threads = threads::list(gateway, &gateway.histories.personas(), filter, None, THREADS).await?.items;
    let about = html! { (super::people::standing(&person)) " Known since " (time(person.created_at)) };
    let content = html! {
        (back("/people", "People"))
        div #who data-live { (heading(&person.name, about, html! {})) }
        div.split {
            div {
                div #relationships data-live {
                    @if !edges.is_empty() { h2 { "Relationships" } div.card.scrolls { (graph::draw(&person, &edges)) } }
                }
                h2 { "What is remembered" }
                div.card.rows #facts data-live {
                    form.row method="post" action={ (path) "/memories" } {
                        input.grow name="text" required placeholder="Add a fact" aria-label="A new fact"
                            autocomplete="off";
                        button { "Remember" }
                    }
                    @for memory in &known.items { (facts::row(gateway, memory, false)) }
                    (older(&path, &[], known.next.as_deref()))
                }
                @if !threads.is_empty() {
                    h2 { "Latest threads" }
                    div.card.rows { @for listed in &threads { (inbox::row(gateway, listed, html! {})) } }
                }
            }
            aside {
                h2 { "Channels" }
                div.card.rows {
                    @for binding in &person.channels { (channel(id, binding)) }
                    @if person.channels.is_empty() { p.row.muted { "No address is known." } }
                }
                @if person.agent_id.is_none() { (controls(&person, &path)) }
            }
        }
    };
    visit.page(Section::People, &person.name, content).await
}

fn channel(id: IdentityId, Binding { contact, basis, claims, .. }: &Binding) -> Markup {
    let basis = match basis {
        Basis::Unproven => "only unproven messages so far",
        Basis::Proven => "proven by a message",
        Basis::Name => "linked by name",
        Basis::Code => "linked by a one-time code",
        Basis::Operator => "entered by you",
        Basis::Owner => "the owner's",
        Basis::Agent => "a persona's own",
    };
    html! {
        div.row { div.grow {
            b { (contact.address()) }
            div.muted.small { (inbox::channel_name(contact.channel())) " · " (basis) }
            @if let Some(claimed) = claims {
                a.small href={ "/merge?keep=" (claimed) "&absorb=" (id) } { "Claims to be someone you know" }
            }
        } }
    }
}

fn controls(person: &Identity, path: &str) -> Markup {
    let question = format!("Erase {} with their mail and memories? This cannot be undone.", person.name);
    html! {
        h2 { "Manage" }
        div.card.padded.stack {
            form.field method="post" action={ (path) "/role" } data-keep {
                label for="role" { "Role" }
                div.line {
                    select.grow #role name="role" { (super::people::roles(&person.role.to_string())) } button { "Set" }
                }
                p.muted.small { "It counts only when the channel proves who is writing." }
            }
            form.field action="/merge" {
                label for="absorb" { "The same person as" }
                input type="hidden" name="keep" value=(person.id);
                div.line {
                    input.grow #absorb name="absorb" required placeholder="Address or name"; button { "Preview" }
                }
            }
            div.line {
                a.button href={ (path) "/export" } download { "Export" }
                @if !person.is_operator() { (confirmed_action(&format!("{path}/forget"), "Forget", &question)) }
            }
        }
    }
}

#[derive(Deserialize)]
struct Address {
    at: Contact,
}

async fn by_address(Visit { gateway, .. }: Visit, Query(Address { at }): Query<Address>) -> Result<Redirect> {
    let known = identity::known(&gateway, at);
    let person = gateway.hub.identities_at(vec![known]).await?.pop().flatten().ok_or(not_found("person"))?;
    Ok(Redirect::to(&format!("/people/{}", person.id)))
}

#[derive(Deserialize)]
struct NewRole {
    role: Role,
}

async fn set_role(
    Visit { gateway, .. }: Visit,
    Path(id): Path<IdentityId>,
    Form(NewRole { role }): Form<NewRole>,
) -> Result<Done> {
    people::set_role(&gateway, &people::get(&gateway, id).await?, role).await?;
    Ok(Done::say(format!("Their role is now {role}.")))
}

async fn export(Visit { gateway, .. }: Visit, Path(id): Path<IdentityId>) -> Result<Response> {
    let held = identity::export(&gateway, people::get(&gateway, id).await?).await?;
    Ok(originals::download(&format!("person-{id}.json"), serde_json::to_vec_pretty(&held)?))
}

async fn forget(Visit { gateway, .. }: Visit, Path(id): Path<IdentityId>) -> Result<Done> {
    let label = people::get(&gateway, id).await?.label();
    Ok(Done::say(people::forget(&gateway, id).await?.describe(&label)).at("/people"))
}
