//! The `hand_off` tool, which gives a thread to a person. The worker performs the hand-off when the run commits.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Done, Error, Invocation, Roles};
use crate::config::Config;
use crate::harness::HandOff;
use crate::oversight::hand_off::colleagues_of;
use crate::persona::Persona;

pub const TOOL: Builtin = Builtin {
    shows: |run, argument| argument != "to" || colleagues_of(run.config, run.persona).count() > 1,
    grant: Roles::Anyone,
    offered: |config, persona| colleagues_of(config, persona).next().is_some(),
    details: Some(choices),
    ..Builtin::new::<Arguments>(
        "hand_off",
        "Give this conversation to a human colleague, when the writer asks for one or you cannot help. \
         After this reply you stay silent in it.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The colleague's name. By default, the first.
    to: Option<String>,
    /// What they need to know, and what is asked of them.
    #[serde(default)]
    note: String,
}

fn choices(config: &Config, persona: &Persona) -> String {
    let with_topic = |name: &str| {
        let topic =
            persona.additions().hand_off_topics.iter().find(|(whose, _)| whose.trim().eq_ignore_ascii_case(name));
        topic.map_or(name.into(), |(_, topic)| format!("{name} ({})", topic.trim()))
    };
    format!(
        "Colleagues: {}.",
        colleagues_of(config, persona).map(|(name, _)| with_topic(name)).collect::<Vec<_>>().join(", ")
    )
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Arguments { to, note }, config, persona) = (call.arguments()?, call.run.config, call.run.persona);
    let wanted = to.map(|to| to.trim().to_lowercase());
    let found = colleagues_of(config, persona).find(|(name, address)| {
        wanted.as_ref().is_none_or(|wanted| *wanted == name.to_lowercase() || wanted == address.folded())
    });
    let (name, to) =
        found.ok_or_else(|| Error::refused(format!("nobody has that name. {}", choices(config, persona))))?;
    let hand_off = HandOff { to: to.clone(), note };
    Ok(Done::text(format!("Handed to {name}. Tell the writer that a person will answer here.")).handing_off(hand_off))
}
