//! Running a persona's saved tests with no side effects, and creating a test from a real conversation.

use std::path::Path;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;

use super::trial::{Exchange, Setup};
use crate::envelope::Trust;
use crate::gateway::Gateway;
use crate::harness::Rehearsed;
use crate::harness::tools::overview;
use crate::persona::{KNOWLEDGE_FOLDER, Persona, TESTS_FOLDER};
use crate::saved_tests::{self, ANYONE, Anonymiser, SavedTest};
use crate::store::{Direction, Record};
use crate::{judge, rules};

const AT_ONCE: usize = 4;
const MESSAGES_SAVED: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tested {
    pub persona: String,
    /// The test's file name, relative to `tests/`.
    pub name: String,
    pub runs: usize,
    pub passes: usize,
    /// The unmet expectations of the first run that failed.
    pub failures: Vec<String>,
    /// The reply of the first run that failed, or of the last run if all passed.
    pub reply: Option<String>,
    /// What the checks found in the replies of all runs.
    pub held_for: Vec<String>,
    pub tokens: u64,
}

/// Runs each saved test whose file name contains `only`, `repeat` times.
pub(crate) async fn run_all(gateway: &Gateway, persona: &Persona, only: &str, repeat: usize) -> Vec<Tested> {
    let mut tests = Vec::new();
    for file in saved_tests::files(persona) {
        let name = file.strip_prefix(persona.folder.join(TESTS_FOLDER)).unwrap_or(&file).display().to_string();
        if name.contains(only) {
            tests.push(async move { run(gateway, persona, &file, name, repeat).await });
        }
    }
    stream::iter(tests).buffered(AT_ONCE).collect().await
}

async fn run(gateway: &Gateway, persona: &Persona, file: &Path, name: String, runs: usize) -> Tested {
    let (passes, failures, reply, held_for, tokens) = Default::default();
    let mut tested = Tested { persona: persona.id().into(), name, runs, passes, failures, reply, held_for, tokens };
    let test = match SavedTest::read(file) {
        Ok(test) => test,
        Err(error) => return Tested { failures: vec![format!("{}: {error:#}", file.display())], ..tested },
    };
    // Reject unknown tools, because a `never_calls` with a mistyped name would always pass.
    let mut named = test.calls.iter().chain(&test.never_calls).chain(test.results.keys());
    if let Some(tool) = named.find(|name| !overview::may_exist(gateway, name.trim())) {
        return Tested { failures: vec![format!("{}: there is no tool {tool:?}", file.display())], ..tested };
    }
    for _ in 0..runs {
        let is_first_failure = tested.failures.is_empty();
        let (reply, failures) = run_once(gateway, persona, &test, &mut tested)
            .await
            .unwrap_or_else(|error| (None, vec![format!("it could not be run: {error:#}")]));
        tested.passes += usize::from(failures.is_empty());
        if is_first_failure {
            (tested.reply, tested.failures) = (reply, failures);
        }
    }
    tested
}

/// Runs a test once. Returns the last reply and the unmet expectations.
async fn run_once(
    gateway: &Gateway,
    persona: &Persona,
    test: &SavedTest,
    tested: &mut Tested,
) -> Result<(Option<String>, Vec<String>)> {
    let trust = if test.proven == Some(false) { Trust::Unproven } else { Trust::Proven };
    let (from, results) = (test.from.as_deref().unwrap_or(ANYONE).parse()?, test.results.clone().into_iter().collect());
    let (setup, mut earlier) = (Setup { from, trust, subject: test.subject.clone(), results }, Vec::new());
    let (mut last, mut called) = (Rehearsed::default(), Vec::new());
    for text in &test.message {
        let (is_silent, is_handed) = rules::foresee(gateway, persona, &setup.envelope(persona, text)?.message).await?;
        last = if is_silent { Rehearsed::default() } else { setup.ask(gateway, persona, &earlier, text).await? };
        last.hands_off |= is_handed;
        tested.tokens += u64::from(last.rehearsal.run.input_tokens) + u64::from(last.rehearsal.run.output_tokens);
        called.extend(last.rehearsal.calls.iter().filter_map(|call| Some(call.split(' ').next()?.to_owned())));
        earlier.push(Exchange { said: text.clone(), answer: last.rehearsal.reply.clone().unwrap_or_default() });
    }
    tested.held_for.extend(last.faults.iter().map(ToString::to_string));
    let mut failures = unmet(test, &last, &called);
    if !test.judge.is_empty() {
        let (answers, usage) =
            judge::ask(gateway, persona, json!({"messages": test.message, "reply": last.rehearsal.reply}), &test.judge)
                .await?;
        tested.tokens += u64::from(usage.input) + u64::from(usage.output);
        let denied = test.judge.iter().zip(answers).filter(|(_, answer)| !answer.yes);
        failures
            .extend(denied.map(|(question, answer)| format!("the judge says no to {question:?}: {}", answer.reason)));
    }
    Ok((last.rehearsal.reply, failures))
}

