//! Memories, thread summaries and the work that makes them. Every read that can reach a prompt takes an `Audience`.

mod note;
mod people;
mod scope;
mod search;
pub(super) mod sources;
pub(super) mod summaries;
mod syntheses;
mod terms;
mod vectors;
pub(super) mod withdrawals;
mod withdrawing;
mod wording;
mod write;

pub use self::note::{Edge, Memory, MemoryId, Node, Note, SURE, Source, Tier};
pub use self::people::{Contradiction, MemoryCounts};
pub(super) use self::people::{erase, merge};
pub use self::scope::Scope;
pub use self::search::{Candidate, Postings};
pub(crate) use self::sources::RunSource;
pub(crate) use self::summaries::StoredSummary;
pub use self::summaries::{Conversation, Summary};
pub(super) use self::syntheses::queue;
pub use self::syntheses::{Aftermath, Synthesis};
pub use self::terms::{Term, split_voice, words};
pub(crate) use self::terms::{fold, is_stop_word};
pub(crate) use self::vectors::{cosine, pack};
pub(crate) use self::withdrawals::{Stated, Withdrawal};
pub(crate) use self::withdrawing::Withdrawn;
pub(crate) use self::wording::{Change, Redaction, Wording};
