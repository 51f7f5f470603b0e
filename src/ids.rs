//! The ids of messages, threads and conversations. Each is a newtype, so that they cannot be mixed up.

use std::fmt;
use std::ops::Deref;

use rusqlite::ToSql;
use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, ValueRef};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::envelope::{ID_LENGTH, new_id};

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub(crate) struct $name(String);

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(id.into())
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                self.0.to_sql()
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                String::column_result(value).map(Self)
            }
        }
    };
}

id_type! {
    /// Names an inbound message, a send or an approved call, and also the job that deals with it.
    MessageId
}

id_type! {
    /// Names what the operator sees as one thread.
    ThreadId
}

id_type! {
    /// Names a thread among one set of people. Job order, budgets, hand-offs and stale drafts are per conversation.
    ConversationId
}

/// Something that a job makes at most once.
pub(crate) enum Output {
    Reply,
    /// A copy of the reply, for the nth additional route.
    ReplyCopy(usize),
    Draft,
    /// The mail that passes the message on to a colleague.
    HandOff,
    LinkCode,
    /// The mail that tells a meeting's host of an answer to its invitation.
    Rsvp,
    /// The tool call at this step of the journal, while it waits for approval.
    HeldCall(usize),
    /// The output of the tool call at this step of the journal.
    ToolCall(usize),
}

impl MessageId {
    pub fn generate() -> Self {
        Self(new_id())
    }

    /// Returns the id of one of the job's outputs. It is the same when the job is repeated after a crash, and a log
    /// search for the job's id finds it. Which job an output belongs to is stored separately, and is not parsed from
    /// this id.
    pub fn name(&self, output: Output) -> String {
        match output {
            Output::Reply => format!("{self}r"),
            Output::ReplyCopy(n) => format!("{self}x{n}r"),
            Output::Draft => format!("{self}d"),
            Output::HandOff => format!("{self}h"),
            Output::LinkCode => format!("{self}c"),
            Output::Rsvp => format!("{self}a"),
            Output::HeldCall(step) => format!("{self}c{step}"),
            Output::ToolCall(step) => format!("{self}t{step}"),
        }
    }

    /// Returns the job id that `output` begins with, for public functions that get records without their relations.
    pub fn that_named(output: &str) -> Option<Self> {
        output.split_at_checked(ID_LENGTH).filter(|(_, suffix)| !suffix.is_empty()).map(|(job, _)| job.into())
    }
}

impl ThreadId {
    /// Returns the id of the thread that this message begins, which equals the message's id.
    pub fn begun_by(message: &MessageId) -> Self {
        Self(message.0.clone())
    }

    /// Returns the conversation of the thread's own people. Handing it off covers the side conversations too.
    pub fn main_conversation(&self) -> ConversationId {
        ConversationId(self.0.clone())
    }

    /// Returns a conversation in this thread that blocks no other, such as that of one member of a chat group.
    pub fn side_conversation(&self, whose: &str) -> ConversationId {
        let digest = Sha256::digest([&self.0, whose].join("\0"));
        ConversationId(data_encoding::HEXLOWER.encode(&digest[..10]))
    }
}

/// Returns the id of the mail that asks the owner about a draft.
pub(crate) fn request_for(draft: &str) -> String {
    format!("{draft}t")
}
