//! The exchange with the model. A response that calls tools is journaled first, and a rerun resumes from there.

use std::time::Instant;

use postal::retry::Failure;

use super::{Answer, Prompt, Run};
use crate::config::Budgets;
use crate::model::{self, Request, Response, Turn};
use crate::store::RunReport;

const MAX_TURNS: usize = 8;
/// A prompt that the model finds too large is halved this often before the run fails.
const MAX_HALVINGS: u32 = 4;

pub async fn converse(run: &Run<'_>) -> Result<Answer, Failure> {
    let began = Instant::now();
    let hub = &run.gateway.hub;
    let mut report = RunReport { model: run.gateway.model_of(run.persona).describe(), ..RunReport::default() };
    let mut journaled = hub.journal::<Response>(run.id).await?.into_iter();
    let mut exchange = Exchange { run, halvings: 0, request: compile(run, 0).await?, own_turns: 0 };
    for step in 0..MAX_TURNS {
        let resumed = journaled.next();
        let response = match resumed.clone() {
            Some(response) => response,
            None => exchange.ask().await?,
        };
        report.model_calls += 1;
        report.input_tokens = report.input_tokens.saturating_add(response.usage.input);
        report.output_tokens = report.output_tokens.saturating_add(response.usage.output);
        if response.calls.is_empty() {
            report.millis = began.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
            return Ok(Answer { text: response.text, report });
        }
        if resumed.is_none() {
            hub.append_journal(run.id, step, response.clone()).await?;
        }
        exchange.push(Turn::Assistant { text: response.text, calls: response.calls.clone() });
        for call in response.calls {
            exchange.push(Turn::ToolResult { call_id: call.id, name: call.name, text: "Error: no such tool.".into() });
        }
    }
    Err(Failure::permanent(format!("the model gave no answer in {MAX_TURNS} turns")))
}

struct Exchange<'a> {
    run: &'a Run<'a>,
    halvings: u32,
    request: Request,
    /// How many turns at the end of the request this run has added.
    own_turns: usize,
}

impl Exchange<'_> {
    fn push(&mut self, turn: Turn) {
        self.request.turns.push(turn);
        self.own_turns += 1;
    }

    async fn ask(&mut self) -> Result<Response, Failure> {
        let Run { gateway, persona, .. } = self.run;
        loop {
            match gateway.models.complete(gateway.model_of(persona), &self.request).await {
                Err(model::Error::TooLarge(detail)) if self.halvings < MAX_HALVINGS => {
                    tracing::info!(detail, "the prompt is too large; trying a smaller one");
                    self.halvings += 1;
                    let own = self.request.turns.split_off(self.request.turns.len() - self.own_turns);
                    self.request = compile(self.run, self.halvings).await?;
                    self.request.turns.extend(own);
                }
                result => return Ok(result?),
            }
        }
    }
}

async fn compile(run: &Run<'_>, halvings: u32) -> Result<Request, Failure> {
    let full = run.gateway.config.prompt;
    let budgets = Budgets {
        knowledge: full.knowledge >> halvings,
        history: full.history >> halvings,
        message: full.message >> halvings,
        attachments: full.attachments >> halvings,
        ..full
    };
    Ok(Prompt::compile(run, &budgets, halvings == 0).await?.into_request())
}
