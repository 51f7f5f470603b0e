//! The keys of `persona.json` that were added after release 0.1.0, for which [`Profile`] has no fields.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Profile;
use super::business_hours::BusinessHours;
use super::calendar_source::CalendarSource;
use super::checks::Checks;
use super::knowledge_access::KnowledgeAccess;
use crate::config::MailboxOptions;
use crate::model::Tuning;
use crate::zone::Zone;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Additions {
    /// Whether mails that are queued together get a single answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub answer_together: bool,
    /// Fields with `skip_serializing`, like this one, are written back unchanged from [`Profile::unknown`].
    #[serde(skip_serializing)]
    pub knowledge_access: KnowledgeAccess,
    #[serde(skip_serializing)]
    pub business_hours: Option<BusinessHours>,
    /// What each colleague handles, by their name.
    #[serde(skip_serializing)]
    pub hand_off_topics: BTreeMap<String, String>,
    /// The person whom the persona works for, as the prompt names them. This is not confidential.
    #[serde(skip_serializing)]
    pub works_for: String,
    #[serde(skip_serializing)]
    pub timezone: Option<Zone>,
    #[serde(skip_serializing)]
    pub calendar: Option<CalendarSource>,
    #[serde(skip_serializing_if = "Checks::is_not_bare")]
    pub checks: Checks,
    /// Whether mail replies end with two links with which the reader can rate them.
    #[serde(skip_serializing)]
    pub ratings: bool,
    /// The signature below replies that members write. `{name}` becomes the member's name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub signature: String,
    #[serde(skip_serializing)]
    pub inbox: super::InboxNotes,
    pub model: Option<Tuning>,
    /// The mailbox options by channel name.
    pub channels: BTreeMap<String, MailboxOptions>,
}

impl Additions {
    /// The top-level keys of this struct, which also end up in [`Profile::unknown`].
    pub const KEYS: [&str; 11] = [
        "answerTogether",
        "knowledgeAccess",
        "businessHours",
        "handOffTopics",
        "worksFor",
        "timezone",
        "calendar",
        "checks",
        "ratings",
        "signature",
        "inbox",
    ];

    pub fn load(path: &Path) -> Result<Self> {
        Ok(serde_json::from_str(&postal::files::read_text(path)?)?)
    }

    /// Merges these keys with `profile` into one file, dropping the keys for a model or channel that it lacks.
    pub fn with(&self, profile: &Profile) -> Value {
        fn add(whole: &mut Value, part: Value) {
            for (key, value) in part.as_object().into_iter().flatten() {
                match (whole.get_mut(key), value) {
                    (Some(inner), Value::Object(_)) => add(inner, value.clone()),
                    (_, Value::Object(_) | Value::Null) => {}
                    _ => whole[key] = value.clone(),
                }
            }
        }
        let mut whole = json!(profile);
        add(&mut whole, json!(self));
        whole
    }
}
