//! A run that changes nothing: no journal, no budget, and no tool that has an effect.

use std::time::Instant;

use postal::retry::Failure;
use serde::Serialize;

use super::tools::{self, StandIn};
use super::{Context, Prompt, Run, Scene};
use crate::model::{Request, Turn};
use crate::store::{RunReport, ToolEvent};

#[derive(Default, Serialize)]
pub struct Rehearsal {
    /// `None` if the persona stays silent.
    pub reply: Option<String>,
    /// Each as `tool {arguments}`.
    pub calls: Vec<String>,
    pub run: RunReport,
}

impl Run<'_> {
    /// A tool that was called for this message before gives its `recorded` result again.
    pub async fn rehearse(&self, scene: Scene, recorded: Vec<ToolEvent>) -> Result<Rehearsal, Failure> {
        let run = &Context::from(self);
        let (began, model, is_past) = (Instant::now(), run.model(), scene.until.is_some());
        let prompt = Prompt::compile_scene(run, scene, &run.config.prompt, false).await?;
        let mut stand_in = StandIn::new(prompt.exposure, recorded, is_past);
        let mut request = Request { tools: tools::specs(run, prompt.exposure).await, ..prompt.into_request() };
        let mut rehearsal =
            Rehearsal { run: RunReport { model: model.describe(), ..RunReport::default() }, ..Rehearsal::default() };
        for _ in 0..=run.config.tools.max_turns {
            request.may_be_empty = stand_in.effects.reply.is_some();
            let response = run.complete(&request).await?;
            rehearsal.run.count(response.usage.input, response.usage.output);
            if response.calls.is_empty() {
                rehearsal.reply = Some(response.text);
                break;
            }
            request.turns.push(Turn::Assistant { text: response.text, calls: response.calls.clone() });
            for call in response.calls {
                rehearsal.calls.push(format!("{} {}", call.name, call.arguments));
                let text = stand_in.call(run, &call).await?;
                request.turns.push(Turn::ToolResult { call_id: call.id, name: call.name, text });
            }
            if stand_in.effects.ended {
                break;
            }
        }
        rehearsal.run.millis = began.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
        Ok(Rehearsal { reply: stand_in.effects.reply.map(|reply| reply.text).or(rehearsal.reply), ..rehearsal })
    }
}
