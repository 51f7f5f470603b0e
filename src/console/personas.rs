//! The list of personas, and making one.

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use crate::persona::templates;

pub fn routes() -> Router {
    Router::new()
        .route("/personas", get(page).post(create))
        .route("/personas/{id}/deploy", post(deploy))
        .route("/personas/{id}/delete", post(delete))
}

async fn page(visit: Visit) -> Result<Markup> {
    let registry = &visit.gateway.personas;
    let content = html! {
        (heading("Personas", "Who answers, and how.", html! { a.button href="/errands" { "Errands" } }))
        div.stack #problems data-live { @for problem in registry.problems() { p.notice { (explanation(&problem.to_string())) } } }
        div.card.rows #personas data-live {
            @for persona in registry.all() {
                a.row href={ "/personas/" (persona.id()) } {
                    (avatar(persona.profile.name()))
                    div.grow {
                        div.cut { b dir="auto" { (persona.profile.name()) } }
                        div.muted.small.cut {
                            (persona.sender().as_str())
                            @for channel in persona.profile.channels.keys() { " · " (channel) }
                        }
                    }
                    @if let Some(blueprint) = persona.blueprint() {
                        (badge(Tone::Plain, format!("From {}", blueprint.profile.name())))
                    }
                }
            }
        }
        h2 { "A new persona" }
        form.card.padded.line.wrap method="post" action="/personas" {
            (name_and_alias())
            select name="template" aria-label="Template" {
                (options(
                    "",
                    templates::ALL.map(|template| (template.name, format!("{} template", capitalised(template.name)))),
                ))
            }
            button.primary { "Create" }
        }
    };
    visit.page(Section::Personas, "Personas", content).await
}

pub fn name_and_alias() -> Markup {
    html! {
        input.grow name="name" required placeholder="Name" aria-label="Name" autocomplete="off";
        input.grow name="alias" placeholder="Alias, such as sales" aria-label="Alias" autocomplete="off";
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct New {
    name: String,
    alias: String,
    template: String,
}

impl New {
    fn aliases(&self) -> Vec<String> {
        given(&self.alias).map(Into::into).into_iter().collect()
    }
}

async fn create(Visit { gateway, .. }: Visit, Form(new): Form<New>) -> Result<Done> {
    let template = templates::named(&new.template).map_err(anyhow::Error::msg)?;
    let persona = gateway.personas.create(&new.name, &new.aliases(), template)?;
    Ok(Done::say(format!("It answers at {}.", persona.address())).at(format!("/personas/{}", persona.id())))
}

async fn deploy(Visit { gateway, .. }: Visit, Path(id): Path<String>, Form(new): Form<New>) -> Result<Done> {
    let persona = gateway.personas.deploy(&*gateway.personas.select(&id)?, &new.name, &new.aliases())?;
    Ok(Done::say(format!("It answers at {}.", persona.address())).at(format!("/personas/{}", persona.id())))
}

async fn delete(Visit { gateway, .. }: Visit, Path(id): Path<String>) -> Result<Done> {
    let persona = gateway.personas.select(&id)?;
    gateway.personas.delete(&persona)?;
    gateway.hub.drop_versions(persona.id()).await?;
    Ok(Done::say(format!("Deleted {}. Its threads and memories stay.", persona.profile.name())).at("/personas"))
}
