//! What a persona can do besides answering. A tool is one file here and one line in the catalog.

mod attach;
mod background;
mod calendar;
mod call;
mod catalog;
mod declare;
mod effects;
mod errands;
mod files;
mod follow_up;
mod hand_off;
mod http;
mod mcp;
mod memory;
mod no_reply;
mod note_gap;
pub mod overview;
mod page;
mod released;
mod responsibilities;
mod search_email;
mod search_knowledge;
mod send_email;
mod session;
mod shell;
mod stand_in;
mod tell_owner;
mod times;
#[cfg(trespass)]
mod trespass;
mod web;

use std::time::Duration;

use self::call::Invocation;
pub use self::call::{Done, Error};
pub(super) use self::catalog::{is_visible, specs};
use self::declare::{Builtin, NoArguments};
#[expect(deprecated)]
pub use self::released::Call;
pub use self::released::{may_see_again, offer};
pub(super) use self::session::Session;
pub use self::shell::{Confinement, confine};
pub(super) use self::stand_in::StandIn;
use super::Context;
use crate::config::secret;
use crate::gateway::Notice;
use crate::outgoing::verbatim;
use crate::persona::Roles;

const UNPROVEN_AND_PRIVATE: &str = "the sender is unproven, and this conversation holds private data.";
const OUTAGE_QUIET: Duration = Duration::from_secs(24 * 3600);

/// Reports a broken tool to the owner. The model gets a generic error, so that no detail reaches the correspondent.
async fn outage(run: &Context<'_>, what: &str, error: &anyhow::Error) -> Error {
    let detail = format!("{error:#}");
    tracing::warn!(tool = what, detail, "a tool is not working");
    let notice = Notice {
        topic: format!("tool {what}"),
        quiet: OUTAGE_QUIET,
        persona: Some(run.persona.id().into()),
        subject: format!("The tool {what} is not working"),
        text: format!("Mail is answered without it. `protege doctor` checks its settings.\n\n{}", verbatim(&detail)),
    };
    run.notify(notice).await.map_or_else(Error::from, |()| Error::refused("this tool is not working now."))
}
