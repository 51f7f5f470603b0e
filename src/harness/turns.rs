//! The turns of a run. A response that calls tools is journaled first, and a rerun resumes from there.

use std::time::Instant;

use postal::retry::Failure;

use super::exchange::Exchange;
use super::tools::Session;
use super::{Answer, Context, Reply, Scene};
use crate::model::Turn;
use crate::store::RunReport;

/// Past the limit on turns: one in which the model learns of it, and one to answer in.
const TURNS_TO_WIND_UP: usize = 2;

pub async fn converse(mut run: Context<'_>) -> Result<Answer, Failure> {
    let began = Instant::now();
    let scene = Scene::before(&run).await?;
    run.has_files |= scene.history.iter().flat_map(|it| &it.message.attachments).any(|it| it.file.is_some());
    let run = &run;
    let mut report = RunReport { model: run.model().describe(), ..RunReport::default() };
    let mut session = Session::open(run).await?;
    let mut exchange = Exchange::open(run, scene, true).await?;
    let last_words = take_turns(run, &mut exchange, &mut session, &mut report).await;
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
    run: &Context<'_>,
    exchange: &mut Exchange<'_>,
    session: &mut Session<'_>,
    report: &mut RunReport,
) -> Result<Option<String>, Failure> {
    let turns = run.config.tools.max_turns.saturating_add(TURNS_TO_WIND_UP);
    for turn in 1..=turns {
        // Models often have nothing to add once they have sent their mail.
        let effects = &session.effects;
        let has_acted = effects.reply.is_some() || effects.holds_calls || turn > 1 && run.envelope.route.is_none();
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
    match session.effects.reply.is_some() || session.effects.holds_calls {
        true => Ok(None),
        false => Err(Failure::permanent(format!("the model gave no answer in {turns} turns"))),
    }
}
