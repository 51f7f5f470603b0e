//! Identity conflicts, and merging two identities after a preview.

use axum::extract::{Path, Query};
use axum::routing::{get, post};
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use super::people::{standing, who};
use crate::gateway::Gateway;
use crate::identity;
use crate::operations::{Page, not_found, people};
use crate::store::IdentityId;
use crate::store::identities::{Conflict, ConflictKind, FormLink, Identity, Merged};
use crate::store::memory::Memory;

pub fn routes() -> Router {
    Router::new()
        .route("/conflicts", get(conflicts).post(look_again))
        .route("/conflicts/{id}/dismiss", post(dismiss))
        .route("/links/{claimant}/{claimed}/reject", post(reject))
        .route("/merge", get(preview).post(merge))
}

async fn conflicts(visit: Visit) -> Result<Markup> {
    let conflicts = visit.gateway.hub.first_conflicts(false, PAGE).await?;
    let (hub, links) = (&visit.gateway.hub, visit.gateway.hub.form_links(false).await?);
    let (claims, total) = tokio::try_join!(hub.provisional_links(PAGE), hub.undecided_identities())?;
    let facts = hub.memories_by_id(conflicts.iter().flat_map(|it| &it.facts).map(|fact| fact.id).collect()).await?;
    let content = html! {
        (back("/people", "People"))
        (heading(
            "Conflicts",
            "People who may be one, and facts that cannot both be true.",
            action("/conflicts", "Look again"),
        ))
        div.stack #conflicts data-live {
            @for link in &links { (form_link(link)) }
            @for (claimant, claimed) in &claims { (claim(claimant, claimed)) }
            @for each in &conflicts { (conflict(&visit.gateway, each, &facts)) }
            (and_more((total as usize).saturating_sub(links.len() + claims.len() + conflicts.len()), "follow as you settle these."))
            @if total == 0 {
                div.card { (empty("No conflicts", "The gateway keeps looking, and tells the owner of what it finds.")) }
            }
        }
    };
    visit.page(Section::People, "Conflicts", content).await
}

/// Renders the buttons for a provisional link. Confirming merges the two identities, so it leads to the merge preview.
pub fn link_actions(claimant: &Identity, claimed: &Identity) -> Markup {
    html! {
        div.line {
            a.button.primary href={ "/merge?keep=" (claimed.id) "&absorb=" (claimant.id) } { "Confirm" }
            (action(&format!("/links/{}/{}/reject", claimant.id, claimed.id), "Reject"))
        }
    }
}

fn claim(claimant: &Identity, claimed: &Identity) -> Markup {
    html! {
        section.card.rows {
            div.row.wrap { h3.grow { "The first claims to be the second" } (link_actions(claimant, claimed)) }
            @for person in [claimant, claimed] { a.row href={ "/people/" (person.id) } { (who(person)) (standing(person)) } }
        }
    }
}

async fn reject(
    Visit { gateway, .. }: Visit,
    Path((claimant, claimed)): Path<(IdentityId, IdentityId)>,
) -> Result<Done> {
    let bindings = people::get(&gateway, claimant).await?.channels;
    bindings.iter().find(|binding| binding.claims == Some(claimed)).ok_or(not_found("link any more"))?;
    gateway.hub.reject_link(claimant, claimed).await?;
    Ok(Done::say("Rejected. They stay two people."))
}

/// Renders one conflict. `memories` holds the facts of all conflicts on the page.
fn conflict(
    gateway: &Gateway,
    Conflict { id, kind, identity, other, facts, .. }: &Conflict,
    memories: &[Memory],
) -> Markup {
    let what = match kind {
        ConflictKind::StaleLink => "One claims to be the other",
        ConflictKind::AddressVariant => "Variants of one address",
        ConflictKind::SameName => "The same name",
        ConflictKind::SimilarName => "Similar names",
        ConflictKind::ContradictingFacts => "Facts that disagree",
    };
    html! {
        section.card.rows {
            div.row.wrap {
                h3.grow { (what) }
                div.line {
                    @if let Some(other) = other {
                        a.button.primary href={ "/merge?keep=" (identity.id) "&absorb=" (other.id) } {
                            "Preview the merge"
                        }
                    }
                    (action(
                        &format!("/conflicts/{id}/dismiss"),
                        if other.is_some() { "Not the same" } else { "Both are true" },
                    ))
                }
            }
            @for person in [Some(identity), other.as_ref()].into_iter().flatten() {
                a.row href={ "/people/" (person.id) } { (who(person)) (standing(person)) }
            }
            @for memory in memories.iter().filter(|memory| facts.iter().any(|fact| fact.id == memory.id)) {
                (super::facts::row(gateway, memory, false))
            }
        }
    }
}

