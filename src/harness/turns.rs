//! A run's loop of model turns and tool calls. A response that calls tools is journaled first, so a rerun can resume.

use std::time::Instant;

use postal::retry::Failure;

use super::exchange::Exchange;
use super::review::{self, Review};
use super::tools::Session;
use super::{Answer, Context, Reply, Scene};
use crate::checks::Fault;
use crate::model::Turn;
use crate::store::RunReport;

/// Extra turns after the limit: one in which the model is told of the limit, and one for its answer.
const TURNS_TO_WIND_UP: usize = 2;

pub async fn converse(mut run: Context<'_>) -> Result<(Answer, Review), Failure> {
    let began = Instant::now();
    let scene = Scene::before(&run).await?;
    run.has_files |= scene.history.iter().flat_map(|it| &it.message.attachments).any(|it| it.file.is_some());
    let run = &run;
    let mut report = RunReport { model: run.model().describe(), ..RunReport::default() };
    let mut session = Session::open(run).await?;
    let mut exchange = Exchange::open(run, scene, true).await?;
    let reply = checked_reply(run, &mut exchange, &mut session, &mut report).await;
    let calls = session.own_calls();
    // The calls are filed even if the run failed, because their effects have already happened.
    session.file().await?;
    let (reply, faults) = reply?;
    let review = Review { faults, gap: review::gap(run, &exchange, &calls, reply.is_some()) };
    report.millis = began.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
    let (hand_off, holds_calls) = (session.effects.hand_off, session.effects.holds_calls);
    Ok((Answer { reply, hand_off, holds_calls, report, trace: exchange.trace }, review))
}

/// Returns the reply and its faults. If the first reply fails a check, the model gets one chance to rewrite it.
async fn checked_reply(
    run: &Context<'_>,
    exchange: &mut Exchange<'_>,
    session: &mut Session<'_>,
    report: &mut RunReport,
) -> Result<(Option<Reply>, Vec<Fault>), Failure> {
    let mut first: Option<(Reply, Vec<Fault>)> = None;
    loop {
        let last_words = take_turns(run, exchange, session, report).await?.filter(|text| !text.is_empty());
        let reply = session.effects.reply.take().or(last_words.map(|text| Reply { text, ..Reply::default() }));
        let mut reply = match (reply, &first) {
            (Some(reply), _) if !session.effects.holds_calls || session.effects.hand_off.is_some() => reply,
            // If the rewrite produces no reply, the first reply is returned with its faults.
            _ => return Ok(first.map_or((None, Vec::new()), |(reply, faults)| (Some(reply), faults))),
        };
        let faults = review::faults(run, exchange, &reply.text, report).await;
        if let Some((first, _)) = first.as_ref().filter(|_| reply.attachments.is_empty()) {
            reply.attachments.clone_from(&first.attachments);
        }
        // The embedded model ignores the request to rewrite, and would produce the same reply again.
        if faults.is_empty() || first.is_some() || run.model().is_embedded() {
            return Ok((Some(reply), faults));
        }
        exchange.push(Turn::Assistant { text: reply.text.clone(), calls: Vec::new() });
        exchange.push(review::request_to_mend(&faults));
        (first, session.effects.ended) = (Some((reply, faults)), false);
    }
}

/// Runs turns until the model stops calling tools. Returns its final text, or `None` if a tool decided the outcome.
async fn take_turns(
    run: &Context<'_>,
    exchange: &mut Exchange<'_>,
    session: &mut Session<'_>,
    report: &mut RunReport,
) -> Result<Option<String>, Failure> {
    let turns = run.config.tools.max_turns.saturating_add(TURNS_TO_WIND_UP);
    for turn in 1..=turns {
        // An empty response is then acceptable, because models often have nothing to add after sending their mail.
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
