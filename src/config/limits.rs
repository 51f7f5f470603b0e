use std::num::{NonZeroU32, NonZeroUsize};

use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// `false` lifts rate limits and reply budgets; size limits stay.
    pub enabled: bool,
    pub replies_per_hour: u32,
    pub thread_replies_per_day: u32,
    pub reply_recipients: NonZeroUsize,
    /// How many mails may pass between agents before a person has to write again.
    pub agent_hops: u8,
    /// How many may wait for one sender and persona.
    pub follow_ups: u32,
    pub concurrent_runs: NonZeroUsize,
    pub persona_tokens_per_day: NonZeroU32,
    pub stranger_tokens_per_day: NonZeroU32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            enabled: true,
            replies_per_hour: 60,
            thread_replies_per_day: 60,
            reply_recipients: const { NonZeroUsize::new(10).unwrap() },
            agent_hops: 6,
            follow_ups: 10,
            concurrent_runs: const { NonZeroUsize::new(64).unwrap() },
            persona_tokens_per_day: const { NonZeroU32::new(10_000_000).unwrap() },
            stranger_tokens_per_day: const { NonZeroU32::new(500_000).unwrap() },
        }
    }
}