fn form_link(link: &FormLink) -> Markup {
    html! {
        section.card.rows {
            div.row.wrap {
                h3.grow { "Linked through a form" }
                (action(&format!("/conflicts/{}/dismiss", link.id), "The link is right"))
            }
            p.row { span {
                (identity::describe_form_link(link)) ". To end it, run " code { "protege identity unlink " (link.form.label()) } "."
            } }
            a.row href={ "/people/" (link.identity.id) } { (who(&link.identity)) (standing(&link.identity)) }
        }
    }
}

async fn look_again(Visit { gateway, .. }: Visit) -> Result<Done> {
    identity::find_conflicts(&gateway).await?;
    Ok(Done::say("The list is up to date."))
}

async fn dismiss(Visit { gateway, .. }: Visit, Path(id): Path<i64>) -> Result<Done> {
    let is_about_a_form = gateway.hub.form_links(true).await?.iter().any(|link| link.id == id);
    if gateway.hub.dismiss_conflict(id).await?.is_none() && !is_about_a_form {
        return Err(not_found("conflict").into());
    }
    Ok(Done::say("It will not come up again."))
}

#[derive(Deserialize)]
struct Pair<T> {
    keep: IdentityId,
    absorb: T,
}

async fn preview(visit: Visit, Query(Pair { keep, absorb }): Query<Pair<String>>) -> Result<Markup> {
    let gateway = &*visit.gateway;
    let kept = people::get(gateway, keep).await?;
    let Some(other) = identity::select(gateway, &absorb).await.ok().filter(|other| other.id != keep) else {
        return picker(&visit, &kept, &absorb).await;
    };
    let Merged { identity: result, absorbed, memories_moved, .. } =
        identity::merge(gateway, &kept, &other, true).await?;
    let side = |title: &str, person: &Identity| {
        html! {
            section {
                h2 { (title) } div.card { a.row href={ "/people/" (person.id) } { (who(person)) (standing(person)) } }
            }
        }
    };
    let content = html! {
        (back("/conflicts", "Conflicts"))
        (heading("Merge two people", "Nothing has changed yet.", html! {
            a.button href={ "/merge?keep=" (absorbed.id) "&absorb=" (keep) } { "Swap them" }
        }))
        div.columns { (side("Stays", &kept)) (side("Is absorbed", &absorbed)) }
        h2 { "Afterwards" }
        form.card.padded.stack method="post" action="/merge" {
            div.line { (avatar(&result.name)) b dir="auto" { (result.name) } (standing(&result)) }
            ul {
                @for binding in &result.channels { li { (binding.contact.label()) } }
            }
            p { (counted(memories_moved, "memory moves", "memories move")) " over." }
            p.notice {
                "Each of these addresses gets this role, and may be told what the others have said. Anyone can type a \
                 name, so make sure first. A merge cannot be undone."
            }
            input type="hidden" name="keep" value=(keep);
            input type="hidden" name="absorb" value=(absorbed.id);
            div { button.primary { "Merge" } }
        }
    };
    visit.page(Section::People, "Merge two people", content).await
}

/// Renders a list to choose from, for a query that matches no identity or several.
async fn picker(visit: &Visit, kept: &Identity, query: &str) -> Result<Markup> {
    let Page { mut items, next } = people::list(&visit.gateway, Some(query.into()), None, None, PAGE).await?;
    items.retain(|other| other.id != kept.id && other.agent_id.is_none() && other.is_thing() == kept.is_thing());
    let title = format!("Who is {}?", kept.name);
    let content = html! {
        (back(&format!("/people/{}", kept.id), &kept.name))
        (heading(&title, "Choose one to see the merge before it is made.", html! {}))
        form.filters role="search" action="/merge" {
            input type="hidden" name="keep" value=(kept.id);
            input type="search" name="absorb" value=(query) placeholder="Search a name or an address" aria-label="Search";
        }
        div.card.rows {
            @for other in &items {
                a.row href={ "/merge?keep=" (kept.id) "&absorb=" (other.id) } { (who(other)) (standing(other)) }
            }
            @if items.is_empty() { (empty("Nobody else matches", "Try a part of the name or of the address.")) }
            @if next.is_some() { p.more { "There are more. Type more of the name." } }
        }
    };
    visit.page(Section::People, &title, content).await
}

async fn merge(Visit { gateway, .. }: Visit, Form(Pair { keep, absorb }): Form<Pair<IdentityId>>) -> Result<Done> {
    let (kept, other) = (people::get(&gateway, keep).await?, people::get(&gateway, absorb).await?);
    identity::merge(&gateway, &kept, &other, false).await?;
    Ok(Done::say("Merged.").at(format!("/people/{keep}")))
}
