//! The persona editor: one page for all of a persona's files and settings.

use std::path::Path as FilePath;

use axum::extract::{Path, Query};
use axum::routing::{get, post};
use axum::{Form, Router};
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;

use super::access::Visit;
use super::answers::{Done, Result};
use super::fields::{self, Control};
use super::frame::Section;
use super::parts::*;
use super::{personas, rules, testing, try_it};
use crate::gateway::Gateway;
use crate::harness::tools::overview;
use crate::harness::{self, Overrun};
use crate::knowledge::sites;
use crate::operations::editing::{self, Reader};
use crate::operations::not_found;
use crate::persona::{
    KNOWLEDGE_FOLDER, PERSONALITY_FILE, PROCEDURES_FOLDER, Persona, RESPONSIBILITIES_FOLDER, TESTS_FOLDER, files_under,
};
use crate::scheduler::Folder;

/// Each trait's name, with the labels for the low and high ends of its slider.
const TRAITS: [(&str, &str, &str); 5] = [
    ("openness", "Practical", "Inventive"),
    ("conscientiousness", "Easy-going", "Meticulous"),
    ("extraversion", "Reserved", "Outgoing"),
    ("agreeableness", "Sceptical", "Obliging"),
    ("neuroticism", "Calm", "Wary"),
];
const SLIDERS: [(&str, &str, &str); 7] = [
    ("formality", "Casual", "Formal"),
    ("verbosity", "Brief", "Thorough"),
    ("warmth", "Plain", "Warm"),
    ("directness", "Gentle", "Blunt"),
    ("humor", "Serious", "Playful"),
    ("technicality", "No jargon", "Expert"),
    ("emoji", "None", "Many"),
];
const APPROVAL: &[(&str, &str)] = &[
    ("", "Only what the embedded model sends outside"),
    ("none", "None"),
    ("strangers", "Replies to strangers"),
    ("all", "Replies to everyone"),
];
const MAX_TABS: usize = 40;
const COMMON_GRANTS: [&str; 6] = ["nobody", "admin", "family, friend", "customer", "proven", "anyone"];

pub fn routes() -> Router {
    Router::new()
        .route("/personas/{id}", get(page))
        .route("/personas/{id}/files", post(add_file))
        .route("/personas/{id}/files/remove", post(remove_file))
}

struct Editor<'a> {
    gateway: &'a Gateway,
    persona: &'a Persona,
    reader: Reader<'a>,
    path: String,
    overruns: Vec<Overrun>,
}

#[derive(Deserialize)]
struct Opened {
    /// The knowledge file to open. Only one is open at a time, because knowledge files can be large.
    file: Option<String>,
}

async fn page(visit: Visit, Path(id): Path<String>, Query(Opened { file }): Query<Opened>) -> Result<Markup> {
    let gateway = &*visit.gateway;
    let persona = &*gateway.personas.get(&id).ok_or(not_found("persona"))?;
    let (reader, overruns) = (Reader::new(gateway, persona), harness::overruns(gateway, persona));
    let editor = Editor { gateway, persona, reader, path: format!("/personas/{id}"), overruns };
    let mut sections = vec![
        ("Personality", editor.personality()),
        ("Manner", editor.manner()),
        ("Channels", editor.channels()),
        ("Knowledge", editor.knowledge(file)),
        ("Procedures", editor.procedures()),
        ("Rules", rules::section(&editor.reader)),
        ("Tools", editor.grants()),
        ("Responsibilities", editor.responsibilities()),
        ("Tests", editor.tests()),
    ];
    sections.extend(persona.profile.blueprint.is_none().then(|| ("Deployments", editor.deployments())));
    let about = html! {
        (persona.sender().as_str())
        @if let Some(blueprint) = persona.blueprint() {
            " · a deployment of " a href={ "/personas/" (blueprint.id()) } { (blueprint.profile.name()) }
        }
        " · changes are saved to its files, and apply at once"
    };
    let question = format!(
        "Delete {} with its key and files? Mail to {} is then refused. Its threads and memories stay.",
        persona.profile.name(),
        persona.sender()
    );
    let content = html! {
        (back("/personas", "Personas"))
        div.stack #persona data-live {
            (heading(persona.profile.name(), about, confirmed_action(&format!("{}/delete", editor.path), "Delete", &question)))
            @if let Some(fault) = editor.reader.profile_fault() {
                p.notice data-broken {
                    (explanation(&format!("{fault:#}"))) ". Its last good version serves. Correct the file to edit its settings here."
                }
            }
            @for overrun in editor.overruns.iter().filter(|overrun| ["extraFiles", "active.md"].contains(&&*overrun.piece)) {
                p.notice { (with_code(&overrun.to_string())) "." }
            }
        }
        nav.tabs.pinned aria-label="Parts of the persona" {
            a.narrow-only href="#try" { "Try it" }
            @for (title, _) in &sections { a href={ "#" (title.to_lowercase()) } { (title) } }
        }
        div.split.editor {
            div {
                @for (title, content) in sections {
                    section id=(title.to_lowercase()) { h2 { (title) } div.card.padded.stack { (content) } }
                }
            }
            (try_it::pane(persona))
        }
        (fields::conflict_template())
    };
    visit.page(Section::Personas, persona.profile.name(), content).await
}

