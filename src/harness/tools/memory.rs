//! `remember` stores a memory about the speaker, and `recall` searches the memories that the audience may see.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Done, Error, Invocation, Roles};
use crate::harness::conversation::defuse;
use crate::memory::{self, DOUBTFUL_CONFIDENCE, Line, Statement};
use crate::store::now;

const RECALLED: usize = 15;

pub const REMEMBER: Builtin = Builtin {
    grant: Roles::Anyone,
    is_of_use: |run| run.standing().identity.is_some(),
    ..Builtin::new::<Fact>("remember", "Note something for later conversations with this sender.", |call| {
        Box::pin(remember(call))
    })
};

pub const RECALL: Builtin = Builtin {
    grant: Roles::Anyone,
    ..Builtin::new::<Recalling>("recall", "Search what you remember and your readers may know.", |call| {
        Box::pin(recall(call))
    })
};

#[derive(Deserialize, JsonSchema)]
struct Fact {
    /// One fact, in a sentence that makes sense alone.
    text: String,
    /// With `object`, lets a later fact replace this one, such as lives_in.
    predicate: Option<String>,
    /// Such as Oslo.
    object: Option<String>,
}

async fn remember(call: &Invocation<'_>) -> Result<Done, Error> {
    let run = call.run;
    let owner = run.standing().identity.ok_or_else(|| Error::refused("there is nobody to remember it for."))?;
    let mut base = memory::heard("remember", run.persona.id(), owner, run.id(), &run.envelope.message, now());
    if call.exposure.foreign {
        base.confidence = DOUBTFUL_CONFIDENCE;
    }
    let Fact { text, predicate, object } = call.arguments()?;
    let note = Statement { text, predicate, object, ..Statement::default() }.into_note(base).map_err(Error::refused)?;
    run.remember(note).await?;
    Ok(Done::text("Remembered."))
}

#[derive(Deserialize, JsonSchema)]
struct Recalling {
    /// A question, or words to look for.
    query: String,
}

async fn recall(call: &Invocation<'_>) -> Result<Done, Error> {
    let hits = call.run.recall(&call.arguments::<Recalling>()?.query, RECALLED).await?;
    let mut done = Done::text(if hits.is_empty() { "Nothing was found." } else { "" }).self_made();
    for Line { text, private, foreign } in
        hits.iter().map(|hit| Line::of_memory(&hit.memory, call.run.standing().identity))
    {
        done.result.text.extend([&defuse(&text), "\n"]);
        done.result.exposure.private |= private;
        done.result.exposure.foreign |= foreign;
    }
    Ok(done)
}
