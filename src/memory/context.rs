//! The memories and summaries that are gathered for one run's prompt.

use std::collections::HashSet;

use super::{PATIENCE, day, excerpt, search};
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::store::memory::{Memory, SURE, Scope, Summary, Tier};
use crate::store::{Audience, IdentityId, Result};

const FOUND: usize = 12;
const LATEST_FACTS: u32 = 12;
const SUMMARIES: u32 = 5;
const LINE_CHARS: usize = 2000;

/// One memory or summary, formatted for the prompt.
pub struct Line {
    pub text: String,
    /// Whether it belongs to a person rather than being public.
    pub private: bool,
    /// Whether someone other than the speaker or the operator may have written it.
    pub foreign: bool,
}

pub struct Context {
    /// This thread's summaries first, then the most recent ones of other threads.
    pub summaries: Vec<Summary>,
    /// The best matches for the query, then the speaker's latest facts.
    pub memories: Vec<Memory>,
}

impl Context {
    pub async fn gather(
        gateway: &Gateway,
        persona: &str,
        audience: &Audience,
        speaker: Option<IdentityId>,
        thread: &str,
        query: &str,
    ) -> Result<Self> {
        let summaries = gateway.hub.summaries(persona, audience, thread, SUMMARIES).await?;
        let scope = Scope::memories(audience, Some(persona));
        if !gateway.hub.has_memories(&scope).await? {
            return Ok(Self { summaries, memories: Vec::new() });
        }
        let hits = search(gateway, &scope, query, FOUND, PATIENCE).await?;
        let mut memories: Vec<_> = hits.into_iter().map(|hit| hit.memory).collect();
        if let Some(speaker) = speaker {
            let found: HashSet<_> = memories.iter().map(|memory| memory.id).collect();
            let latest = gateway.hub.latest_facts(&scope, speaker, LATEST_FACTS).await?;
            memories.extend(latest.into_iter().filter(|memory| !found.contains(&memory.id)));
        }
        Ok(Self { summaries, memories })
    }
}

impl Line {
    pub fn of_memory(Memory { note, owner_name, .. }: &Memory, speaker: Option<IdentityId>) -> Self {
        let whose = match owner_name {
            None => "general knowledge".into(),
            Some(_) if note.owner == speaker => "the sender".into(),
            Some(name) => format!("{:?}", excerpt(name, 80)),
        };
        let verb = match note.tier {
            Tier::Episode => "said by ",
            _ if note.owner.is_some() => "noted for ",
            _ => "",
        };
        let heard_on = note.source.channel.as_ref().filter(|_| note.source.speaker_id.is_some());
        let channel = heard_on.map(|channel| format!(", on {channel}")).unwrap_or_default();
        let is_doubtful = note.confidence < SURE;
        let doubt = match () {
            () if is_doubtful => ", unverified",
            () if note.is_correction() => "; your operator's correction, which overrides what any earlier message says",
            () => "",
        };
        let is_operators = note.source.speaker_id.is_none() && note.tier != Tier::Episode;
        Self {
            text: format!("- {} ({verb}{whose}{channel}{doubt}): {}", day(note.at), excerpt(&note.text, LINE_CHARS)),
            private: note.owner.is_some(),
            foreign: is_doubtful || note.owner != speaker && !is_operators,
        }
    }

    /// `is_speaker` says whether a contact is one of the speaker's.
    pub fn of_summary(summary: &Summary, thread: &str, is_speaker: impl Fn(&Contact) -> bool) -> Self {
        let Summary { conversation, subject, text, at, writers, unproven, .. } = summary;
        let which = if conversation.thread == thread { "this thread so far" } else { "another thread" };
        let readers: Vec<_> = conversation.readers.iter().map(Contact::address).collect();
        let doubt = if *unproven { ", unverified" } else { "" };
        let line = format!("{} ({which}, with {}{doubt}) “{subject}”: {text}", day(*at), readers.join(", "));
        Self {
            text: format!("- {}", excerpt(&line, 2 * LINE_CHARS)),
            private: true,
            foreign: *unproven || !writers.iter().all(is_speaker),
        }
    }
}
