//! The `checks` key of `persona.json`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "bool")]
pub(crate) struct Checks {
    pub are_on: bool,
    pub phrases: Vec<String>,
    /// Questions that a second model answers about each reply. The reply may be sent only if every answer is yes.
    pub questions: Vec<String>,
    /// The name of the model that answers the questions, at the persona's provider.
    pub model: Option<String>,
}

impl Checks {
    /// Returns whether the value is anything but a plain `true`. Only `true` is serialised from this struct, and an
    /// object is written back as it was typed.
    pub fn is_not_bare(&self) -> bool {
        !self.are_on || !self.phrases.is_empty() || !self.questions.is_empty() || self.model.is_some()
    }
}

impl TryFrom<Value> for Checks {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(
            default,
            deny_unknown_fields,
            expecting = "true, false, or an object with phrases, questions and model"
        )]
        struct Keys {
            phrases: Vec<String>,
            questions: Vec<String>,
            model: Option<String>,
        }
        if let Value::Bool(are_on) = written {
            return Ok(Self { are_on, ..Self::default() });
        }
        let Keys { phrases, questions, model } =
            Keys::deserialize(written).map_err(|error| format!("checks: {error}"))?;
        Ok(Self { are_on: true, phrases, questions, model })
    }
}

impl From<Checks> for bool {
    fn from(checks: Checks) -> Self {
        checks.are_on
    }
}
