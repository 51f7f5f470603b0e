//! The team's members, and the audit log.

use axum::extract::Query;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::originals::download;
use super::parts::*;
use crate::operations::members::{self, NewMember};
use crate::store::TeamRole;
use crate::team;

const ROLES: [(&str, &str); 3] = [("agent", "Agent"), ("viewer", "Viewer"), ("admin", "Admin")];

pub fn routes() -> Router {
    Router::new()
        .route("/team", get(page))
        .route("/team/add", post(add))
        .route("/team/remove", post(remove))
        .route("/team/audit/export", get(export))
}

async fn page(visit: Visit) -> Result<Markup> {
    let gateway = &*visit.gateway;
    let (all, log) = (team::all(gateway).await?, gateway.hub.audit(None, None, PAGE).await?);
    let content = html! {
        (heading("Team", "Agents work their personas' threads, viewers read them, and admins can change anything.", html! {}))
        div.card.rows #members data-live {
            @for (n, member) in all.iter().enumerate() {
                div.row.wrap {
                    (avatar(&member.name))
                    div.grow { b { (member.name) } div.muted.small { (member.address) " · " (members::described(gateway, member)) } }
                    @if n > 0 {
                        (confirmed_action(&link("/team/remove", &[("email", &member.address)]), "Remove", &format!("Remove {} from the team?", member.name)))
                    }
                }
            }
        }
        h2 { "Add or change a member" }
        form.card.padded.line.wrap method="post" action="/team/add" {
            input.grow name="name" required placeholder="Name" aria-label="Name" autocomplete="off";
            input.grow name="email" type="email" required placeholder="Mail address" aria-label="Mail address" autocomplete="off";
            select name="role" aria-label="Role" { (options("", ROLES)) }
            select name="persona" aria-label="Persona" {
                option value="" { "All personas" }
                (options("", gateway.personas.all().iter().map(|persona| (persona.id(), persona.profile.name()))))
            }
            button.primary { "Add" }
        }
        div.line { h2.grow { "Audit log" } a.button href="/team/audit/export" download { "Export all" } }
        div.card.rows #audit data-live {
            @for entry in &log {
                div.row.wrap {
                    span.grow {
                        b { (entry.actor) } " " (with_code(&entry.action))
                        }
                    @if let Some(thread) = &entry.thread { a href={ "/find/" (thread) } { "Thread" } }
                    span.muted.when { (time(entry.at)) }
                }
            }
            @if log.is_empty() { p.row.muted { "Nobody has done anything yet." } }
        }
    };
    visit.page(Section::Team, "Team", content).await
}

#[derive(Deserialize)]
struct Added {
    name: String,
    email: String,
    role: TeamRole,
    persona: String,
}

async fn add(
    Visit { gateway, member, .. }: Visit,
    Form(Added { name, email, role, persona }): Form<Added>,
) -> Result<Done> {
    let personas = given(&persona).map(String::from).into_iter().collect();
    let added = members::add(&gateway, &member, NewMember { name, email, role, personas }).await?;
    let role = members::described(&gateway, &added);
    Ok(Done::say(format!("{} is {role}, and can ask for a link on this console's first page.", added.name)).at("/team"))
}

#[derive(Deserialize)]
struct Removed {
    email: String,
}

async fn remove(Visit { gateway, member, .. }: Visit, Query(Removed { email }): Query<Removed>) -> Result<Done> {
    Ok(Done::say(format!("{} is removed, and logged out.", members::remove(&gateway, &member, &email).await?.name)))
}

async fn export(Visit { gateway, .. }: Visit) -> Result<Response> {
    Ok(download("audit.json", serde_json::to_vec_pretty(&gateway.hub.audit(None, None, u32::MAX).await?)?))
}
