//! A persona's knowledge: its files and sites, what was read of each, and the articles that wait for approval.

use std::sync::Arc;

use anyhow::Context;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Query};
use axum::routing::{get, post};
use axum::{Form, Router};
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::frame::Section;
use super::parts::*;
use crate::gateway::Gateway;
use crate::knowledge::learn::proposals::{self, Proposal};
use crate::knowledge::{Knowledge, MAX_FILE_BYTES, language, sites};
use crate::model::MULTILINGUAL_ENCODER;
use crate::operations::knowledge::{self, Source};
use crate::operations::not_found;
use crate::operations::settings::Settings;
use crate::persona::Persona;

const SOURCES_SHOWN: usize = 200;
const SHOWN_CHARS: usize = 200_000;

pub fn routes() -> Router {
    Router::new()
        .route("/personas/{id}/knowledge", get(page))
        .route("/personas/{id}/knowledge/file", get(file))
        .route("/personas/{id}/knowledge/upload", post(upload).layer(DefaultBodyLimit::max(MAX_FILE_BYTES)))
        .route("/personas/{id}/knowledge/site", post(add_site))
        .route("/personas/{id}/knowledge/sync", post(sync))
        .route("/personas/{id}/knowledge/remove", post(remove))
        .route("/personas/{id}/knowledge/limit", post(limit))
        .route("/personas/{id}/knowledge/approve", post(approve))
        .route("/personas/{id}/knowledge/reject", post(reject))
        .route("/personas/{id}/knowledge/multilingual", post(multilingual))
}

/// The fields of all this page's forms and links.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    name: String,
    folder: String,
    roles: String,
    url: String,
    query: String,
    text: String,
}

pub fn file_path(persona: &str, name: &str) -> String {
    link(&format!("/personas/{persona}/knowledge/file"), &[("name", name)])
}

async fn page(visit: Visit, Path(id): Path<String>, Query(Fields { query, .. }): Query<Fields>) -> Result<Markup> {
    let (gateway, path) = (&*visit.gateway, format!("/personas/{id}/knowledge"));
    let persona = gateway.personas.get(&id).ok_or(not_found("persona"))?;
    let knowledge = Knowledge::glance(gateway, &persona).await;
    let mut sources = knowledge::sources(&knowledge, &persona);
    sources.sort_by_key(|source| (source.state == "read" && source.failed_pages.is_empty(), source.url.is_none()));
    let (passages, embedded) = sources.iter().fold((0, 0), |sum, it| (sum.0 + it.passages, sum.1 + it.embedded));
    let is_whole = knowledge.whole(gateway.config.prompt.knowledge).is_some();
    let found = match given(&query) {
        Some(query) => Some(knowledge::search(gateway, knowledge, query).await?),
        None => None,
    };
    let proposed = proposals::all(gateway, &persona);
    let foreign = language::other_than_english(gateway, &persona).await;
    let is_chosen =
        gateway.workspace.config().is_ok_and(|saved| saved.memory.embeddings != gateway.config.memory.embeddings);
    let content = html! {
        (back(&format!("/personas/{id}"), persona.profile.name()))
        (heading("Knowledge", "Anyone who writes may be told what is here, unless its folder is limited.", html! {}))
        div.stack #advice data-live {
            @if is_chosen {
                p.notice { (with_code("The new embedding model applies after `protege gateway restart`.")) }
            } @else if let Some(finding) = foreign {
                div.notice.line.wrap {
                    span.grow { (finding) ", and the embedding model knows only English." }
                    (confirmed_action(&format!("{path}/multilingual"), "Use the multilingual model",
                        "It is a download of 470 MB, needs as much more memory, and serves all personas. Use it?"))
                }
            }
        }
        div.card.padded.stack {
            label.dropzone data-upload={ (path) "/upload" } data-max-bytes=(MAX_FILE_BYTES) {
                b { "Drop files here, or choose them" }
                span.muted { "PDF, Word, Excel, PowerPoint, OpenDocument, HTML, CSV, text or ZIP" }
                input type="file" multiple;
                span #uploading role="status" {}
            }
            form.line.wrap method="post" action={ (path) "/site" } data-in-folder {
                input.grow name="url" type="url" required placeholder="https://example.org/help/" aria-label="A site's address";
                button { "Add the site" }
            }
            form.line.wrap method="post" action={ (path) "/limit" } {
                input.grow #folder name="folder" required placeholder="A folder for what you add, if any" aria-label="Folder" autocomplete="off";
                input #roles name="roles" required placeholder="Roles, such as customer" aria-label="Roles that may be told" autocomplete="off";
                button { "Limit the folder" }
            }
        }
        div.stack #proposals data-live {
            @if !proposed.is_empty() {
                h2 { "Proposed from past mail" }
                p.muted { "Nothing here is public. Check each for facts and for anything about one customer." }
            }
            @for proposal in &proposed { (proposal_card(&path, proposal)) }
        }
        h2 { "Search" }
        form.line.wrap method="get" action=(path) {
            input.grow type="search" name="query" value=(query) placeholder="A customer's question" aria-label="A question";
            button { "Search" }
        }
        @if let Some(found) = found {
            div.card.padded.stack {
                @for it in &found { div { a href=(file_path(&id, &it.file)) { (it.file) } pre { (it.text) } } }
                @if found.is_empty() { p.muted { "Nothing matches." } }
            }
        }
        h2 { "Sources" }
        div.card.rows #sources data-live {
            p.row.muted {
                @if is_whole { "All of it fits in each prompt." } @else {
                    "Each prompt gets the passages that match. " (embedded) " of " (passages) " can be found by their meaning, and all by their words."
                }
            }
            @if let Some((blueprint, note)) = persona.blueprint().zip(knowledge::inheritance(&persona)) {
                a.row href={ "/personas/" (blueprint.id()) "/knowledge" } { (note) }
            }
            @for source in sources.iter().take(SOURCES_SHOWN) { (source_row(&id, source)) }
            (and_more(sources.len().saturating_sub(SOURCES_SHOWN), "Search finds them, and `protege knowledge list` has all."))
        }
    };
    visit.page(Section::Personas, "Knowledge", content).await
}

