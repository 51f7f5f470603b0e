//! One run: from a message to the persona's answer.

mod budget;
mod conversation;
mod files;
mod layers;
mod prompt;
mod turns;

use postal::retry::Failure;

pub use self::files::store_attachments;
pub use self::prompt::Prompt;
use crate::envelope::Envelope;
use crate::gateway::Gateway;
use crate::identity::Standing;
use crate::model::Image;
use crate::persona::Persona;
use crate::store::RunReport;

/// Everything that one run is about.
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
    pub text: String,
    pub report: RunReport,
}

impl Run<'_> {
    pub async fn answer(&self) -> Result<Answer, Failure> {
        turns::converse(self).await
    }
}