impl Editor<'_> {
    fn field(&self, piece: &str, label: &str, control: Control) -> Markup {
        fields::field(&self.reader, piece, html! { (label) }, control)
    }

    /// Renders the field for a text that goes into every prompt, with a warning if the text exceeds its token budget.
    fn budgeted_field(&self, piece: &str, label: &str, rows: u8) -> Markup {
        let overrun = self.overruns.iter().find(|overrun| overrun.piece == piece);
        html! {
            div.budgeted {
                (self.field(piece, label, Control::Prose { rows }))
                div id={ "overrun-" (piece) } data-live {
                    @if let Some(overrun) = overrun { p.notice { (with_code(&overrun.to_string())) "." } }
                }
            }
        }
    }

    fn piece_of(&self, file: &FilePath) -> String {
        file.strip_prefix(&self.persona.folder).unwrap_or(file).display().to_string()
    }

    fn personality(&self) -> Markup {
        html! {
            div.columns {
                (self.field("displayName", "Name", Control::Line { placeholder: "" }))
                (self.field(
                    "aliases",
                    &format!("Aliases at {}", self.gateway.config.mail_domain),
                    Control::Line { placeholder: "support, help" },
                ))
            }
            (self.budgeted_field(PERSONALITY_FILE, "Who it is and how it works", 10))
            (self.field("approval", "Wait for your approval", Control::Choice(APPROVAL)))
        }
    }

    fn manner(&self) -> Markup {
        let group = |title: &str, key: &str, sliders: &[(&str, &'static str, &'static str)]| {
            html! {
                div.stack {
                    h3 { (title) }
                    @for (name, low, high) in sliders {
                        (self.field(&format!("{key}.{name}"), &capitalised(name), Control::Slider(low, high)))
                    }
                }
            }
        };
        html! { div.columns.apart { (group("Style", "style", &SLIDERS)) (group("Traits", "traits", &TRAITS)) } }
    }

    fn channels(&self) -> Markup {
        html! {
            p.muted { "Further instructions for messages that come in on one channel." }
            @for (channel, name) in super::parts::channels().into_iter().take(4) {
                (self.budgeted_field(&format!("channelPersonas.{channel}"), name, 2))
            }
        }
    }

    fn knowledge(&self, opened: Option<String>) -> Markup {
        // Only plain text files get tabs, up to `MAX_TABS`. Documents, site copies and the rest are on the knowledge
        // page.
        let copies: Vec<_> =
            sites::all(self.persona).iter().map(|site| format!("{KNOWLEDGE_FOLDER}/{}/", site.folder)).collect();
        let is_typed = |piece: &String| {
            let is_text =
                mime_guess::from_path(piece).first().is_none_or(|it| it.type_() == "text" && it.subtype() != "html");
            is_text && !copies.iter().any(|folder| piece.starts_with(folder))
        };
        let files = self.persona.knowledge_files();
        let typed = files.iter().map(|file| self.piece_of(file)).filter(is_typed).enumerate();
        let pieces: Vec<_> = typed
            .filter(|(n, piece)| *n < MAX_TABS || Some(piece) == opened.as_ref())
            .map(|(_, piece)| piece)
            .collect();
        let opened = pieces.iter().find(|piece| Some(*piece) == opened.as_ref()).or(pieces.first());
        html! {
            p.muted {
                "Anyone who writes may be told what these files say, unless their folder is limited."
                @if self.persona.blueprint().is_some() {
                    " It has its blueprint's too, unless one here has the same name."
                }
            }
            p { a href={ (self.path) "/knowledge" } { "Add documents and sites, and see what was read" } }
            div.stack #knowledge-files data-live {
                nav.tabs.wrap aria-label="Files" {
                    @for piece in &pieces {
                        a href={ (link(&self.path, &[("file", piece)])) "#knowledge" }
                            aria-current=[(Some(piece) == opened).then_some("true")] {
                            (piece.split_once('/').unwrap_or_default().1)
                        }
                    }
                }
                @if let Some(opened) = opened {
                    div.stack data-key=(opened) {
                        (self.field(opened, opened, Control::Prose { rows: 10 }))
                        (self.remover(opened))
                    }
                }
                (self.inherited())
            }
            (self.adder(KNOWLEDGE_FOLDER, "Add a file", "Name, such as returns"))
        }
    }

    /// Renders links to the blueprint's knowledge files, which are edited on the blueprint's page.
    fn inherited(&self) -> Markup {
        let Some(blueprint) = self.persona.blueprint() else { return html! {} };
        let files = blueprint.knowledge_files();
        html! {
            @for file in files.iter().take(MAX_TABS).filter_map(|file| file.strip_prefix(&blueprint.folder).ok()) {
                @let piece = file.display().to_string();
                div.line.wrap {
                    a href={ (link(&format!("/personas/{}", blueprint.id()), &[("file", &piece)])) "#knowledge" } { (piece) }
                    @if self.persona.folder.join(file).exists() {
                        (badge(Tone::Warn, "Replaced by the file of that name here"))
                    } @else {
                        (badge(Tone::Plain, format!("From {}", blueprint.profile.name())))
                    }
                }
            }
        }
    }

    fn grants(&self) -> Markup {
        let mut tools = overview::access(self.gateway, self.persona);
        let is_listed = |name: &&str| tools.iter().any(|(tool, _)| tool == name);
        let groups: Vec<_> = self.persona.profile.tools.names().filter(|name| !is_listed(name)).collect();
        tools.extend(groups.into_iter().map(|name| (name.into(), "a group of tools".into())));
        html! {
            p.muted {
                "Who may make it use each tool: roles, “proven”, “anyone” or “nobody”. Admins may if anyone may."
            }
            datalist #roles { @for grant in COMMON_GRANTS { option value=(grant) {} } }
            div.grants {
                @for (tool, who) in &tools {
                    @let label = html! {
                        code { (tool) } span.muted.small id={ "grant-" (tool) } data-live { span { (who) } }
                    };
                    (fields::field(&self.reader, &format!("tools.{tool}"), label, Control::Roles))
                }
            }
        }
    }

    fn responsibilities(&self) -> Markup {
        let (folder, now) = (Folder::read_for(self.persona, self.gateway.config.owner_contact.as_ref()), Utc::now());
        let standing = |file: &FilePath| {
            let fault = folder.bad_files.iter().find(|bad| bad.file == file);
            let next = folder.responsibilities.iter().find(|it| it.file == file).and_then(|it| it.next_after(now));
            match (fault, next) {
                (Some(fault), _) => badge(Tone::Bad, format!("Line {}: {}", fault.line, fault.detail)),
                (None, Some(next)) => badge(Tone::Good, html! { "Next " (time(next)) }),
                (None, None) => badge(Tone::Plain, "Off"),
            }
        };
        html! {
            p.muted { "Work that it does on a schedule. A change is saved when you leave the field." }
            div.stack #responsibility-files data-live { @for file in self.persona.responsibility_files() {
                @let piece = self.piece_of(&file);
                @let label = html! { (piece) " " span id=(piece) data-live { (standing(&file)) } };
                div.stack data-key=(piece) { (fields::field(&self.reader, &piece, label, Control::Source)) (self.remover(&piece)) }
            } }
            (self.adder(RESPONSIBILITIES_FOLDER, "Add one", "Name, such as morning-digest"))
        }
    }

    fn procedures(&self) -> Markup {
        let faults = harness::procedure_faults(self.persona);
        html! {
            p.muted { "Each says when it applies and what to do. Only those that fit a message enter its prompt." }
            div.stack #procedure-files data-live { @for file in files_under(&self.persona.folder.join(PROCEDURES_FOLDER)) {
                @let piece = self.piece_of(&file);
                @let fault = faults.iter().find(|(faulty, _)| *faulty == piece).map(|(_, fault)| badge(Tone::Bad, capitalised(fault)));
                @let label = html! { (piece) " " span id=(piece) data-live { (fault.unwrap_or_default()) } };
                div.stack data-key=(piece) { (fields::field(&self.reader, &piece, label, Control::Source)) (self.remover(&piece)) }
            } }
            (self.adder(PROCEDURES_FOLDER, "Add one", "Name, such as refunds"))
        }
    }

    fn tests(&self) -> Markup {
        html! {
            (testing::runner(self.persona))
            div.stack #test-files data-live { @for file in crate::saved_tests::files(self.persona) {
                @let piece = self.piece_of(&file);
                details.fold data-key=(piece) { summary { (piece) } div.stack { (self.field(&piece, "The test", Control::Source)) (self.remover(&piece)) } }
            } }
            (self.adder(TESTS_FOLDER, "Add one", "Name, such as opening-hours"))
        }
    }

    fn deployments(&self) -> Markup {
        html! {
            p.muted {
                "Each has its own address, memory and personality, and shares this persona's knowledge and tools."
            }
            @for deployment in self.gateway.personas.deployments_of(self.persona) {
                @let label = html! {
                    a href={ "/personas/" (deployment.id()) } { (deployment.profile.name()) }
                    span.muted { " " (deployment.sender().as_str()) }
                };
                (fields::field(&Reader::new(self.gateway, &deployment), PERSONALITY_FILE, label, Control::Prose { rows: 4 }))
            }
            form.line.wrap method="post" action={ (self.path) "/deploy" } {
                (personas::name_and_alias()) button { "Deploy" }
            }
        }
    }

    fn adder(&self, folder: &str, label: &str, placeholder: &str) -> Markup {
        html! {
            form.line method="post" action={ (self.path) "/files" } {
                input type="hidden" name="folder" value=(folder);
                input.grow name="name" required placeholder=(placeholder) aria-label=(placeholder) autocomplete="off";
                button { (label) }
            }
        }
    }

    fn remover(&self, piece: &str) -> Markup {
        let path = link(&format!("{}/files/remove", self.path), &[("file", piece)]);
        confirmed_action(&path, "Delete this file", &format!("Delete {piece}?"))
    }
}