fn proposal_card(path: &str, Proposal { id, title, text }: &Proposal) -> Markup {
    html! {
        form.card.padded.stack method="post" action={ (path) "/approve" } data-key=(id) {
            input type="hidden" name="name" value=(id);
            textarea id={ "proposal-" (id) } name="text" rows="7" aria-label=(title) { (editable(text)) }
            div.line { button.primary { "Make it public" } button formaction={ (path) "/reject" } { "Reject" } }
        }
    }
}

fn source_row(persona: &str, source: &Source) -> Markup {
    let Source { name, url, files, failed_pages, readers, synced_at, .. } = source;
    let path = |action: &str| link(&format!("/personas/{persona}/knowledge/{action}"), &[("name", name)]);
    html! {
        div.row.source {
            div.grow {
                @if url.is_none() && !files.is_empty() {
                    a href=(file_path(persona, name)) { (name) }
                } @else {
                    b { (url.as_ref().unwrap_or(name)) }
                }
                p.muted.small {
                    (with_code(&capitalised(&source.outcome()))) "."
                    @if let Some(at) = synced_at { " Synced " (time(*at)) "." }
                }
                @if url.is_some() && files.len() + failed_pages.len() > 0 {
                    details.fold {
                        summary { "Pages" }
                        @for page in failed_pages { p.small { (badge(Tone::Bad, "Failed")) " " (page) } }
                        @for file in files { p.small { a href=(file_path(persona, file)) { (file) } } }
                    }
                }
            }
            @if readers != "anyone" { (badge(Tone::Plain, format!("Only for {readers}"))) }
            @match source.state {
                "failed" => (badge(Tone::Bad, "Failed")),
                "reading" => (badge(Tone::Warn, "Reading")),
                "partial" => (badge(Tone::Warn, "In part")),
                _ => {},
            }
            @if url.is_some() && source.state != "reading" { (action(&path("sync"), "Sync now")) }
            (confirmed_action(&path("remove"), "Remove", &format!("Delete {name} from its knowledge?")))
        }
    }
}

