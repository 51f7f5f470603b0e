//! A synthesis's call to the model, charged to the budgets of the run that queued it.

use postal::retry::Failure;
use serde_json::Value;

use crate::gateway::Gateway;
use crate::model::{self, CallError, Choice, Request, Response, Turn};
use crate::store::memory::Synthesis;

/// Enough for some hours of the default backoff. It is limited because an empty answer counts as a temporary failure,
/// and costs tokens each time.
const ATTEMPTS: u32 = 10;

/// Returns the model's answer, or `None` if there is no model or the call has failed and will not be retried.
pub async fn ask(
    gateway: &Gateway,
    model: Option<Choice<'_>>,
    synthesis: &Synthesis,
    instructions: &str,
    text: String,
    json_schema: Option<Value>,
) -> Result<Option<String>, Failure> {
    let Some(model) = model else { return Ok(None) };
    let turns = vec![Turn::User { text, images: Vec::new() }];
    let request = Request { system: vec![instructions.into()], turns, json_schema, ..Request::default() };
    match gateway.models.ask(model, &request).await {
        Ok(Response { text, usage, .. }) => {
            gateway.hub.charge_synthesis_for(synthesis, usage.input, usage.output).await?;
            Ok(Some(text).filter(|text| !text.trim().is_empty()))
        }
        Err(CallError::Error(model::Error::Failed(failure @ Failure::Temporary { .. })))
            if synthesis.attempts + 1 < ATTEMPTS =>
        {
            Err(failure)
        }
        Err(setback) => {
            if let CallError::CutOff { usage, .. } = &setback {
                gateway.hub.charge_synthesis_for(synthesis, usage.input, usage.output).await?;
            }
            let error = setback.into_error();
            tracing::warn!(%error, thread = synthesis.conversation.thread, "synthesis goes on without the model");
            Ok(None)
        }
    }
}
