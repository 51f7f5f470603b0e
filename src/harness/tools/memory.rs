//! `remember` writes for the speaker, and `recall` reads for the audience.

use serde::Deserialize;

use super::{Builtin, Done, Error, Invocation, Parameter, Roles};
use crate::harness::conversation::defuse;
use crate::memory::{self, DOUBTFUL_CONFIDENCE, Line, Statement};
use crate::store::now;

const RECALLED: usize = 15;

pub const REMEMBER: Builtin = Builtin {
    parameters: &[
        Parameter::text("text", "One fact, in a sentence that makes sense alone."),
        Parameter::text("predicate", "With `object`, lets a later fact replace this one, such as lives_in.").optional(),
        Parameter::text("object", "Such as Oslo.").optional(),
    ],
    grant: Roles::Anyone,
    is_of_use: |run| run.standing().identity.is_some(),
    ..Builtin::new("remember", "Note something for later conversations with this sender.", |call| {
        Box::pin(remember(call))
    })
};

pub const RECALL: Builtin = Builtin {
    parameters: &[Parameter::text("query", "A question, or words to look for.")],
    grant: Roles::Anyone,
    ..Builtin::new("recall", "Search what you remember and your readers may know.", |call| Box::pin(recall(call)))
};

async fn remember(call: &Invocation<'_>) -> Result<Done, Error> {
    let run = call.run;
    let owner = run.standing().identity.ok_or_else(|| Error::refused("there is nobody to remember it for."))?;
    let mut base = memory::heard("remember", run.persona.id(), owner, run.id(), &run.envelope.message, now());
    if call.exposure.foreign {
        base.confidence = DOUBTFUL_CONFIDENCE;
    }
    // Without the types, so that a call makes no identities.
    let Statement { text, predicate, object, .. } = call.arguments()?;
    let note = Statement { text, predicate, object, ..Statement::default() }.into_note(base).map_err(Error::refused)?;
    run.remember(note).await?;
    Ok(Done::text("Remembered."))
}

async fn recall(call: &Invocation<'_>) -> Result<Done, Error> {
    #[derive(Deserialize)]
    struct Arguments {
        query: String,
    }
    let hits = call.run.recall(&call.arguments::<Arguments>()?.query, RECALLED).await?;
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
