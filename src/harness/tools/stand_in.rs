//! Simulates tool calls in a rehearsal. Only the tools listed here are ever run.

use postal::retry::Failure;

use super::background::Background;
use super::catalog::Tool;
use super::effects::Effects;
use super::{
    Builtin, Done, Error, Invocation, files, hand_off, memory, no_reply, note_gap, search_email, search_knowledge,
    send_email,
};
use crate::harness::Context;
use crate::harness::budget::fit;
use crate::model::ToolCall;
use crate::store::{Exposure, ToolEvent};

/// These tools are safe to run: their effects wait for a commit, which a rehearsal never makes.
const PLANNING: [&Builtin; 4] = [&note_gap::TOOL, &send_email::TOOL, &no_reply::TOOL, &hand_off::TOOL];
const READING: [&Builtin; 6] = [
    &search_knowledge::TOOL,
    &memory::RECALL,
    &search_email::TOOL,
    &files::READ,
    &files::find::GLOB,
    &files::find::SEARCH,
];
const NOT_MADE: &str = "This is a trial, so the call was not made. Answer without its result.";

pub struct StandIn {
    exposure: Exposure,
    recorded: Vec<ToolEvent>,
    /// True when a past message is replayed. Read tools are then not run, as they would find later messages.
    is_past: bool,
    pub effects: Effects,
}

impl StandIn {
    pub fn new(exposure: Exposure, recorded: Vec<ToolEvent>, is_past: bool) -> Self {
        Self { exposure, recorded, is_past, effects: Effects::default() }
    }

    /// Runs or simulates the call, and returns the result's text for the model.
    pub async fn call(&mut self, run: &Context<'_>, call: &ToolCall) -> Result<String, Failure> {
        let done = match self.attempt(run, call).await {
            Ok(done) => done,
            Err(Error::Refused(why)) => Done::failed(why),
            Err(Error::NeedsApproval(_)) => Done::text("Not done yet: it waits for a person's approval. Say so."),
            Err(Error::Failed(failure)) => return Err(failure),
        };
        let text = fit(&done.result.text, run.config.tools.result_tokens);
        self.exposure |= done.result.exposure;
        self.effects.add(done);
        Ok(text)
    }

    async fn attempt(&mut self, run: &Context<'_>, call: &ToolCall) -> Result<Done, Error> {
        let tool = Tool::find(run, &call.name).await?;
        tool.permit(run, self.exposure)?;
        super::call::ensure_well_formed(call)?;
        let is_in = |tools: &[&Builtin]| tools.iter().any(|tool| tool.name == call.name);
        let recorded = self.recorded.iter().position(|event| event.tool == call.name);
        if is_in(&PLANNING) || is_in(&READING) && !self.is_past && recorded.is_none() {
            let (background, input) = (&Background::default(), tool.tidy(call.arguments.clone()));
            return tool
                .run(&Invocation { run, exposure: self.exposure, approved: false, background, step: 0, input })
                .await;
        }
        Ok(match recorded {
            Some(index) => Done { result: self.recorded.remove(index).result, ..Done::default() },
            None => Done::text(NOT_MADE),
        })
    }
}
