//! Builds a run's requests to its model, and shrinks them to fit the model's limits.

use std::time::Duration;

use postal::retry::Failure;

use super::budget::fit;
use super::{Context, Prompt, Scene, tools};
use crate::gateway::Notice;
use crate::model::{self, Abilities, CallError, Request, Response, Turn, Usage};
use crate::outgoing::verbatim;
use crate::store::{Exposure, Trace};

/// How many times an oversized prompt is halved before the run fails.
const MAX_HALVINGS: u32 = 4;
const BE_BRIEF: &str = "Your last attempt ran past the length limit and was thrown away. Answer much more briefly.";

pub struct Exchange<'a> {
    run: &'a Context<'a>,
    scene: Scene,
    /// False in a rehearsal, which sends no images and no notices.
    is_real: bool,
    with_images: bool,
    halvings: u32,
    was_cut_off: bool,
    request: Request,
    /// How many turns at the end of the request this run has added.
    own_turns: usize,
    /// Whether the prompt contains private data, or text by someone other than the speaker.
    pub exposure: Exposure,
    pub trace: Trace,
}

impl<'a> Exchange<'a> {
    pub async fn open(run: &'a Context<'a>, scene: Scene, is_real: bool) -> Result<Self, Failure> {
        let prompt = Prompt::compile_scene(run, &scene, &run.config.prompt, is_real).await?;
        let (exposure, trace) = (prompt.exposure, prompt.trace());
        let request = Request { tools: tools::specs(run, exposure).await, ..prompt.into_request() };
        let (halvings, was_cut_off, own_turns) = Default::default();
        Ok(Self {
            run,
            scene,
            is_real,
            with_images: is_real,
            halvings,
            was_cut_off,
            request,
            own_turns,
            exposure,
            trace,
        })
    }

    pub fn push(&mut self, turn: Turn) {
        self.request.turns.push(turn);
        self.own_turns += 1;
    }

    /// Returns the name and text of each layer of the system prompt.
    pub fn layers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.trace.layers.iter().zip(&self.request.system).map(|(layer, text)| (&*layer.name, &**text))
    }

    /// Returns the prompt's initial turns and the turns that this run has added.
    pub fn turns(&self) -> (&[Turn], &[Turn]) {
        self.request.turns.split_at(self.request.turns.len() - self.own_turns)
    }

    /// Asks the model for a complete response. A truncated response is retried once, and its tokens count too.
    pub async fn ask(&mut self, may_be_empty: bool) -> Result<Response, Failure> {
        let mut wasted = Usage::default();
        loop {
            let abilities = self.run.abilities().await?;
            while self.halvings < MAX_HALVINGS && !abilities.has_room_for(self.run.model(), &self.request) {
                self.halve().await?;
            }
            self.request.may_be_empty = may_be_empty;
            match self.run.ask(&self.request).await {
                Ok(Response { text, calls, usage }) => {
                    self.report_refused_tools(&self.run.abilities().await?).await?;
                    let (input, output) =
                        (usage.input.saturating_add(wasted.input), usage.output.saturating_add(wasted.output));
                    return Ok(Response { text, calls, usage: Usage { input, output } });
                }
                Err(CallError::Error(model::Error::TooLarge(detail))) if self.halvings < MAX_HALVINGS => {
                    tracing::info!(detail, "the prompt is too large; trying a smaller one");
                    self.with_images = false;
                    self.halve().await?;
                }
                Err(CallError::CutOff { detail, usage }) if !self.was_cut_off => {
                    tracing::info!(detail, "asking for a shorter answer");
                    (self.was_cut_off, wasted) = (true, usage);
                    self.request.system.push(BE_BRIEF.into());
                }
                // The failure is permanent, because each retry would cost another response of the maximum length.
                Err(CallError::CutOff { detail, .. }) => return Err(Failure::permanent(detail)),
                Err(CallError::Error(error)) => return Err(error.into()),
            }
        }
    }

    async fn halve(&mut self) -> Result<(), Failure> {
        self.halvings += 1;
        let mut own = self.request.turns.split_off(self.request.turns.len() - self.own_turns);
        for turn in &mut own {
            if let Turn::ToolResult { text, .. } = turn {
                *text = fit(text, self.run.config.tools.result_tokens >> self.halvings);
            }
        }
        let (tools, budgets) = (std::mem::take(&mut self.request.tools), self.run.config.prompt.halved(self.halvings));
        let prompt = Prompt::compile_scene(self.run, &self.scene, &budgets, self.with_images).await?;
        self.exposure |= prompt.exposure;
        (self.trace, self.request) = (prompt.trace(), Request { tools, ..prompt.into_request() });
        self.request.system.extend(self.was_cut_off.then(|| BE_BRIEF.into()));
        self.request.turns.extend(own);
        Ok(())
    }

    async fn report_refused_tools(&self, abilities: &Abilities) -> Result<(), Failure> {
        let refused =
            abilities.refused_tools.iter().filter(|(tool, _)| self.is_real && self.request.tools.contains(tool));
        for (tool, reason) in refused {
            let notice = Notice {
                topic: format!("refused tool {}", tool.name),
                quiet: Duration::from_hours(24),
                persona: Some(self.run.persona.id().into()),
                subject: format!("The model refuses the tool {}", tool.name),
                text: format!(
                    "Mail is answered without it. Correct its schema, or withdraw its grant.\n\n{}",
                    verbatim(&format!("{}: {reason}", self.run.model().describe()))
                ),
            };
            self.run.notify(notice).await?;
        }
        Ok(())
    }
}
