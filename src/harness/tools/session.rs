//! Executes and journals a run's tool calls. A rerun reads finished calls from the journal instead of repeating them.

use std::collections::VecDeque;
use std::time::Instant;

use postal::retry::Failure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::background::Background;
use super::catalog::Tool;
use super::effects::Effects;
use super::{Done, Error, Invocation};
use crate::harness::Context;
use crate::harness::budget::fit;
use crate::model::{Response, ToolCall};
use crate::store::{CallStatus, Exposure, HeldCall, Obtained, ToolEvent, ToolResult, insist};

const HELD: &str = "Not done yet: it waits for a person's approval. You are run again with the decision, and write \
    your reply then. A reply that you write now is not sent.";
const SHOWN_TOKENS: usize = 200;
const REJECTED: &str = "a person has rejected this call, so it was not made. Do not try it again.";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    /// A model response, with the run's exposure at that point.
    Response(Response, Exposure),
    /// Written before a call that is not idempotent, and replaced when the call ends.
    Intent,
    Done(Box<Done>),
}

pub struct Session<'a> {
    run: &'a Context<'a>,
    began: Instant,
    /// The entries that an earlier attempt journaled, from `step` on.
    journaled: VecDeque<Entry>,
    step: usize,
    background: Option<Background>,
    /// The exposure as of the latest response.
    /// The model chose that response's calls before it saw any of their results.
    exposure: Exposure,
    pub effects: Effects,
}

impl<'a> Session<'a> {
    pub async fn open(run: &'a Context<'a>) -> Result<Self, Failure> {
        Ok(Self {
            journaled: run.journal().await?.into(),
            run,
            began: Instant::now(),
            step: 0,
            background: None,
            exposure: Exposure::default(),
            effects: Effects::default(),
        })
    }

    /// Returns the response that an earlier attempt journaled at this step, if any.
    pub fn resume(&mut self) -> Option<Response> {
        let Entry::Response(response, exposure) = self.journaled.pop_front()? else { return None };
        self.exposure |= exposure;
        self.step += 1;
        Some(response)
    }

    pub async fn journal(&mut self, response: &Response, prompt: Exposure) -> Result<(), Failure> {
        let run = self.run;
        let read = self.background().await?.exposure(run);
        self.exposure |= read;
        self.exposure |= prompt;
        self.write(Entry::Response(response.clone(), self.exposure)).await?;
        self.step += 1;
        Ok(())
    }

