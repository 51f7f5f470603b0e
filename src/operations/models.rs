//! The models that are in use, and whether they answer.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use crate::gateway::Gateway;
use crate::model::{CallError, Choice, Request, Settings, ToolSpec, Turn};
use crate::persona::Persona;

const TRIAL_TOOL: &str = "check_connection";

/// The result of a test request that the model answered.
pub(crate) struct Trial {
    pub summary: String,
    /// The problems that the test found, each with its suggested fix.
    pub shortfalls: Vec<(String, &'static str)>,
}

/// Returns one persona for each distinct model: the first persona that uses it.
pub fn users(gateway: &Gateway) -> Vec<Arc<Persona>> {
    let mut users = Vec::<Arc<Persona>>::new();
    for persona in gateway.personas.all().into_iter().filter(|persona| gateway.has_model(persona)) {
        if users.iter().all(|user| gateway.choice_of(user) != gateway.choice_of(&persona)) {
            users.push(persona);
        }
    }
    users
}

/// Sends the model a test request and returns a summary. The embedded model is not called, since it may need a
/// download.
pub async fn probe(gateway: &Gateway, model: &Settings) -> Result<String> {
    Ok(try_out(gateway, model.into(), Vec::new()).await?.summary)
}

/// Tests a model by offering `tools` as a run would, plus a dummy tool that it is asked to call. No tool is executed.
pub(crate) async fn try_out(gateway: &Gateway, model: Choice<'_>, mut tools: Vec<ToolSpec>) -> Result<Trial> {
    model.check().map_err(anyhow::Error::msg)?;
    let (name, own_tools) = (model.describe(), tools.len());
    if model.is_embedded() || model.is_none() {
        return Ok(Trial { summary: name, shortfalls: Vec::new() });
    }
    gateway.models.forget(model);
    let (description, schema) = ("Checks the connection.".into(), json!({"type": "object", "properties": {}}));
    tools.push(ToolSpec { name: TRIAL_TOOL.into(), description, schema });
    let text = format!("Call the tool {TRIAL_TOOL}, and then tell me its result in one short sentence.");
    let (system, turns) = (vec!["You are being tested.".into()], vec![Turn::User { text, images: Vec::new() }]);
    let mut request = Request { system, turns, tools, ..Request::default() };
    let first = gateway.models.ask(model, &request).await.map_err(CallError::into_error)?;
    let has_called = !first.calls.is_empty();
    if has_called {
        request.turns.push(Turn::Assistant { text: first.text, calls: first.calls.clone() });
        let results = first.calls.into_iter();
        request.turns.extend(results.map(|call| Turn::ToolResult {
            call_id: call.id,
            name: call.name,
            text: "OK".into(),
        }));
        gateway.models.ask(model, &request).await.map_err(CallError::into_error)?;
    }

    let abilities = gateway.models.abilities(model).await?;
    let mut shortfalls = Vec::new();
    for (tool, reason) in &abilities.refused_tools {
        let fix = "correct its schema, or withdraw its grant; mail is answered without it";
        shortfalls.push((format!("{name} refuses the tool {}: {reason}", tool.name), fix));
    }
    if abilities.lacks_tools {
        shortfalls.push((format!("{name} takes no tools"), "it answers without them; choose another if it needs them"));
    } else if !has_called {
        shortfalls.push((format!("{name} called no tool when asked to"), "choose a stronger model if it needs tools"));
    }
    let context = abilities.context.map(|tokens| format!(", in a context of {tokens} tokens")).unwrap_or_default();
    let taken = own_tools.saturating_sub(abilities.refused_tools.len());
    let tools = if has_called {
        format!("; it takes {taken} tools, and made a call and read its result")
    } else {
        String::new()
    };
    Ok(Trial { summary: format!("{name} answers{context}{tools}"), shortfalls })
}
