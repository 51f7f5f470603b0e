//! Saving a thread or a draft as a test, and running a persona's tests from its editor.

use std::collections::HashMap;

use anyhow::anyhow;
use axum::extract::Path;
use axum::routing::post;
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::parts::*;
use super::place::{Place, find};
use crate::operations::not_found;
use crate::operations::testing::{self, Tested};
use crate::persona::Persona;
use crate::store::Proposal;

pub fn routes() -> Router {
    Router::new()
        .route("/personas/{id}/run-tests", post(run))
        .route("/threads/{persona}/{thread}/save-test", post(save_thread))
        .route("/drafts/{id}/save-test", post(save_draft))
}

pub fn runner(persona: &Persona) -> Markup {
    html! {
        form.stack method="post" action={ "/personas/" (persona.id()) "/run-tests" } {
            div.line { button.primary { "Run the tests" } span.muted.small { "Run them before and after a change. Nothing is sent." } }
            (results(&[], &HashMap::new()))
        }
    }
}

/// Renders test results. A hidden field records which tests passed, so that the next run can show what changed.
fn results(tested: &[Tested], before: &HashMap<String, bool>) -> Markup {
    let passed: HashMap<_, _> = tested.iter().map(|it| (&it.name, it.failures.is_empty())).collect();
    html! {
        div.stack #test-results aria-live="polite" {
            input type="hidden" name="before" value=(serde_json::json!(passed).to_string());
            @for it in tested {
                @let (has_passed, had_passed) = (it.failures.is_empty(), before.get(&it.name).copied());
                details.fold open[!has_passed] {
                    summary {
                        (it.name) " "
                        (match (has_passed, had_passed) {
                            (true, Some(false)) => badge(Tone::Good, "Passes now"),
                            (true, _) => badge(Tone::Good, "Passes"),
                            (false, Some(true)) => badge(Tone::Bad, "Fails now"),
                            (false, _) => badge(Tone::Bad, "Fails"),
                        })
                    }
                    @for failure in &it.failures { (plain(&capitalised(failure))) }
                    @for fault in &it.held_for { p.muted { "A check found " (fault) } }
                    @if let Some(reply) = &it.reply { pre { (reply) } }
                }
            }
        }
    }
}

#[derive(Deserialize)]
struct Before {
    before: String,
}

async fn run(
    Visit { gateway, .. }: Visit,
    Path(id): Path<String>,
    Form(Before { before }): Form<Before>,
) -> Result<Done> {
    let tested = testing::run_all(&gateway, &*gateway.personas.select(&id)?, "", 1).await;
    Ok(if tested.is_empty() {
        Done::say("It has no tests yet.")
    } else {
        Done::show(results(&tested, &serde_json::from_str(&before)?))
    })
}

fn saved(file: &str) -> Done {
    Done::say(format!(
        "Saved as `{file}`.\nNames, addresses and numbers that could be recognised are replaced. Read it before you share it."
    ))
}

async fn save_thread(visit: Visit, place: Place) -> Result<Done> {
    let (gateway, listed) = (&visit.gateway, find(&visit, &place).await?);
    Ok(saved(
        &testing::save_thread(gateway, &*gateway.personas.select(&listed.persona)?, &listed.thread.id, None).await?,
    ))
}

#[derive(Deserialize)]
struct Edited {
    text: String,
}

async fn save_draft(
    Visit { gateway, .. }: Visit,
    Path(id): Path<String>,
    Form(Edited { text }): Form<Edited>,
) -> Result<Done> {
    let draft = gateway.hub.draft(&id).await?.ok_or(not_found("draft"))?;
    let faults = gateway.hub.faults_of(&id).await?;
    let is_unchanged =
        matches!(&draft.proposal, Proposal::Reply(said) if said.text.split_whitespace().eq(text.split_whitespace()));
    if is_unchanged && !faults.is_empty() {
        return Err(anyhow!("the checks have held this text; correct it first, since the test will expect it").into());
    }
    Ok(saved(
        &testing::save_thread(
            &gateway,
            &*gateway.personas.select(&draft.envelope.persona)?,
            &draft.thread,
            Some(&text),
        )
        .await?,
    ))
}
