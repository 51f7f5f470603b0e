//! A dry run: it writes no journal, charges no budget and runs no tool that has side effects.

use std::time::Instant;

use postal::retry::Failure;
use serde::Serialize;

use super::exchange::Exchange;
use super::tools::StandIn;
use super::{Context, Run, Scene, review, sources};
use crate::checks::Fault;
use crate::model::Turn;
use crate::store::{RunReport, ToolEvent};

#[derive(Default, Serialize)]
pub struct Rehearsal {
    /// `None` if the persona stays silent.
    pub reply: Option<String>,
    /// The tool calls, each formatted as `tool {arguments}`.
    pub calls: Vec<String>,
    pub run: RunReport,
}

/// A rehearsal with the extra details that a saved test can assert on.
#[derive(Default)]
pub(crate) struct Rehearsed {
    pub rehearsal: Rehearsal,
    pub hands_off: bool,
    /// The knowledge files that the model was shown.
    pub sources: Vec<String>,
    /// The faults that the checks find in the model's first reply.
    pub faults: Vec<Fault>,
}

impl Run<'_> {
    /// Rehearses the run. A tool that was called for this message before returns its `recorded` result.
    pub async fn rehearse(&self, scene: Scene, recorded: Vec<ToolEvent>) -> Result<Rehearsal, Failure> {
        Ok(self.rehearse_with(scene, recorded, None).await?.rehearsal)
    }

    /// Rehearses the run with a team member's `brief`, which is added after the message and outside its tags.
    pub(crate) async fn rehearse_with(
        &self,
        scene: Scene,
        recorded: Vec<ToolEvent>,
        brief: Option<String>,
    ) -> Result<Rehearsed, Failure> {
        let run = &Context::load(self).await?;
        let (began, model, is_past) = (Instant::now(), run.model(), scene.until.is_some());
        let mut exchange = Exchange::open(run, scene, false).await?;
        brief.into_iter().for_each(|text| exchange.push(Turn::User { text, images: Vec::new() }));
        let mut stand_in = StandIn::new(exchange.exposure, recorded, is_past);
        let mut rehearsal =
            Rehearsal { run: RunReport { model: model.describe(), ..RunReport::default() }, ..Rehearsal::default() };
        for _ in 0..=run.config.tools.max_turns {
            let response = exchange.ask(stand_in.effects.reply.is_some()).await?;
            rehearsal.run.count(response.usage.input, response.usage.output);
            if response.calls.is_empty() {
                rehearsal.reply = Some(response.text);
                break;
            }
            exchange.push(Turn::Assistant { text: response.text, calls: response.calls.clone() });
            for call in response.calls {
                rehearsal.calls.push(format!("{} {}", call.name, call.arguments));
                let text = stand_in.call(run, &call).await?;
                exchange.push(Turn::ToolResult { call_id: call.id, name: call.name, text });
            }
            if stand_in.effects.ended {
                break;
            }
        }
        rehearsal.run.millis = began.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
        rehearsal.reply = stand_in.effects.reply.map(|reply| reply.text).or(rehearsal.reply);
        let faults = match &rehearsal.reply {
            Some(reply) => review::faults(run, &exchange, reply, &mut rehearsal.run).await,
            None => Vec::new(),
        };
        let results = exchange
            .turns()
            .1
            .iter()
            .filter_map(|turn| if let Turn::ToolResult { text, .. } = turn { Some(text) } else { None });
        let shown =
            sources::shown_in(&exchange.trace).into_iter().chain(results.flat_map(|text| sources::tagged_in(text)));
        Ok(Rehearsed {
            rehearsal,
            hands_off: stand_in.effects.hand_off.is_some(),
            sources: shown.map(|it| it.name).collect(),
            faults,
        })
    }
}
