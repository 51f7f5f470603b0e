//! Learns from a refused request what a model does not support, so that the next request leaves it out.

use super::Server;
use super::errors::Problem;
use crate::model::{Abilities, Request, ToolSpec, Turn};

const NO_TOOLS: [&str; 5] = [
    "does not support tools",    // Ollama
    "that support tool use",     // OpenRouter
    "requires --jinja",          // llama.cpp
    "--enable-auto-tool-choice", // vLLM
    "tools is not supported",    // OpenAI
];
/// Phrases that suggest a tool was refused. Providers identify that tool in different ways, or not at all.
const ABOUT_A_TOOL: [&str; 6] = ["schema", "tools.", "tools[", "tool parameter", "function_declarations", "grammar"];

/// Updates `abilities` from `problem`. Returns whether the request is worth sending again.
pub async fn learn(server: &Server<'_>, problem: &Problem, abilities: &mut Abilities, request: &Request) -> bool {
    if let Some(context) = problem.context_size() {
        abilities.context = Some(abilities.context.map_or(context, |known| known.min(context)));
        return false;
    }
    let offered: Vec<_> = abilities.usable(&request.tools).cloned().collect();
    if !matches!(problem.status, Some(400 | 404 | 422 | 500)) {
        false
    } else if problem.says(&["reasoning_content"]) && problem.says(&["passed back", "missing"]) {
        !std::mem::replace(&mut abilities.demands_reasoning, true)
    } else if !offered.is_empty() && problem.says(&NO_TOOLS) {
        tracing::warn!(model = server.choice.describe(), "the model takes no tools, so it answers without them");
        abilities.lacks_tools = true;
        true
    } else if !offered.is_empty() && problem.says(&ABOUT_A_TOOL) {
        let refused = refused_among(server, abilities, &offered).await;
        let has_found_some = !refused.is_empty();
        abilities.refused_tools.extend(refused);
        has_found_some
    } else {
        false
    }
}

/// Finds the refused tools by bisection. The trial requests contain no mail.
async fn refused_among(server: &Server<'_>, abilities: &Abilities, tools: &[ToolSpec]) -> Vec<(ToolSpec, String)> {
    let (mut suspects, mut refused) = (vec![tools], Vec::new());
    while let Some(tools) = suspects.pop() {
        let turns = vec![Turn::User { text: "Say OK.".into(), images: Vec::new() }];
        let trial = Request { turns, tools: tools.to_vec(), ..Request::default() };
        match (server.send(&server.call(abilities, &trial)).await, tools) {
            (Ok(_), _) => {}
            (Err(problem), _) if !problem.says(&ABOUT_A_TOOL) => break,
            (Err(problem), [tool]) => refused.push((tool.clone(), server.endpoint.redact(&problem.message))),
            (Err(_), _) => suspects.extend(tools.chunks(tools.len().div_ceil(2))),
        }
    }
    refused
}
