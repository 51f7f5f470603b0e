//! The `[hooks.NAME]` tables.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

/// The low end of what Standard Webhooks recommends.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    #[serde(rename = "message.received")]
    MessageReceived,
    #[serde(rename = "run.finished")]
    RunFinished,
    #[serde(rename = "run.failed")]
    RunFailed,
    #[serde(rename = "reply.sent")]
    ReplySent,
    #[serde(rename = "reply.failed")]
    ReplyFailed,
    #[serde(rename = "thread.handed_off")]
    HandOff,
}

/// This event is not in [`Event`], because a new variant would break programs that match on the enum.
pub(crate) const THREAD_UPDATED: &str = "thread.updated";

/// A second view of a hook's table, for the events that [`Event`] lacks.
#[derive(Deserialize)]
pub(crate) struct LaterEvents {
    #[serde(default)]
    events: Vec<String>,
}

impl LaterEvents {
    pub fn has_thread_updated(&self) -> bool {
        self.events.iter().any(|event| event.trim().eq_ignore_ascii_case(THREAD_UPDATED))
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "Table")]
pub struct Hook {
    pub events: Vec<Event>,
    pub target: HookTarget,
    pub timeout: Duration,
}

#[derive(Clone)]
pub enum HookTarget {
    Command { program: String, arguments: Vec<String> },
    Webhook { url: Url, secret_env: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    events: Vec<String>,
    command: Option<Vec<String>>,
    url: Option<Url>,
    secret_env: Option<String>,
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
}

impl TryFrom<Table> for Hook {
    type Error = String;

    fn try_from(Table { events, command, url, secret_env, timeout }: Table) -> Result<Self, Self::Error> {
        let target = match (command.as_deref(), url, secret_env) {
            (Some([program, arguments @ ..]), None, None) => {
                HookTarget::Command { program: program.clone(), arguments: arguments.into() }
            }
            (None, Some(url), _) if !["http", "https"].contains(&url.scheme()) => {
                return Err("a hook's url starts with https:// or http://".into());
            }
            (None, Some(url), Some(secret_env)) => HookTarget::Webhook { url, secret_env },
            _ => {
                return Err(
                    "a hook has either command = [\"program\", \"argument\"…], or both url and secret_env".into()
                );
            }
        };
        if events.is_empty() {
            return Err("a hook needs at least one event".into());
        }
        let names = events.iter().map(|name| name.trim().to_lowercase()).filter(|name| name != THREAD_UPDATED);
        let event = |name: String| {
            serde_json::from_value(name.into()).map_err(|error| format!("{error}, or `{THREAD_UPDATED}`"))
        };
        let events = names.map(event).collect::<Result<_, _>>()?;
        Ok(Self { events, target, timeout: timeout.unwrap_or(DEFAULT_TIMEOUT) })
    }
}
