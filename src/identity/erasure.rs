//! Reports what an erasure deletes and what it leaves, both as a preview and as a result.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::counting::counted;
use crate::gateway::Gateway;
use crate::store::erasure::{MemoriesAbout, Plan, Traces};
use crate::store::identities::Identity;
use crate::store::memory::MemoryId;
use crate::store::{Direction, Record};

#[derive(Default, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forgotten {
    pub messages_erased: usize,
    /// Others' messages, which keep their writers' own words.
    pub messages_redacted: usize,
    /// Mail for others that showed the person, and had not left yet.
    pub unsent_withdrawn: usize,
    /// Files that people or tools wrote, and that still hold their name or address.
    #[schema(value_type = Vec<String>)]
    pub still_mentioned_in: Vec<PathBuf>,
}

impl Forgotten {
    pub fn describe(&self, who: &str) -> String {
        let Self { messages_erased, messages_redacted, unsent_withdrawn, still_mentioned_in } = self;
        let mut lines = vec![format!(
            "Erased {who} and {messages_erased} messages, and took them out of {messages_redacted} messages by others."
        )];
        if *unsent_withdrawn > 0 {
            lines.push(format!("{unsent_withdrawn} mails for others showed them, and will not be sent."));
        }
        let review = |file: &PathBuf| format!("Still named in {}; review it yourself.", file.display());
        lines.extend(still_mentioned_in.iter().map(review));
        lines.join("\n")
    }
}

/// As [`Forgotten`], with what it has no fields for.
#[derive(Default, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Erasure {
    #[serde(flatten)]
    pub forgotten: Forgotten,
    /// Of `messagesErased`, the replies that went to other people and may repeat them. Each leaves a mark.
    pub replies_to_others: usize,
    /// The threads of those replies.
    pub threads_marked: BTreeSet<String>,
    pub memories_erased: usize,
    /// Other people's memories that hold one of their addresses, or are facts about this organisation or place.
    pub others_memories_erased: usize,
    /// How many people those belong to.
    pub others_affected: usize,
    /// Errands with them that were under way, and end without a word to anyone.
    pub errands_ended: usize,
    /// Meetings with them that are still to come. They are not cancelled, and the persona can no longer change them.
    pub meetings_forgotten: usize,
    /// Saved tests that name them, or were made from their threads.
    pub tests_erased: usize,
    /// Threads that stay and hold a part of their name, which may be somebody else's too.
    pub still_named_in_threads: BTreeSet<String>,
    /// The threads of summaries that stay and hold a part of their name.
    pub still_named_in_summaries: BTreeSet<String>,
    /// Memories that stay and hold a part of their name.
    #[schema(value_type = Vec<i64>)]
    pub still_named_in_memories: Vec<MemoryId>,
}

impl Erasure {
    /// Returns a line of text for each kind of thing that is erased.
    pub fn losses(&self) -> Vec<String> {
        let Forgotten { messages_erased, messages_redacted, unsent_withdrawn, .. } = self.forgotten;
        let (replies, others) = (self.replies_to_others, self.others_memories_erased);
        let threads = counted(self.threads_marked.len(), "thread", "threads");
        let owners = counted(self.others_affected, "other person", "other people");
        let lines = [
            (messages_erased - replies, "message from or to them", "messages from or to them", String::new()),
            (self.memories_erased, "memory of theirs", "memories of theirs", String::new()),
            (others, "memory about them", "memories about them", format!(", public or remembered for {owners}")),
            (
                replies,
                "reply",
                "replies",
                format!(" to other people that may repeat them, in {threads}; each leaves a mark"),
            ),
            (
                messages_redacted,
                "message",
                "messages",
                " by others: only the quotes, and their name and address".into(),
            ),
            (unsent_withdrawn, "mail", "mails", " for others that showed them, and will not be sent".into()),
            (self.errands_ended, "errand", "errands", " under way with them; nobody is told of the end".into()),
            (self.meetings_forgotten, "meeting", "meetings", " to come with them; no cancellation is sent".into()),
            (self.tests_erased, "saved test", "saved tests", " made from their threads".into()),
        ];
        let lines = lines.into_iter().filter(|(count, ..)| *count > 0);
        lines.map(|(count, one, many, rest)| counted(count, one, many) + &rest).collect()
    }

    /// Returns a line of text for each kind of place that may still name the person.
    pub fn leftovers(&self) -> Vec<String> {
        let threads = self.still_named_in_threads.iter().cloned().collect::<Vec<_>>();
        let summaries = self.still_named_in_summaries.iter().cloned().collect();
        let memories = self.still_named_in_memories.iter().map(ToString::to_string).collect();
        let files = self.forgotten.still_mentioned_in.iter().map(|file| file.display().to_string()).collect();
        let lists =
            [("Threads", threads), ("The summaries of threads", summaries), ("Memories", memories), ("Files", files)]
                .into_iter();
        lists.filter(|(_, list)| !list.is_empty()).map(|(what, list)| format!("{what}: {}", list.join(", "))).collect()
    }
}

pub(super) fn tests_about(gateway: &Gateway, traces: &Traces, threads: &[String]) -> Vec<PathBuf> {
    let is_about_them = |file: &PathBuf| {
        let text = postal::files::read_text(file).unwrap_or_default();
        traces.are_in(&text) || threads.iter().any(|thread| text.contains(thread))
    };
    gateway.personas.all().iter().flat_map(|it| crate::saved_tests::files(it)).filter(is_about_them).collect()
}

pub(super) async fn report(
    gateway: &Gateway,
    identity: &Identity,
    traces: &Traces,
    plans: &[(String, Plan)],
) -> Result<Erasure> {
    let MemoriesAbout { own, others, owners, naming, naming_summaries } =
        gateway.hub.memories_about(identity.id, traces).await?;
    let (errands_ended, meetings_forgotten) = gateway.hub.plans_with(traces).await?;
    let erased = || plans.iter().flat_map(|(_, plan)| &plan.erased);
    let went_to_others = |record: &&Record| {
        record.direction == Direction::Outbound && !record.message.parties.iter().all(|to| traces.contacts.contains(to))
    };
    let changed: BTreeSet<_> =
        erased().chain(plans.iter().flat_map(|(_, plan)| &plan.redacted)).map(|it| &it.thread).collect();
    let is_changed = |thread: &String| changed.contains(thread);
    let messages_redacted = plans.iter().map(|(_, plan)| plan.redacted.len()).sum();
    Ok(Erasure {
        forgotten: Forgotten { messages_erased: erased().count(), messages_redacted, ..Forgotten::default() },
        replies_to_others: erased().filter(went_to_others).count(),
        threads_marked: erased().filter(went_to_others).map(|record| record.thread.clone()).collect(),
        memories_erased: own,
        others_memories_erased: others,
        others_affected: owners,
        errands_ended,
        meetings_forgotten,
        tests_erased: tests_about(gateway, traces, &Vec::from_iter(changed.iter().copied().cloned())).len(),
        still_named_in_threads: plans.iter().flat_map(|(_, plan)| plan.naming.clone()).collect(),
        still_named_in_summaries: naming_summaries.into_iter().filter(|thread| !is_changed(thread)).collect(),
        still_named_in_memories: naming,
    })
}
