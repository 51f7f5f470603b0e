//! Checks a run's reply before it is sent, and detects questions that the run could not answer.

use serde_json::json;

use super::exchange::Exchange;
use super::{Context, layers, sources};
use crate::checks::{self, Fault, Given};
use crate::mail::substance;
use crate::model::Turn;
use crate::store::{RunReport, ToolEvent};

const GAP_CHARS: usize = 300;
/// These tools return what senders wrote, so their results count as claims rather than sources.
const HEARSAY_TOOLS: [&str; 3] = ["search_email", "recall", "list_errands"];

#[derive(Default)]
pub(crate) struct Review {
    /// Any fault holds the reply for a person's approval.
    pub faults: Vec<Fault>,
    /// A question that the persona's knowledge did not answer.
    pub gap: Option<String>,
}

/// Returns the reply's faults. Nothing is checked if checks are off, the reply goes nowhere, or only admins read it.
pub(super) async fn faults(
    run: &Context<'_>,
    exchange: &Exchange<'_>,
    reply: &str,
    report: &mut RunReport,
) -> Vec<Fault> {
    let settings = &run.persona.additions().checks;
    let is_for_admins = async || run.standing().is_admin() && run.is_in_private().await.unwrap_or(false);
    if !settings.are_on || run.envelope.route.is_none() || is_for_admins().await {
        return Vec::new();
    }
    let faults = checks::faults(reply, &given(run, exchange), &settings.phrases);
    if !faults.is_empty() || settings.questions.is_empty() {
        return faults;
    }
    let about_whole = |reason| Fault { quote: String::new(), reason };
    match run.judge(json!({"message": run.envelope.message.own_words(), "reply": reply}), &settings.questions).await {
        Ok((answers, usage)) => {
            report.count(usage.input, usage.output);
            let failed = settings.questions.iter().zip(answers).filter(|(_, answer)| !answer.yes);
            failed
                .map(|(question, answer)| about_whole(format!("The review says no to {question:?} {}", answer.reason)))
                .collect()
        }
        Err(error) => vec![about_whole(format!("It could not be reviewed: {error:#}"))],
    }
}

fn given(run: &Context<'_>, exchange: &Exchange<'_>) -> Given {
    let (mut given, (earlier, own)) = (Given::default(), exchange.turns());
    for (name, text) in exchange.layers() {
        match name {
            layers::MEMORY => given.claims.add(text),
            "directives" | "persona" | "channel" | layers::PROCEDURES => given.instructions.add(text),
            _ => given.sources.add(text),
        }
    }
    for (turn, is_own) in earlier.iter().map(|turn| (turn, false)).chain(own.iter().map(|turn| (turn, true))) {
        match turn {
            Turn::ToolResult { name, text, .. } if HEARSAY_TOOLS.contains(&&**name) => given.claims.add(text),
            Turn::ToolResult { text, .. } => given.sources.add(text),
            // The first attempt and the note that quotes its faults must not count as sources.
            _ if is_own => {}
            Turn::User { text, .. } if !run.standing().is_admin() => given.claims.add(text),
            Turn::User { text, .. } | Turn::Assistant { text, .. } => given.sources.add(text),
        }
    }
    given
}

/// Builds the turn that asks the model to rewrite its reply without `faults`.
pub(super) fn request_to_mend(faults: &[Fault]) -> Turn {
    let list: String = faults.iter().map(|fault| format!("\n- {fault}")).collect();
    let text = format!(
        "This is from the server, not the sender. Your reply was not sent, because:{list}\n\
         Write the whole reply again without these faults. Do not mention this note."
    );
    Turn::User { text, images: Vec::new() }
}

/// Returns the question that the run could not answer: the one given to `note_gap`, or else the sender's message if no
/// search found anything. `calls` are this run's tool calls.
pub(super) fn gap(
    run: &Context<'_>,
    exchange: &Exchange<'_>,
    calls: &[ToolEvent],
    has_replied: bool,
) -> Option<String> {
    let noted =
        calls.iter().filter(|call| call.tool == "note_gap").find_map(|call| call.arguments["question"].as_str());
    let searches: Vec<_> = calls.iter().filter(|call| call.tool == "search_knowledge").collect();
    let has_searched =
        !searches.is_empty() || exchange.layers().any(|(_, text)| text.starts_with(sources::NO_EXCERPTS.trim_end()));
    let is_unanswered = has_searched
        && has_replied
        && calls.iter().all(|call| call.tool == "hand_off" || call.result.text == sources::NOTHING_FOUND);
    let asked = is_unanswered
        .then(|| substance(run.envelope.message.own_words()))
        .filter(|it| it.split_whitespace().count() > 2);
    let question =
        noted.map(String::from).or(asked).filter(|_| !run.envelope.scheduled && !run.standing().is_admin())?;
    Some(question.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(GAP_CHARS).collect())
        .filter(|it: &String| !it.is_empty())
}
