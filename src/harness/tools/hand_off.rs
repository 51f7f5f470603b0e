//! The persona gives a thread to a person. The worker passes it on when the run commits.

use serde::Deserialize;

use super::{Builtin, Call, Done, Error, Parameter, Roles};
use crate::gateway::Gateway;
use crate::harness::HandOff;
use crate::oversight::hand_off::colleagues;
use crate::persona::Persona;

pub const TOOL: Builtin = Builtin {
    parameters: &[
        Parameter::text("to", "The colleague's name. By default, the first.").optional(),
        Parameter::text("note", "What they need to know, and what is asked of them.").optional(),
    ],
    grant: Roles::Anyone,
    offered: |gateway, persona| colleagues(gateway, persona).next().is_some(),
    details: Some(choices),
    ..Builtin::new(
        "hand_off",
        "Give this conversation to a human colleague, when the writer asks for one or you cannot help. \
         After this reply you stay silent in it.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Deserialize)]
struct Arguments {
    to: Option<String>,
    #[serde(default)]
    note: String,
}

fn choices(gateway: &Gateway, persona: &Persona) -> String {
    format!("Colleagues: {}.", colleagues(gateway, persona).map(|(name, _)| name).collect::<Vec<_>>().join(", "))
}

async fn run(call: &Call<'_>) -> Result<Done, Error> {
    let (Arguments { to, note }, gateway, persona) = (call.arguments()?, call.run.gateway, call.run.persona);
    let wanted = to.map(|to| to.trim().to_lowercase());
    let found = colleagues(gateway, persona).find(|(name, address)| {
        wanted.as_ref().is_none_or(|wanted| *wanted == name.to_lowercase() || wanted == address.folded())
    });
    let (name, to) =
        found.ok_or_else(|| Error::refused(format!("nobody has that name. {}", choices(gateway, persona))))?;
    let hand_off = HandOff { to: to.clone(), note };
    Ok(Done::text(format!("Handed to {name}. Tell the writer that a person will answer here.")).handing_off(hand_off))
}
