//! Finds the operator's texts that exceed their prompt budget and are therefore truncated.

use super::layers::wrap;
use crate::gateway::Gateway;
use crate::model::estimate_tokens;
use crate::persona::{PERSONALITY_FILE, Persona};
use crate::{identity, memory};

pub(crate) struct Overrun {
    /// The text's name in the editor, such as `channelPersonas.email`.
    pub piece: String,
    tokens: usize,
    budget: usize,
    key: &'static str,
}

impl std::fmt::Display for Overrun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { piece, tokens, budget, key } = self;
        write!(
            f,
            "{piece} has about {tokens} tokens and `prompt.{key}` allows {budget}, so the model never sees its end"
        )
    }
}

pub(crate) fn overruns(gateway: &Gateway, persona: &Persona) -> Vec<Overrun> {
    let (budgets, profile) = (&gateway.config.prompt, &persona.profile);
    let beside_traits = budgets.persona.saturating_sub(estimate_tokens(&identity::persona_guidance(profile)) + 1);
    let notes = memory::notes(&gateway.workspace, persona.id()).unwrap_or_default();
    let mut texts = vec![
        (PERSONALITY_FILE.into(), persona.personality().to_string(), beside_traits, "persona"),
        ("extraFiles".into(), persona.extra_files().iter().map(wrap).collect(), budgets.files, "files"),
        ("active.md".into(), notes, budgets.notes, "notes"),
    ];
    let overlay = |(channel, text): (&String, &String)| {
        (format!("channelPersonas.{}", channel.to_lowercase()), text.clone(), budgets.channel, "channel")
    };
    texts.extend(profile.channel_personas.iter().map(overlay));
    let measure = |(piece, text, budget, key): (_, String, _, _)| Overrun {
        piece,
        tokens: estimate_tokens(text.trim()),
        budget,
        key,
    };
    texts.into_iter().map(measure).filter(|text| text.tokens > text.budget).collect()
}
