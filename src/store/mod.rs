//! All of the gateway's SQL. `hub.db` is the one commit point; each persona's `temporal.db` is its history.

mod accept;
mod activity;
mod agent_drafts;
mod agent_sends;
mod audience;
mod bridges;
mod budgets;
mod bursts;
mod console_keys;
mod continuing;
mod deleting;
mod desk;
mod drafts;
pub mod erasure;
mod errands;
mod events;
mod follow_ups;
mod foreign_files;
mod gaps;
mod given_ids;
mod hand_offs;
mod histories;
mod history;
mod hook_calls;
pub mod identities;
pub mod import;
mod inbox;
mod inbox_keys;
mod invitations;
mod jobs;
mod journal;
mod knowledge_cache;
mod lanes;
mod mail_events;
mod mail_list;
mod mail_search;
mod mailbox_drafts;
mod members;
pub mod memory;
mod messages;
mod notices;
mod outbox;
mod outcomes;
mod overtaking;
mod people_search;
mod piece_versions;
mod queue;
mod relay_copies;
pub(crate) mod replica;
mod responsibilities;
mod retention;
mod role;
mod rules;
mod scrubbing;
pub mod snapshot;
mod spam;
mod sql;
mod state;
mod threading;
mod token_use;
mod tokens;
mod tool_events;
mod traces;
pub(crate) mod transfer;
mod undelivered;
mod unfiled;
pub(crate) mod wal;
mod webhooks;
mod work;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use postal::db::Database;
pub use postal::db::{Error, Result, now};
use tokio::sync::Notify;

pub use self::accept::Accepted;
pub(crate) use self::accept::ArrivalContext;
pub use self::activity::{Activity, HOUR};
pub(crate) use self::agent_drafts::AgentDraft;
pub(crate) use self::agent_sends::{AgentSend, Idempotency, NotQueued, Receipt};
pub use self::audience::{Audience, IdentityId, Member};
pub use self::bridges::SentCopy;
pub(crate) use self::deleting::DeleteScope;
pub(crate) use self::desk::{DeskFilter, DeskRow, DeskState, Priority, Status, TeamNote};
pub(crate) use self::drafts::Approver;
pub use self::drafts::{Decision, Draft, DraftState, Proposal, Undecided};
pub(crate) use self::errands::{Errand, ErrandState, Question, Terms};
pub use self::follow_ups::FollowUp;
pub(crate) use self::gaps::Gap;
pub(crate) use self::hand_offs::HandOffRow;
pub use self::hand_offs::{Handed, Handing};
pub use self::histories::Histories;
pub use self::history::{Direction, History, Record, Thread};
pub(crate) use self::history::{Filed, Relation};
pub use self::hook_calls::{HookCall, HookClaim};
pub(crate) use self::inbox::Shelf;
pub use self::inbox::{Preview, ThreadFilter};
pub(crate) use self::inbox_keys::Credential;
pub(crate) use self::invitations::Invitation;
pub use self::jobs::{Claim, Job, Parked};
pub(crate) use self::jobs::{Ruling, Task};
pub(crate) use self::journal::Answer;
pub use self::journal::{Commit, Outcome, RunReport};
pub(crate) use self::knowledge_cache::{Conversion, KnowledgeCache, Vectors};
pub(crate) use self::lanes::{Lane, Network};
pub(crate) use self::mail_events::{MailEvent, MailEventKind};
pub(crate) use self::mail_list::{FIXED_LABELS, ListedMail, MailFilter, Span, UNREAD};
pub use self::mail_search::MailSearch;
pub(crate) use self::mailbox_drafts::DraftCopy;
pub(crate) use self::members::{AuditEntry, TeamRole, Teammate};
pub use self::notices::NoticeRow;
pub use self::outbox::{Attempt, Delivery, Parcel, Progress, Purpose};
pub(crate) use self::outcomes::{Conversation, Verdict};
pub use self::queue::{QueueCounts, QueueEntry};
pub use self::responsibilities::{ResponsibilityRow, RunProgress, RunStatus, ScheduledRun};
pub use self::role::Role;
pub(crate) use self::spam::is_spam;
pub use self::token_use::TokenBudget;
pub(crate) use self::token_use::{NoTokens, Reservation};
pub use self::tokens::{Right, Token};
pub use self::tool_events::{CallStatus, Exposure, Obtained, ToolEvent, ToolResult};
pub use self::traces::{LayerText, Trace, TracedLayer};
pub(crate) use self::webhooks::Webhook;
pub(crate) use self::work::ForceRunResult;
pub use crate::envelope::HeldCall;

