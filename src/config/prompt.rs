use serde::Deserialize;

/// The most tokens that each part of a prompt may take.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budgets {
    pub directives: usize,
    pub persona: usize,
    pub knowledge: usize,
    pub channel: usize,
    pub history: usize,
    pub message: usize,
    pub attachments: usize,
}

impl Default for Budgets {
    fn default() -> Self {
        Self {
            directives: 1_000,
            persona: 4_000,
            knowledge: 8_000,
            channel: 500,
            history: 8_000,
            message: 8_000,
            attachments: 8_000,
        }
    }
}