    /// Executes the calls in order, and returns each result's text for the model.
    pub async fn call_all(&mut self, calls: &[ToolCall], turn: usize) -> Result<Vec<String>, Failure> {
        let limits = &self.run.config.tools;
        let mut results = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            let spent = turn > limits.max_turns || self.began.elapsed() > limits.run_time;
            let refusal = match () {
                () if spent => Some("this run may call no more tools. Answer now with what you have.".into()),
                () if index >= limits.calls_per_turn.get() => {
                    Some(format!("at most {} calls at once.", limits.calls_per_turn))
                }
                () => None,
            };
            results.push(self.call(call, false, refusal).await?.result.text);
        }
        Ok(results)
    }

    /// Makes a held call, or records that it was rejected.
    pub async fn perform(mut self, held: Value, is_approved: bool) -> Result<ToolResult, Failure> {
        let held: ToolEvent = serde_json::from_value(held).map_err(Failure::permanent)?;
        let call = ToolCall::new(&held.call_id, &held.tool, held.arguments.clone());
        let result = self.call(&call, true, (!is_approved).then(|| REJECTED.into())).await?.result;
        // The result replaces the held call in history, so that the thread no longer shows it as waiting.
        self.run.file_calls(vec![ToolEvent { result: result.clone(), ..held }], self.effects.sent).await?;
        Ok(result)
    }

    pub fn own_calls(&self) -> Vec<ToolEvent> {
        let events = self.background.iter().flat_map(|background| &background.events);
        events.filter(|event| event.message == **self.run.id()).cloned().collect()
    }

    /// Writes the calls so far, and the mail that they sent, to history.
    pub async fn file(&mut self) -> Result<(), Failure> {
        let Some(background) = self.background.take() else { return Ok(()) };
        if self.run.file_message().await? {
            let own = background.events.into_iter().filter(|event| event.message == **self.run.id());
            self.run.file_calls(own.collect(), std::mem::take(&mut self.effects.sent)).await?;
        }
        Ok(())
    }

    async fn call(&mut self, call: &ToolCall, approved: bool, refusal: Option<String>) -> Result<ToolEvent, Failure> {
        self.background().await?;
        let done = match (self.journaled.pop_front(), refusal) {
            (Some(Entry::Done(done)), _) => *done,
            (Some(_), _) => self.commit(Done::unknown("the gateway stopped during this call")).await,
            (None, Some(refusal)) => self.commit(Done::failed(refusal)).await,
            (None, None) => match self.attempt(call, approved).await {
                Ok(done) => self.commit(done).await,
                Err(Error::Refused(why)) => self.commit(Done::failed(why)).await,
                Err(Error::NeedsApproval(description)) => self.commit(self.hold(call, description).await?).await,
                Err(Error::Failed(failure)) => return Err(failure),
            },
        };
        tracing::info!(tool = call.name, status = ?done.result.status, "called");
        let event = self.event(call, &done);
        let background = self.background().await?;
        background.events.push(event.clone());
        background.mailed += done.sent.as_ref().map_or(0, |record| record.message.parties.len());
        self.effects.add(done);
        self.step += 1;
        Ok(event)
    }

    async fn attempt(&self, call: &ToolCall, approved: bool) -> Result<Done, Error> {
        let (run, exposure, unread) = (self.run, self.exposure, Background::default());
        let background = self.background.as_ref().unwrap_or(&unread);
        let tool = Tool::find(run, &call.name).await?;
        tool.permit(run, exposure)?;
        super::call::ensure_well_formed(call)?;
        if let Some(earlier) = background.unrepeatable(run, call).filter(|_| !approved) {
            return Err(Error::refused(format!("this call has been made already. {}", earlier.result.text)));
        }
        if !approved && tool.needs_approval(run, exposure) {
            // The approver is also shown the previous call's result, which they need to judge this call.
            let last =
                background.events.last().filter(|it| it.message == **run.id() && it.result.status == CallStatus::Done);
            let seen =
                last.map(|it| format!("\n\nBefore that, {} gave:\n{}", it.tool, fit(&it.result.text, SHOWN_TOKENS)));
            return Err(Error::NeedsApproval(tool.describe(run, &call.arguments) + &seen.unwrap_or_default()));
        }
        if tool.is_once() {
            self.write(Entry::Intent).await?;
        }
        let call = Invocation {
            run,
            exposure,
            approved,
            background,
            step: self.step,
            input: tool.tidy(call.arguments.clone()),
        };
        let limit = run.config.tools.call_time;
        tokio::time::timeout(limit, tool.run(&call)).await.unwrap_or_else(|_| {
            let why = format!("it was stopped after {limit:?}");
            Ok(if tool.is_once() { Done::unknown(why) } else { Done::failed(why) })
        })
    }

    async fn hold(&self, call: &ToolCall, description: String) -> Result<Done, Failure> {
        let done = Done::with_status(CallStatus::Held, HELD);
        let call = serde_json::json!(self.event(call, &done));
        self.run.hold_call(self.step, HeldCall { description, call }).await?;
        Ok(done)
    }

    /// Journals the result. The call has already happened, so this retries until the store commits.
    async fn commit(&self, mut done: Done) -> Done {
        done.result.text = match fit(&done.result.text, self.run.config.tools.result_tokens) {
            text if text.is_empty() => "(No output.)".into(),
            text => text,
        };
        let parcel = done.parcel.take();
        insist(|| self.run.append_journal(self.step, Entry::Done(done.clone().into()), parcel.clone())).await;
        done
    }

    async fn write(&self, entry: Entry) -> Result<(), Failure> {
        let written = self.run.append_journal(self.step, entry, None).await?;
        written.then_some(()).ok_or_else(|| Failure::permanent("its message has been erased"))
    }

    async fn background(&mut self) -> Result<&mut Background, Failure> {
        if self.background.is_none() {
            self.background = Some(Background::read(self.run).await?);
        }
        Ok(self.background.get_or_insert_default())
    }

    fn event(&self, call: &ToolCall, done: &Done) -> ToolEvent {
        let (id, envelope, standing) = (self.run.id(), self.run.envelope, self.run.standing());
        let speaker = &envelope.message.speaker.contact;
        let readers = [vec![speaker.clone()], envelope.readers()].concat();
        ToolEvent {
            message: id.to_string(),
            step: self.step as u32,
            call_id: call.id.clone(),
            tool: call.name.clone(),
            arguments: call.arguments.clone(),
            result: done.result.clone(),
            obtained: Obtained { role: standing.role, speaker: self.run.is_proven().then(|| speaker.clone()), readers },
        }
    }
}