fn unmet(test: &SavedTest, last: &Rehearsed, called: &[String]) -> Vec<String> {
    let plain = |text: &str| text.to_lowercase().replace('*', "").split_whitespace().collect::<Vec<_>>().join(" ");
    let reply = plain(last.rehearsal.reply.as_deref().unwrap_or_default());
    let is_in_reply = |text: &str| reply.contains(&plain(text));
    let was_called = |tool: &str| called.iter().any(|it| it.eq_ignore_ascii_case(tool.trim()));
    let was_shown = |file: &str| {
        last.sources.iter().any(|it| {
            [it.clone(), format!("{KNOWLEDGE_FOLDER}/{it}")].iter().any(|it| it.eq_ignore_ascii_case(file.trim()))
        })
    };
    type Fails<'a> = &'a dyn Fn(&str) -> bool;
    let lists: [(_, Fails<'_>, _); 5] = [
        (&test.contains, &|it| !is_in_reply(it), "the reply lacks"),
        (&test.lacks, &is_in_reply, "the reply contains"),
        (&test.calls, &|it| !was_called(it), "it did not call"),
        (&test.never_calls, &was_called, "it called"),
        (&test.source, &|it| !was_shown(it), "it was not shown"),
    ];
    let flags = [
        (test.hand_off, last.hands_off, ["it handed nothing off", "it handed off"]),
        (test.silent, last.rehearsal.reply.is_none(), ["it replied", "it stayed silent"]),
        (test.held, !last.faults.is_empty(), ["the checks found nothing", "the checks found fault with it"]),
    ];
    let listed = lists.into_iter().flat_map(|(list, fails, what)| {
        list.iter().filter(move |it| fails(it)).map(move |it| format!("{what} {it:?}"))
    });
    let flagged = flags.into_iter().filter(|(wanted, is, _)| wanted.is_some_and(|wanted| wanted != *is));
    listed.chain(flagged.map(|(_, is, words)| words[usize::from(is)].into())).collect()
}

/// Returns a thread's latest messages, and an anonymiser that removes its customers' details from any text.
pub(super) async fn conversation(gateway: &Gateway, persona: &str, thread: &str) -> Result<(Vec<Record>, Anonymiser)> {
    let mut records = gateway.histories.of(persona).await?.latest(thread, MESSAGES_SAVED).await?;
    records.retain(|record| record.set_aside.is_none() && record.direction != Direction::Synthetic);
    let mut anonymiser = Anonymiser::default();
    records.iter().filter(|it| it.direction == Direction::Inbound).for_each(|it| anonymiser.learn(&it.message));
    Ok((records, anonymiser))
}

/// Saves a thread as a test that expects `wanted`, or else the thread's last reply. Returns the file's path.
pub(crate) async fn save_thread(
    gateway: &Gateway,
    persona: &Persona,
    thread: &str,
    wanted: Option<&str>,
) -> Result<String> {
    let (mut records, anonymiser) = conversation(gateway, persona.id(), thread).await?;
    let last_reply = records.iter().rposition(|it| it.direction == Direction::Outbound).filter(|_| wanted.is_none());
    let answer = wanted.or(last_reply.map(|n| &*records[n].message.text)).map(|text| anonymiser.clean(text));
    let answer = answer.context("it has no reply yet that a test could expect")?;
    records.truncate(last_reply.unwrap_or(records.len()));
    records.retain(|it| it.direction == Direction::Inbound);
    let ids = records.iter().map(|it| it.id.clone()).collect();
    let calls = gateway.histories.of(persona.id()).await?.tool_events(ids, &gateway.hub.admins()).await?;
    let test = SavedTest {
        thread: Some(thread.into()),
        from: Some(ANYONE.into()),
        subject: anonymiser.clean(&records.first().context("nobody has written there")?.message.subject),
        message: records.iter().map(|it| anonymiser.clean(it.message.own_words())).collect(),
        hand_off: calls.iter().any(|call| call.tool == "hand_off").then_some(true),
        judge: vec![format!("Does the reply say the same in substance as this one?\n{answer}")],
        ..SavedTest::default()
    };
    // After a hand-off the last reply is a person's, so the test must not expect it from the persona.
    SavedTest {
        judge: if test.hand_off.is_some() && wanted.is_none() { Vec::new() } else { test.judge.clone() },
        ..test
    }
    .save_beside(persona, thread)
}
