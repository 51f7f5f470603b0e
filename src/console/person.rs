//! One person's page: their channels, what is remembered about them, and exporting or erasing that data.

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
use super::{facts, graph, inbox, merging, originals};
use crate::contact::Contact;
use crate::identity;
use crate::operations::{memories, not_found, people, threads};
use crate::store::identities::{Basis, Binding, Identity};
use crate::store::{IdentityId, Role, ThreadFilter};

const THREADS: u32 = 8;
const SUMMARIES: usize = 20;

pub fn routes() -> Router {
    Router::new()
        .route("/person", get(by_address))
        .route("/people/{id}", get(page))
        .route("/people/{id}/role", post(set_role))
        .route("/people/{id}/export", get(export))
}

#[derive(Deserialize)]
struct Paging {
    cursor: Option<String>,
}

async fn page(visit: Visit, Path(id): Path<IdentityId>, Query(Paging { cursor }): Query<Paging>) -> Result<Markup> {
    let (gateway, path) = (&*visit.gateway, format!("/people/{id}"));
    let person = people::get(gateway, id).await?;
    let persona = person.agent_id.as_ref().and_then(|id| gateway.personas.get(id));
    let known = memories::list(gateway, Some(id), Vec::new(), cursor.as_deref(), PAGE).await?;
    let mut public = Vec::new();
    if let Some(persona) = &persona {
        public = gateway.hub.public_memories(persona.id(), PAGE + 1).await?;
    }
    let summaries = gateway.hub.stored_summaries(Some(person.contacts()), None, SUMMARIES as u32 + 1).await?;
    let mut claims = Vec::new();
    for claimed in person.channels.iter().filter_map(|binding| binding.claims) {
        claims.push(people::get(gateway, claimed).await?);
    }
    let edges = gateway.hub.edges_at(id, graph::EDGES + 1).await?;
    let filter = ThreadFilter { with: Some(person.contacts()), ..ThreadFilter::default() };
    let threads = threads::list(gateway, &gateway.histories.personas(), filter, None, THREADS).await?;
    let about = html! { (super::people::standing(&person)) " Known since " (time(person.created_at)) };
    let content = html! {
        (back("/people", "People"))
        div.stack #who data-live {
            (heading(&person.name, about, html! {}))
            @for claimed in &claims {
                div.notice.wrap {
                    span { "They claim to be " a href={ "/people/" (claimed.id) } { (claimed.name) } "." }
                    (merging::link_actions(&person, claimed))
                }
            }
        }
        div.split {
            div {
                div #relationships data-live {
                    @if !edges.is_empty() { h2 { "Relationships" } div.card.scrolls { (graph::draw(&person, &edges)) } }
                }
                @if let Some(persona) = &persona {
                    h2 { "What it may tell anyone" }
                    div.card.rows #public data-live {
                        (adder(&format!("/personas/{}/memories", persona.id())))
                        @for memory in public.iter().take(PAGE as usize) { (facts::row(gateway, memory, false)) }
                        @if public.len() > PAGE as usize { p.more { (with_code("`protege memory list` shows older ones.")) } }
                    }
                }
                @if person.gets_replies() || !known.items.is_empty() {
                    h2 { "What is remembered" @if !person.gets_replies() { ", and told to admins alone" } }
                    div.card.rows #facts data-live {
                        @if person.gets_replies() { (adder(&format!("{path}/memories"))) }
                        @for memory in &known.items { (facts::row(gateway, memory, false)) }
                        (older(&path, &[], known.next.as_deref()))
                    }
                }
                div #summaries data-live {
                    @if !summaries.is_empty() {
                        h2 { "Summaries" }
                        div.card.rows #summary-rows data-live data-key="rows" {
                            @for summary in summaries.iter().take(SUMMARIES) { (super::summaries::row(summary)) }
                            @if summaries.len() > SUMMARIES { p.more { "Older ones are shown in their threads." } }
                        }
                    }
                }
                @if !threads.items.is_empty() {
                    h2 { "Latest threads" }
                    div.card.rows {
                        @for listed in &threads.items { (inbox::row(gateway, listed, html! {})) }
                        @for binding in person.channels.iter().filter(|_| threads.next.is_some()) {
                            a.more href=(link("/", &[("q", binding.contact.as_str())])) {
                                "All threads with " (binding.contact.label())
                            }
                        }
                    }
                }
            }
            aside {
                h2 { "Channels" }
                div.card.rows {
                    @for binding in &person.channels { (channel(binding)) }
                    @if person.channels.is_empty() { p.row.muted { "No address is known." } }
                }
                @if !person.attributes.is_empty() {
                    h2 { "Attributes" }
                    div.card.rows {
                        @for (name, value) in &person.attributes {
                            p.row { b { (name) } (value.as_str().map_or_else(|| value.to_string(), Into::into)) }
                        }
                    }
                }
                @if person.agent_id.is_none() { (controls(&person, &path)) }
            }
        }
    };
    visit.page(Section::People, &person.name, content).await
}

fn adder(path: &str) -> Markup {
    html! {
        form.row method="post" action=(path) {
            input.grow name="text" required placeholder="Add a fact" aria-label="A new fact" autocomplete="off";
            button { "Remember" }
        }
    }
}

fn channel(Binding { contact, basis, .. }: &Binding) -> Markup {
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
            div.muted.small { (channel_name(contact.channel())) " · " (basis) }
        } }
    }
}

fn controls(person: &Identity, path: &str) -> Markup {
    html! {
        h2 { "Manage" }
        div.card.padded.stack {
            form.field method="post" action={ (path) "/role" } hidden[!person.gets_replies()] {
                label for="role" { "Role" }
                div.line {
                    select.grow #role name="role" { (super::people::roles(&person.role.to_string())) } button { "Set" }
                }
                p.muted.small { "It counts only when the channel proves who is writing." }
            }
            form.field action="/merge" {
                label for="absorb" { @if person.is_thing() { "The same as" } @else { "The same person as" } }
                input type="hidden" name="keep" value=(person.id);
                div.line {
                    input.grow #absorb name="absorb" required placeholder="Address or name"; button { "Find" }
                }
            }
            div.line {
                a.button href={ (path) "/export" } download { "Export" }
                @if !person.is_operator() { a.button.danger href={ (path) "/forget" } { "Forget" } }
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
