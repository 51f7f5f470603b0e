//! The exchange with the model. A response that calls tools is journaled first, and a rerun resumes from there.

use std::time::Instant;

use postal::retry::Failure;

use super::budget::fit;
use super::tools::{self, Session};
use super::{Answer, Context, Prompt, Reply};
use crate::model::{self, Request, Response, Turn};
use crate::store::{Exposure, RunReport, Trace};

/// A prompt that the model finds too large is halved this often before the run fails.
const MAX_HALVINGS: u32 = 4;
/// Past the limit on turns: one in which the model learns of it, and one to answer in.
const TURNS_TO_WIND_UP: usize = 2;

pub async fn converse(run: &Context<'_>) -> Result<Answer, Failure> {
    let began = Instant::now();
    let mut report = RunReport { model: run.model().describe(), ..RunReport::default() };
    let mut session = Session::open(run).await?;
    let mut exchange = Exchange::open(run).await?;
    let last_words = take_turns(&mut exchange, &mut session, &mut report).await;
    // Also after a failure: what the tools did has happened.
    session.file().await?;
    let last_words = last_words?.filter(|text| !text.is_empty()).map(|text| Reply { text, ..Reply::default() });
    report.millis = began.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
    let effects = session.effects;
    Ok(Answer {
        reply: effects.reply.or(last_words),
        hand_off: effects.hand_off,
        holds_calls: effects.holds_calls,
        report,
        trace: exchange.trace,
    })
}

/// The model's last text, unless a tool has settled the reply.
async fn take_turns(
    exchange: &mut Exchange<'_>,
    session: &mut Session<'_>,
    report: &mut RunReport,
) -> Result<Option<String>, Failure> {
    let run = exchange.run;
    let turns = run.config.tools.max_turns.saturating_add(TURNS_TO_WIND_UP);
    for turn in 1..=turns {
        // Models often have nothing to add once they have sent their mail.
        let has_acted = session.effects.reply.is_some() || turn > 1 && run.envelope.route.is_none();
        let resumed = session.resume();
        let response = match &resumed {
            Some(response) => response.clone(),
            None => exchange.ask(has_acted).await?,
        };
        report.count(response.usage.input, response.usage.output);
        if response.calls.is_empty() {
            return Ok(Some(response.text));
        }
        if resumed.is_none() {
            session.journal(&response, exchange.exposure).await?;
        }
        let results = session.call_all(&response.calls, turn).await?;
        if session.effects.ended {
            return Ok(None);
        }
        exchange.push(Turn::Assistant { text: response.text, calls: response.calls.clone() });
        for (call, text) in response.calls.into_iter().zip(results) {
            exchange.push(Turn::ToolResult { call_id: call.id, name: call.name, text });
        }
    }
    match session.effects.reply {
        Some(_) => Ok(None),
        None => Err(Failure::permanent(format!("the model gave no answer in {turns} turns"))),
    }
}

struct Exchange<'a> {
    run: &'a Context<'a>,
    halvings: u32,
    request: Request,
    /// What the prompt holds.
    exposure: Exposure,
    /// How many turns at the end of the request this run has added.
    own_turns: usize,
    trace: Trace,
}

impl<'a> Exchange<'a> {
    async fn open(run: &'a Context<'a>) -> Result<Self, Failure> {
        let prompt = compile(run, 0).await?;
        let (exposure, trace) = (prompt.exposure, prompt.trace());
        let request = Request { tools: tools::specs(run, exposure).await, ..prompt.into_request() };
        Ok(Self { run, halvings: 0, request, exposure, own_turns: 0, trace })
    }

    fn push(&mut self, turn: Turn) {
        self.request.turns.push(turn);
        self.own_turns += 1;
    }

    async fn ask(&mut self, may_be_empty: bool) -> Result<Response, Failure> {
        loop {
            self.request.may_be_empty = may_be_empty;
            match self.run.complete(&self.request).await {
                Err(model::Error::TooLarge(detail)) if self.halvings < MAX_HALVINGS => {
                    tracing::info!(detail, "the prompt is too large; trying a smaller one");
                    self.halve().await?;
                }
                result => return Ok(result?),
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
        let tools = std::mem::take(&mut self.request.tools);
        let prompt = compile(self.run, self.halvings).await?;
        (self.trace, self.request) = (prompt.trace(), Request { tools, ..prompt.into_request() });
        self.request.turns.extend(own);
        Ok(())
    }
}

async fn compile(run: &Context<'_>, halvings: u32) -> Result<Prompt, Failure> {
    Ok(Prompt::compile_in(run, &run.config.prompt.halved(halvings), halvings == 0).await?)
}
