//! The `[prompt]` table.

use serde::Deserialize;

/// The most tokens that each part of a prompt may take.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budgets {
    pub directives: usize,
    pub persona: usize,
    pub files: usize,
    pub knowledge: usize,
    pub notes: usize,
    pub channel: usize,
    pub memory: usize,
    pub history: usize,
    pub message: usize,
    pub attachments: usize,
}

impl Default for Budgets {
    fn default() -> Self {
        Self {
            directives: 1_000,
            persona: 4_000,
            files: 4_000,
            knowledge: 8_000,
            notes: 2_000,
            channel: 500,
            memory: 3_000,
            history: 8_000,
            message: 8_000,
            attachments: 8_000,
        }
    }
}

impl Budgets {
    /// Returns the most tokens that one prompt can hold.
    pub(crate) fn total(self) -> usize {
        let Self { directives, persona, files, knowledge, notes, channel, memory, history, message, attachments } =
            self;
        let parts = [directives, persona, files, knowledge, notes, channel, memory, history, message, attachments];
        parts.into_iter().fold(1, usize::saturating_add)
    }

    /// Halves the budgets `times` times, after a model found the prompt too large. Instructions keep their budgets.
    pub fn halved(self, times: u32) -> Self {
        Self {
            files: self.files >> times,
            knowledge: self.knowledge >> times,
            memory: self.memory >> times,
            history: self.history >> times,
            message: self.message >> times,
            attachments: self.attachments >> times,
            ..self
        }
    }
}
