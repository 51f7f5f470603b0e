//! The keys of `persona.json` that came after release 0.1.0, for which [`Profile`] has no place.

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
    /// Mails that wait together get one answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub answer_together: bool,
    /// Those that are not serialised are written from [`Profile::unknown`], as they were typed.
    #[serde(skip_serializing)]
    pub knowledge_access: KnowledgeAccess,
    #[serde(skip_serializing)]
    pub business_hours: Option<BusinessHours>,
    /// What each colleague handles, by their name.
    #[serde(skip_serializing)]
    pub hand_off_topics: BTreeMap<String, String>,
    /// Whom the prompt says that it works for. Anyone may be told.
    #[serde(skip_serializing)]
    pub works_for: String,
    #[serde(skip_serializing)]
    pub timezone: Option<Zone>,
    #[serde(skip_serializing)]
    pub calendar: Option<CalendarSource>,
    #[serde(skip_serializing_if = "Checks::is_not_bare")]
    pub checks: Checks,
    /// Replies by mail end with two links by which their reader can rate them.
    #[serde(skip_serializing)]
    pub ratings: bool,
    /// Below what members write. `{name}` is the writer's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub signature: String,
    #[serde(skip_serializing)]
    pub inbox: super::InboxNotes,
    pub model: Option<Tuning>,
    /// By the channel's name.
    pub channels: BTreeMap<String, MailboxOptions>,
}

impl Additions {
    /// Those at the top of the file, which [`Profile::unknown`] holds too.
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

    /// The whole file. Additions to a model or a channel that `profile` does not have are left out.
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
