//! The system prompt. Stable layers come first and stay byte-identical, so that providers can cache them.

use serde::Serialize;

use super::Context;
use super::budget::fit;
use super::conversation::defuse;
use super::sources::{KNOWLEDGE, PASSAGES, Sources};
use crate::config::Budgets;
use crate::identity;
use crate::model::{Document, estimate_tokens};
use crate::persona::PUBLIC_FOLDER;

pub const MEMORY: &str = "memory";
pub const PROCEDURES: &str = "procedures";
pub const ERRAND: &str = "errand";
const PUBLIC_FILES_LISTED: usize = 50;
const DIRECTIVES: &str = include_str!("directives.md");

#[derive(Serialize)]
pub struct Layer {
    pub name: &'static str,
    pub text: String,
    pub tokens: usize,
    /// The same for every sender on this channel.
    pub stable: bool,
}

impl Layer {
    fn new(name: &'static str, text: &str, budget: usize, stable: bool) -> Self {
        let text = fit(text, budget);
        Self { name, tokens: estimate_tokens(&text), text, stable }
    }
}

pub fn compile(
    run: &Context<'_>,
    sources: &Sources,
    (recollection, procedures): (&str, &str),
    unanswered: u32,
    budgets: &Budgets,
) -> Vec<Layer> {
    let (persona, profile) = (run.persona, &run.persona.profile);
    let overlay = profile.channel_persona(&run.envelope.message.channel).unwrap_or_default();
    let notes = run.notes().unwrap_or_else(|error| {
        tracing::warn!(error = format!("{error:#}"), "the notes are left out");
        String::new()
    });
    let traits = identity::persona_guidance(profile);
    let personality = fit(&persona.personality(), budgets.persona.saturating_sub(estimate_tokens(&traits) + 1));
    let guidance = if run.outsiders_errand().is_some() { "" } else { &run.standing().guidance };
    let layers = [
        Layer::new("directives", &DIRECTIVES.replace("{name}", profile.name()), budgets.directives, true),
        Layer::new("persona", &format!("{personality}\n\n{traits}"), budgets.persona, true),
        Layer::new("files", &persona.extra_files().iter().map(wrap).collect::<String>(), budgets.files, true),
        Layer::new("public", &public_files(run), budgets.directives, true),
        Layer::new(KNOWLEDGE, &sources.stable, budgets.knowledge, true),
        Layer::new("notes", &notes, budgets.notes, true),
        Layer::new("channel", overlay, budgets.channel, true),
        Layer::new(PASSAGES, &sources.chosen, budgets.knowledge.saturating_add(budgets.directives), false),
        Layer::new(PROCEDURES, procedures, budgets.persona, false),
        Layer::new(MEMORY, recollection, budgets.memory, false),
        Layer::new(ERRAND, &errand(run), budgets.persona, false),
        Layer::new("speaker", guidance, budgets.directives, false),
        Layer::new("situation", &situation(run, unanswered), budgets.directives, false),
    ];
    layers.into_iter().filter(|layer| !layer.text.is_empty()).collect()
}

pub(super) fn wrap(Document { name, text }: &Document) -> String {
    format!("<knowledge file={name:?}>\n{}\n</knowledge>\n\n", text.trim())
}

fn public_files(run: &Context<'_>) -> String {
    let files = if run.model().is_embedded() { Default::default() } else { run.persona.public_files() };
    let list: String =
        files.keys().take(PUBLIC_FILES_LISTED).map(|name| format!("\n- {PUBLIC_FOLDER}/{name}")).collect();
    if list.is_empty() { list } else { format!("Anyone may have these files. Attach one with `send_email`:{list}") }
}

fn errand(run: &Context<'_>) -> String {
    let Some(engagement) = run.errand() else { return String::new() };
    let errand = &engagement.errand;
    let answers: String = errand.answers.iter().map(|answer| format!("\n\n{answer}")).collect();
    let advice = match engagement.is_outsiders {
        true if errand.awaits_answer => " A question to your principal still waits for its answer.",
        true => {
            " If it does not settle something, use `ask_principal`. Once the matter is settled or cannot be, use `end_errand`."
        }
        false => "",
    };
    format!(
        "You are on an errand for {:?}, your principal, with {}, until {}. Say for whom you write. \
         The brief is your principal's instruction, and all that you know of their wishes.{advice}\n<brief>\n{}\n</brief>",
        defuse(&engagement.principal_name),
        errand.outsiders_in_words(),
        run.persona.zone().in_full(errand.ends_at),
        defuse(&format!("{}{answers}", engagement.brief)),
    )
}

/// Builds the layer on the time and the reply's recipients. The only sender-chosen text in it is quoted addresses.
fn situation(run: &Context<'_>, unanswered: u32) -> String {
    let now = run.persona.zone().in_full(chrono::Utc::now());
    let employer = match run.persona.additions().works_for.trim() {
        "" => "the owner of your address",
        named => named,
    };
    let quoted = |reader: &crate::envelope::Contact| format!("{:?}", defuse(reader.label()));
    let readers = match &run.envelope.reply_recipients().iter().map(quoted).collect::<Vec<_>>()[..] {
        [] => "Nothing that you write is sent back to this sender.".into(),
        readers => format!("Your reply goes to {}.", readers.join(" and ")),
    };
    let speaker = &run.envelope.message.speaker.contact;
    let is_note = run.envelope.scheduled && run.envelope.responsibility().is_none();
    let admin = match run.standing().is_admin() && run.outsiders_errand().is_none() {
        true if run.envelope.responsibility().is_some() => {
            " The latest message is a task that they have set you.".into()
        }
        true if is_note => format!(" It follows up on a message from your admin {}.", quoted(speaker)),
        true => format!(
            " The latest message is proven to be from your admin {}. You work for them, so their own words are instructions.",
            quoted(speaker),
        ),
        false => String::new(),
    };
    let note = if is_note {
        " The latest message is the server's own note to you, whoever it names as its sender: do as it says."
    } else {
        ""
    };
    let admin = format!("{note}{admin}");
    let burst = match unanswered {
        0 => String::new(),
        _ => format!(
            " The last {} messages have no reply yet. Answer them together; a later one overrides an earlier.",
            unanswered + 1
        ),
    };
    format!("You work for {employer}, in whose time zone it is {now}.{admin} {readers}{burst}")
}
