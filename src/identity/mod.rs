//! Works out who is speaking and who will read the answer.

mod bridge;
mod duplicates;
mod erasure;
mod export;
mod forget;
mod forms;
mod guidance;
mod linking;
mod merge;
mod notices;
mod resolver;
mod select;
mod upkeep;

pub use self::bridge::mirror_files;
pub(crate) use self::erasure::Erasure;
pub use self::erasure::Forgotten;
pub use self::export::export;
pub use self::forget::forget;
pub(crate) use self::forget::{erase, finish_erasures, preview_erasure};
pub(crate) use self::forms::{describe_form, describe_form_link, undeclared_forms};
pub use self::guidance::persona_guidance;
pub use self::linking::answer_link;
pub(crate) use self::linking::is_link_command;
pub use self::merge::merge;
pub use self::notices::describe_conflict;
pub(crate) use self::resolver::{Settled, known, settle};
pub use self::resolver::{audience_of, resolve};
pub(crate) use self::resolver::{role_of, roles_of_other_readers};
pub(crate) use self::select::select_writer;
pub use self::select::{parse_contact, select};
pub use self::upkeep::{find_conflicts, keep_up};
use crate::store::{Audience, IdentityId, Role};

/// A speaker's role, identity and audience for one run.
pub struct Standing {
    /// The effective role in this run. An unproven speaker counts as a stranger.
    pub role: Role,
    /// The identity that owns the memories made from the speaker's words.
    pub identity: Option<IdentityId>,
    pub audience: Audience,
    /// For the prompt: who the speaker is and how to address them, as far as the audience may know.
    pub guidance: String,
}

impl Standing {
    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }
}
