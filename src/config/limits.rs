//! The `[limits]` table.

use std::num::{NonZeroU32, NonZeroUsize};

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::byte_budget::ByteBudget;

#[derive(Clone, Copy, Deserialize)]
#[serde(from = "Table")]
pub struct Limits {
    /// `false` lifts rate limits and reply budgets; size limits stay.
    pub enabled: bool,
    pub replies_per_hour: u32,
    pub thread_replies_per_day: u32,
    pub reply_recipients: NonZeroUsize,
    /// How many mails may pass between agents before a person has to write again.
    pub agent_hops: u8,
    /// How many follow-ups may be pending for one sender and persona.
    pub follow_ups: u32,
    pub concurrent_runs: NonZeroUsize,
    pub persona_tokens_per_day: NonZeroU32,
    pub stranger_tokens_per_day: NonZeroU32,
}

/// The keys of `[limits]` that keep junk and floods from using up the capacity for real customers.
#[derive(Deserialize)]
#[serde(from = "Table")]
pub(crate) struct FloodLimits {
    /// The percentage of a persona's daily tokens that unproven mail may use.
    pub unproven_percent: u8,
    /// How many unproven mails from one network are answered in an hour.
    pub unproven_replies_per_hour: u32,
    /// The memory budget for the attachments that runs hold.
    pub run_memory: ByteBudget,
    /// The memory budget for API request bodies. It is separate because a request may wait for a run.
    pub request_memory: ByteBudget,
}

/// `[limits]` as it is written.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    enabled: bool,
    replies_per_hour: u32,
    thread_replies_per_day: u32,
    reply_recipients: NonZeroUsize,
    agent_hops: u8,
    follow_ups: u32,
    concurrent_runs: NonZeroUsize,
    persona_tokens_per_day: NonZeroU32,
    stranger_tokens_per_day: NonZeroU32,
    #[serde(deserialize_with = "percent")]
    unproven_percent: u8,
    unproven_replies_per_hour: u32,
    memory_bytes: NonZeroUsize,
}

impl Default for Table {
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
            unproven_percent: 10,
            unproven_replies_per_hour: 10,
            memory_bytes: const { NonZeroUsize::new(200_000_000).unwrap() },
        }
    }
}

fn percent<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    Some(u8::deserialize(deserializer)?)
        .filter(|it| (1..=90).contains(it))
        .ok_or(D::Error::custom("it must be from 1 to 90"))
}

impl From<Table> for Limits {
    fn from(table: Table) -> Self {
        Self {
            enabled: table.enabled,
            replies_per_hour: table.replies_per_hour,
            thread_replies_per_day: table.thread_replies_per_day,
            reply_recipients: table.reply_recipients,
            agent_hops: table.agent_hops,
            follow_ups: table.follow_ups,
            concurrent_runs: table.concurrent_runs,
            persona_tokens_per_day: table.persona_tokens_per_day,
            stranger_tokens_per_day: table.stranger_tokens_per_day,
        }
    }
}

impl From<Table> for FloodLimits {
    fn from(Table { unproven_percent, unproven_replies_per_hour, memory_bytes, .. }: Table) -> Self {
        let (run_memory, request_memory) = (ByteBudget::of(memory_bytes.get()), ByteBudget::of(memory_bytes.get()));
        Self { unproven_percent, unproven_replies_per_hour, run_memory, request_memory }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Table::default().into()
    }
}

impl Default for FloodLimits {
    fn default() -> Self {
        Table::default().into()
    }
}
