//! Everyone whom the personas know.

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use clap::ValueEnum;
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::Result;
use super::frame::Section;
use super::parts::*;
use crate::operations::people;
use crate::store::Role;
use crate::store::identities::{Identity, IdentityType};

pub fn routes() -> Router {
    Router::new().route("/people", get(page))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    q: String,
    role: String,
    cursor: Option<String>,
}

async fn page(visit: Visit, Query(Filter { q, role, cursor }): Query<Filter>) -> Result<Markup> {
    let (gateway, wanted) = (&*visit.gateway, Role::from_str(&role, true).ok());
    let found = people::list(gateway, Some(q.clone()), wanted, cursor.as_deref(), PAGE).await?;
    let conflicts = gateway.hub.undecided_identities().await?;
    let content = html! {
        (heading("People", "Everyone who has written, and what they have spoken of.", html! {
            a.button href="/conflicts" { "Conflicts" @if conflicts > 0 { b.count { (conflicts) } } }
        }))
        form.filters role="search" action="/people" {
            input type="search" name="q" value=(q) placeholder="Search a name or an address" aria-label="Search";
            select name="role" aria-label="Role" { option value="" { "All roles" } (roles(&role)) }
        }
        div.card.rows #people data-live {
            @for identity in &found.items {
                a.row href={ "/people/" (identity.id) } { (who(identity)) (standing(identity)) }
            }
            @if found.items.is_empty() {
                (empty(
                    "Nobody matches",
                    "People appear here when they first write. `protege identity add` makes someone known before that.",
                ))
            }
            (older("/people", &[("q", &q), ("role", &role)], found.next.as_deref()))
        }
    };
    visit.page(Section::People, "People", content).await
}

pub fn roles(chosen: &str) -> Markup {
    options(chosen, Role::value_variants().iter().map(|role| (role.to_string(), capitalised(&role.to_string()))))
}

/// Renders a badge with a person's role, or with the identity's type if it is not a person.
pub fn standing(identity: &Identity) -> Markup {
    match (identity.kind, identity.role) {
        _ if identity.agent_id.is_some() => badge(Tone::Plain, "Persona"),
        (IdentityType::Org, _) => badge(Tone::Plain, "Organisation"),
        (kind @ (IdentityType::Place | IdentityType::Project), _) => badge(Tone::Plain, capitalised(&kind.to_string())),
        (_, Role::Blocked) => badge(Tone::Bad, "Blocked"),
        (_, role) => badge(if role.is_stranger() { Tone::Plain } else { Tone::Good }, capitalised(&role.to_string())),
    }
}

pub fn who(identity: &Identity) -> Markup {
    let mut addresses: Vec<_> = identity.channels.iter().map(|binding| binding.contact.label()).collect();
    // Put long addresses last, or a persona's key address would push its aliases out of view.
    addresses.sort_by_key(|address| address.len() > 50);
    html! {
        (avatar(&identity.name))
        div.grow { div.cut { b dir="auto" { (identity.name) } } div.muted.small.cut { (addresses.join(", ")) } }
    }
}