async fn file(visit: Visit, Path(id): Path<String>, Query(Fields { name, .. }): Query<Fields>) -> Result<Markup> {
    let persona = visit.gateway.personas.get(&id).ok_or(not_found("persona"))?;
    let article = Knowledge::glance(&visit.gateway, &persona).await.article(&name).ok_or(not_found("readable file"))?;
    let shown: String = article.text.chars().take(SHOWN_CHARS).collect();
    let about = html! { "As the persona reads it" @if let Some(url) = &article.url { ", from " (url.as_str()) } };
    let content = html! {
        (back(&format!("/personas/{id}/knowledge"), "Knowledge"))
        (heading(&name, about, html! {}))
        div.card.padded.stack {
            (markdown(&shown))
            @if shown.len() < article.text.len() { p.muted { (with_code("`protege knowledge show` prints the rest.")) } }
        }
    };
    visit.page(Section::Personas, &name, content).await
}

/// Applies any roles that were typed beside the folder. Call this before adding content, so that it is never public.
fn limited(gateway: &Gateway, id: &str, Fields { folder, roles, .. }: &Fields) -> anyhow::Result<Arc<Persona>> {
    let persona = gateway.personas.select(id)?;
    let Some(roles) = given(roles) else { return Ok(persona) };
    let folder = given(folder).context("roles limit a folder, so name the folder too")?;
    Ok(knowledge::limit(gateway, &persona, folder, roles)?.1)
}

async fn upload(
    Visit { gateway, .. }: Visit,
    Path(id): Path<String>,
    Query(fields): Query<Fields>,
    bytes: Bytes,
) -> Result<Done> {
    let (persona, folder) = (limited(&gateway, &id, &fields)?, given(&fields.folder));
    let name = folder.map_or(fields.name.clone(), |folder| format!("{}/{}", folder.trim_end_matches('/'), fields.name));
    let (name, replaced) = knowledge::add_file(&gateway, &persona, &name, bytes.into()).await?;
    Ok(Done::say(format!("{} {name}.", if replaced { "Replaced" } else { "Added" })))
}

async fn add_site(Visit { gateway, .. }: Visit, Path(id): Path<String>, Form(fields): Form<Fields>) -> Result<Done> {
    let persona = limited(&gateway, &id, &fields)?;
    let site = knowledge::site_at(&persona, &fields.url, given(&fields.folder))?;
    site.make_due(&gateway, &persona)?;
    Ok(Done::say(format!("Reading {}", site.url)))
}

async fn sync(Visit { gateway, .. }: Visit, Path(id): Path<String>, Query(fields): Query<Fields>) -> Result<Done> {
    let persona = gateway.personas.select(&id)?;
    let site = sites::all(&persona).into_iter().find(|site| site.folder == fields.name).ok_or(not_found("site"))?;
    site.make_due(&gateway, &persona)?;
    Ok(Done::say(format!("Reading {}", site.url)))
}

async fn remove(Visit { gateway, .. }: Visit, Path(id): Path<String>, Query(fields): Query<Fields>) -> Result<Done> {
    let name = knowledge::remove(&gateway, &*gateway.personas.select(&id)?, &fields.name).await?;
    Ok(Done::say(format!("Removed {name}.")))
}

async fn limit(Visit { gateway, .. }: Visit, Path(id): Path<String>, Form(fields): Form<Fields>) -> Result<Done> {
    let (name, persona) = knowledge::limit(&gateway, &*gateway.personas.select(&id)?, &fields.folder, &fields.roles)?;
    let readers = knowledge::readers(&Knowledge::at_hand(&gateway, &persona), &name);
    Ok(Done::say(format!("What {name} says may be told to: {readers}.")))
}

async fn approve(Visit { gateway, .. }: Visit, Path(id): Path<String>, Form(fields): Form<Fields>) -> Result<Done> {
    let file = proposals::approve(&gateway, &*gateway.personas.select(&id)?, &fields.name, Some(&fields.text))?;
    Ok(Done::say(format!("It is now {file}.")))
}

async fn reject(Visit { gateway, .. }: Visit, Path(id): Path<String>, Form(fields): Form<Fields>) -> Result<Done> {
    proposals::reject(&gateway, &*gateway.personas.select(&id)?, &fields.name)?;
    Ok(Done::say("Rejected."))
}

async fn multilingual(Visit { gateway, .. }: Visit) -> Result<Done> {
    let mut settings = Settings::read(&gateway.workspace)?;
    settings.set(language::SETTING, MULTILINGUAL_ENCODER)?;
    settings.save(&gateway.workspace)?;
    Ok(Done::say("Saved. It applies after `protege gateway restart`."))
}
