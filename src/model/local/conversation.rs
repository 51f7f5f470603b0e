//! How a larger embedded model replies: from the same prompt as a hosted one, but without tools.

use std::time::Instant;

use anyhow::Result;
use postal::retry::Failure;
use serde::Deserialize;

use super::catalog::{self, Source, WRITERS};
use super::writer::{self, Limits, Stop};
use crate::model::{CallError, Choice, Error, LARGE_WRITER, Request, Response, Settings, Turn};

/// The default context is small: a prompt this long takes minutes, and the 1.7B model needs 0.4 MB for each token.
const USUAL_CONTEXT: usize = 4096;
const LARGE_WRITER_CONTEXT: usize = 8192;
const USUAL_ANSWER_TOKENS: u32 = 400;
/// Only larger models get the full prompt. This is just above the default model, which cannot follow one.
const FEWEST_PARAMETERS: usize = 400_000_000;

#[derive(Deserialize)]
struct Shape {
    hidden_size: usize,
    num_hidden_layers: usize,
    max_position_embeddings: Option<usize>,
}

/// Returns the context size to use, in tokens, or `None` if the model is too small for the full prompt.
pub fn context(choice: Choice<'_>) -> Result<Option<usize>> {
    let wanted = choice.tuning.context_tokens.map_or(USUAL_CONTEXT, |tokens| tokens.get() as usize);
    Ok(trained_context(choice.model_name())?.map(|most| most.min(wanted)))
}

pub(super) fn trained_context(name: &str) -> Result<Option<usize>> {
    let shape: Shape = match catalog::find(name, &WRITERS)? {
        Source::Hub(model) => return Ok((model.name == LARGE_WRITER).then_some(LARGE_WRITER_CONTEXT)),
        Source::Folder(folder) => catalog::read_config(&folder)?,
    };
    // A transformer layer has about 12 × hidden_size² parameters.
    let parameters = shape.hidden_size.saturating_pow(2).saturating_mul(shape.num_hidden_layers).saturating_mul(12);
    Ok((parameters > FEWEST_PARAMETERS).then(|| shape.max_position_embeddings.unwrap_or(USUAL_CONTEXT)))
}

pub async fn converse(settings: &Settings, context: usize, request: &Request) -> Result<Response, CallError> {
    let (name, answer) = (settings.model_name(), settings.max_output_tokens.unwrap_or(USUAL_ANSWER_TOKENS));
    let (messages, timeout) = (messages(request), settings.timeout);
    // Callers queue for the model, so the timeout starts only when this one's turn comes.
    let written = writer::with(name, move |writer| {
        writer.reply(&messages, Limits { context, answer, deadline: Instant::now().checked_add(timeout) })
    });
    let (text, usage, stop) = written.await.map_err(Failure::temporary)?;
    let detail = |problem: &str| format!("{}: {problem}", settings.describe());
    match stop {
        Stop::Finished if text.trim().is_empty() && !request.may_be_empty => {
            Err(Failure::permanent(detail("the answer was empty")).into())
        }
        Stop::Finished => Ok(Response { text: text.trim().into(), calls: Vec::new(), usage }),
        Stop::NoRoom => Err(Error::TooLarge(detail(&format!("the prompt does not fit {context} tokens"))).into()),
        Stop::CutOff => Err(CallError::CutOff { detail: detail("its answer was cut off at max_output_tokens"), usage }),
        Stop::OutOfTime => Err(Failure::temporary(detail(&format!("no answer within {timeout:?}"))).into()),
    }
}

/// Returns the request as pairs of role and text, without the tool calls and results of earlier runs.
fn messages(request: &Request) -> Vec<(&'static str, String)> {
    let turns = request.turns.iter().filter_map(|turn| match turn {
        Turn::User { text, .. } => Some(("user", text.clone())),
        Turn::Assistant { text, .. } if !text.is_empty() => Some(("assistant", text.clone())),
        _ => None,
    });
    std::iter::once(("system", request.system.join("\n\n"))).chain(turns).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Settings for the smallest model, which has the same tokenizer and chat template as the large one.
    fn small(max_output_tokens: u32) -> Settings {
        Settings {
            name: Some(WRITERS[1].name.into()),
            max_output_tokens: Some(max_output_tokens),
            ..Settings::default()
        }
    }

    fn asking(text: &str) -> Request {
        let turns = vec![Turn::User { text: text.into(), images: Vec::new() }];
        Request { system: vec!["You are Marlow, a helpful assistant.".into()], turns, ..Request::default() }
    }

    #[tokio::test]
    async fn it_reads_its_persona_and_keeps_within_its_limits() {
        let question = asking("What is your name? Answer in one word.");
        let answer = converse(&small(60), 200, &question).await.unwrap();
        assert!(answer.text.contains("Marlow"), "{}", answer.text);
        assert!(matches!(converse(&small(1), 200, &question).await, Err(CallError::CutOff { .. })));
        assert!(matches!(converse(&small(60), 70, &question).await, Err(CallError::Error(Error::TooLarge(_)))));
    }

    #[test]
    fn a_folder_gets_the_real_prompt_if_its_model_is_larger_than_the_default() {
        let folder = tempfile::tempdir().unwrap();
        for (hidden_size, layers, expected) in [(960, 32, None), (2048, 24, Some(2048))] {
            let config = serde_json::json!({"hidden_size": hidden_size, "num_hidden_layers": layers, "max_position_embeddings": 2048});
            for file in [catalog::CONFIG, catalog::TOKENIZER, catalog::WEIGHTS] {
                std::fs::write(folder.path().join(file), config.to_string()).unwrap();
            }
            let settings = Settings { name: Some(folder.path().display().to_string()), ..Settings::default() };
            assert_eq!(context((&settings).into()).unwrap(), expected);
        }
    }
}
