//! One run: from a message to the persona's answer.

// The functions that build an unrestricted audience are deprecated, so this lint keeps runs from calling them.
#![deny(deprecated)]

mod budget;
mod context;
mod conversation;
mod exchange;
mod files;
mod layers;
mod overruns;
mod procedures;
mod prompt;
mod recollection;
mod rehearsal;
mod review;
pub(crate) mod sources;
pub mod tools;
mod turns;

use postal::address::Address;
use postal::retry::Failure;
use serde::{Deserialize, Serialize};

use self::context::Context;
pub use self::files::store_attachments;
pub(crate) use self::overruns::{Overrun, overruns};
pub(crate) use self::procedures::faults as procedure_faults;
pub use self::prompt::{Prompt, Scene};
pub use self::rehearsal::Rehearsal;
pub(crate) use self::rehearsal::Rehearsed;
pub(crate) use self::review::Review;
use crate::envelope::Envelope;
use crate::gateway::Gateway;
use crate::identity::Standing;
use crate::mail::Attachment;
use crate::model::Image;
use crate::persona::Persona;
use crate::store::{RunReport, ToolResult, Trace};

/// The inputs of a run. The run itself gets a [`Context`], which does not expose the gateway.
pub struct Run<'a> {
    pub gateway: &'a Gateway,
    pub persona: &'a Persona,
    /// The id of the message being answered.
    pub id: &'a str,
    pub thread: &'a str,
    pub envelope: &'a Envelope,
    pub standing: &'a Standing,
    pub images: Vec<Image>,
}

pub struct Answer {
    /// `None` if the persona stays silent.
    pub reply: Option<Reply>,
    pub hand_off: Option<HandOff>,
    /// True if a tool call is waiting for approval.
    pub holds_calls: bool,
    pub report: RunReport,
    pub trace: Trace,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    /// The subject of a mail that is not a reply to another, such as a digest.
    pub subject: Option<String>,
    pub attachments: Vec<Attachment>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HandOff {
    pub to: Address,
    pub note: String,
}

impl Run<'_> {
    pub async fn answer(&self) -> Result<Answer, Failure> {
        Ok(self.answer_with_review().await?.0)
    }

    pub(crate) async fn answer_with_review(&self) -> Result<(Answer, Review), Failure> {
        turns::converse(Context::load(self).await?).await
    }

    /// Executes an approved call at most once, and returns its result.
    pub async fn perform(&self, call: serde_json::Value) -> Result<ToolResult, Failure> {
        tools::Session::open(&Context::load(self).await?).await?.perform(call, true).await
    }

    /// Records that a held call was rejected, so that the next run sees the decision.
    pub(crate) async fn refuse(&self, call: serde_json::Value) -> Result<(), Failure> {
        tools::Session::open(&Context::load(self).await?).await?.perform(call, false).await.map(drop)
    }
}
