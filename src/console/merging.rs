//! Conflicts, and seeing a merge before it is made.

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
use crate::identity;
use crate::operations::{not_found, people};
use crate::store::IdentityId;
use crate::store::identities::{Conflict, ConflictKind, FormLink, Identity, Merged};

pub fn routes() -> Router {
    Router::new()
        .route("/conflicts", get(conflicts).post(look_again))
        .route("/conflicts/{id}/dismiss", post(dismiss))
        .route("/merge", get(preview).post(merge))
}

async fn conflicts(visit: Visit) -> Result<Markup> {
    let conflicts = visit.gateway.hub.first_conflicts(false, PAGE).await?;
    let links = visit.gateway.hub.form_links(false).await?;
    let content = html! {
        (back("/people", "People"))
        (heading(
            "Conflicts",
            "People who may be one, and facts that cannot both be true.",
            action("/conflicts", "Look again"),
        ))
        div.stack #conflicts data-live {
            @for link in &links { (form_link(link)) }
            @for each in &conflicts { (conflict(each)) }
            @if conflicts.is_empty() && links.is_empty() {
                div.card { (empty("No conflicts", "The gateway keeps looking, and tells the owner of what it finds.")) }
            }
        }
    };
    visit.page(Section::People, "Conflicts", content).await
}

fn conflict(Conflict { id, kind, identity, other, facts, .. }: &Conflict) -> Markup {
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
            @for fact in facts {
                div.row {
                    div.grow { (plain(&fact.text)) }
                    (confirmed_action(&format!("/memories/{}/forget", fact.id), "Forget it", "Forget this fact?"))
                }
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
    let (kept, other) = (people::get(gateway, keep).await?, identity::select(gateway, &absorb).await?);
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
            p { (counted(memories_moved as u64, "memory moves", "memories move")) " over." }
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

async fn merge(Visit { gateway, .. }: Visit, Form(Pair { keep, absorb }): Form<Pair<IdentityId>>) -> Result<Done> {
    let (kept, other) = (people::get(&gateway, keep).await?, people::get(&gateway, absorb).await?);
    identity::merge(&gateway, &kept, &other, false).await?;
    Ok(Done::say("Merged.").at(format!("/people/{keep}")))
}