#[derive(Deserialize)]
struct NewFile {
    folder: String,
    name: String,
}

async fn add_file(Visit { gateway, .. }: Visit, Path(id): Path<String>, Form(new): Form<NewFile>) -> Result<Done> {
    let persona = gateway.personas.select(&id)?;
    let piece = editing::add_file(&gateway, &persona, &new.folder, &new.name)?;
    let replaced = persona.blueprint().filter(|it| new.folder == KNOWLEDGE_FOLDER && it.folder.join(&piece).exists());
    let how = replaced.map(|it| format!(" as a copy of {}'s, which it replaces from now on", it.profile.name()));
    Ok(Done::say(format!("Added {piece}{}.", how.unwrap_or_default())).at(link(
        &format!("/personas/{id}"),
        &[("file", &piece)],
    ) + "#"
        + &new.folder))
}

async fn remove_file(
    Visit { gateway, .. }: Visit,
    Path(id): Path<String>,
    Query(Opened { file }): Query<Opened>,
) -> Result<Done> {
    let piece = file.unwrap_or_default();
    let persona = gateway.personas.select(&id)?;
    if let Ok(content) = editing::read(&gateway, &persona, &piece.parse()?) {
        gateway.hub.keep_version(persona.id(), &piece, content.text, false).await?;
    }
    editing::remove_file(&persona, &piece)?;
    Ok(Done::say(format!("Deleted {piece}."))
        .at(format!("/personas/{id}#{}", piece.split_once('/').unwrap_or_default().0)))
}