/// Append only: a released migration never changes.
const HUB_MIGRATIONS: &[&str] = &[
    include_str!("migrations/hub_1_mail.sql"),
    include_str!("migrations/hub_2_identities.sql"),
    include_str!("migrations/hub_3_oversight.sql"),
    include_str!("migrations/hub_4_memory.sql"),
    include_str!("migrations/hub_5_schedule.sql"),
    include_str!("migrations/hub_6_channels.sql"),
    include_str!("migrations/hub_7_console.sql"),
    include_str!("migrations/hub_8_outbox_turns.sql"),
    include_str!("migrations/hub_9_conversations.sql"),
    include_str!("migrations/hub_10_providers.sql"),
    include_str!("migrations/hub_11_junk.sql"),
    include_str!("migrations/hub_12_corrections.sql"),
    include_str!("migrations/hub_13_team.sql"),
    include_str!("migrations/hub_14_errands.sql"),
    include_str!("migrations/hub_15_outcomes.sql"),
    include_str!("migrations/hub_16_inboxes.sql"),
    include_str!("migrations/hub_17_standby.sql"),
];
const TEMPORAL_MIGRATIONS: &[&str] = &[
    include_str!("migrations/temporal_1_history.sql"),
    include_str!("migrations/temporal_2_relations.sql"),
    include_str!("migrations/temporal_3_shelves.sql"),
    include_str!("migrations/temporal_4_corrections.sql"),
    include_str!("migrations/temporal_5_mail.sql"),
];

#[derive(Clone)]
pub struct Hub {
    db: Database,
    /// True if the last attempt to commit an incoming message failed.
    failing: Arc<AtomicBool>,
    reserved: token_use::Reserved,
    /// Signalled when this process may have made a job runnable.
    pub new_work: Arc<Notify>,
    /// Signalled when this process has queued something to send.
    pub new_parcels: Arc<Notify>,
    /// Signalled when this process has met a new sender whom the owner should be told about.
    pub new_people: Arc<Notify>,
    /// Signalled when this process has stored something to embed.
    pub new_memories: Arc<Notify>,
    /// Signalled when this process has queued a conversation for synthesis.
    pub new_syntheses: Arc<Notify>,
    /// Signalled when this process has set a follow-up.
    pub new_follow_ups: Arc<Notify>,
}

impl Hub {
    pub fn open(memory_folder: &Path) -> Result<Self> {
        let db = Database::open(&memory_folder.join(snapshot::HUB_FILE), HUB_MIGRATIONS)?;
        Ok(Self {
            db,
            failing: Arc::default(),
            reserved: Default::default(),
            new_work: Arc::default(),
            new_parcels: Arc::default(),
            new_people: Arc::default(),
            new_memories: Arc::default(),
            new_syntheses: Arc::default(),
            new_follow_ups: Arc::default(),
        })
    }

    /// Returns false while the store cannot commit. After a failure, a probe write checks whether the fault has passed.
    pub async fn is_writable(&self) -> bool {
        if self.failing.load(Relaxed) {
            self.failing.store(self.set_state("probe", now()).await.is_err(), Relaxed);
        }
        !self.failing.load(Relaxed)
    }

    /// Returns a receiver that is notified whenever this process changes `hub.db`.
    pub fn changes(&self) -> tokio::sync::watch::Receiver<()> {
        self.db.changes()
    }

    /// Waits for the current transaction to commit, so that what it has announced can be read.
    pub(crate) async fn await_commit(&self) -> Result<()> {
        self.db.write(|_| Ok(())).await
    }

    pub async fn damage(&self) -> Result<Option<String>> {
        self.db.read(sql::damage).await
    }
}

/// Retries a commit, with backoff, until it succeeds. Use it to record something that has already happened outside.
pub async fn insist<T, F: Future<Output = Result<T>>>(mut commit: impl FnMut() -> F) -> T {
    let mut pause = Duration::from_millis(100);
    loop {
        match commit().await {
            Ok(value) => return value,
            Err(error) => tracing::error!(%error, "the store cannot commit; trying again"),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(5));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_hub_from_before_the_channels_keeps_its_mail_and_gains_its_figures() {
        let folder = tempfile::tempdir().unwrap();
        let old = Database::open(&folder.path().join(snapshot::HUB_FILE), &HUB_MIGRATIONS[..5]).unwrap();
        let rows = "INSERT INTO originals VALUES (1, x'6869');
            INSERT INTO messages VALUES ('m', 'p', 'm', 'email:ann@example.org', x'00', 1, 1000);
            INSERT INTO runs VALUES ('m', 'p', 'mock', 1, 11, 7, 5, 1250);
            INSERT INTO outbox VALUES ('mr', 'p', 'reply', '<r>', 'email:p@example.test', 1, 'waiting', 1250, 1250, 0, 0);
            INSERT INTO deliveries VALUES ('mr', 'email:ann@example.org', 'pending', NULL)";
        old.write(move |db| db.execute_batch(rows)).await.unwrap();
        drop(old);

        let hub = Hub::open(folder.path()).unwrap();
        assert_eq!(hub.original("m").await.unwrap().unwrap(), b"hi");
        assert!(hub.route_of("m").await.unwrap().is_none() && hub.trace("m").await.unwrap().is_none());
        assert_eq!(hub.claim_parcels(1).await.unwrap().0.len(), 1);
        let Activity { received, reply_millis, input_tokens, .. } = hub.activity(0, 1, 1).await.unwrap()[0];
        assert_eq!((received, reply_millis, input_tokens), (1, 250, 11));
    }
}
