//! The `[model]` table, which is also a persona's `model` object.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::endpoint::Endpoint;
use super::{WRITER, local};

/// The value of `provider = "none"`. A new [`Provider`] variant would break the public API, so [`Settings`] represents
/// it as an embedded model with this name.
pub(super) const NONE: &str = "none";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Provider {
    #[default]
    Embedded,
    OpenAi,
    Anthropic,
    Gemini,
    Grok,
    OpenRouter,
    Ollama,
}

pub(super) struct Defaults {
    name: &'static str,
    model: &'static str,
    pub base_url: &'static str,
    pub key_variable: Option<&'static str>,
}

impl Provider {
    pub const ALL: [Self; 7] =
        [Self::Embedded, Self::OpenAi, Self::Anthropic, Self::Gemini, Self::Grok, Self::OpenRouter, Self::Ollama];

    pub(super) fn defaults(self) -> Defaults {
        let (name, model, base_url, key_variable) = match self {
            Self::Embedded => ("embedded", WRITER, "", None),
            Self::OpenAi => ("openai", "gpt-5.4-mini", "https://api.openai.com/v1/", Some("OPENAI_API_KEY")),
            Self::Anthropic => {
                ("anthropic", "claude-sonnet-5-5", "https://api.anthropic.com/v1/", Some("ANTHROPIC_API_KEY"))
            }
            Self::Gemini => {
                let base_url = "https://generativelanguage.googleapis.com/v1beta/";
                ("gemini", "gemini-3.5-flash", base_url, Some("GEMINI_API_KEY"))
            }
            Self::Grok => ("grok", "grok-4.6", "https://api.x.ai/v1/", Some("XAI_API_KEY")),
            Self::OpenRouter => {
                ("openrouter", "openrouter/auto", "https://openrouter.ai/api/v1/", Some("OPENROUTER_API_KEY"))
            }
            Self::Ollama => ("ollama", "llama3.2", "http://localhost:11434/v1/", None),
        };
        Defaults { name, model, base_url, key_variable }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.defaults().name)
    }
}

impl TryFrom<String> for Provider {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::ALL.into_iter().find(|provider| provider.defaults().name.eq_ignore_ascii_case(name.trim())).ok_or_else(
            || format!("unknown provider `{name}`; use one of {}, {NONE}", Self::ALL.map(|p| p.to_string()).join(", ")),
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "super::tuning::Table")]
pub struct Settings {
    pub provider: Provider,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<bool>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            provider: Provider::default(),
            name: None,
            base_url: None,
            api_key_env: None,
            max_output_tokens: None,
            timeout: Duration::from_secs(300),
            images: None,
        }
    }
}

impl Settings {
    pub fn is_embedded(&self) -> bool {
        self.provider == Provider::Embedded && !self.is_none()
    }

    /// Whether there is no model, so that mail is only stored for another program to read and answer.
    pub(crate) fn is_none(&self) -> bool {
        self.provider == Provider::Embedded && self.model_name() == NONE
    }

    pub fn model_name(&self) -> &str {
        given(&self.name).unwrap_or(self.provider.defaults().model)
    }

    /// The provider and the model, such as `ollama llama3.2`.
    pub fn describe(&self) -> String {
        if self.is_none() { NONE.into() } else { format!("{} {}", self.provider, self.model_name()) }
    }

    /// Whether images are sent. Hosted models get them by default; one without vision fails with
    /// [`super::Error::TooLarge`].
    pub fn takes_images(&self) -> bool {
        self.provider != Provider::Embedded && self.images.unwrap_or(true)
    }

    /// Returns the name of the environment variable that holds the API key, if a key is needed.
    pub fn key_variable(&self) -> Option<String> {
        given(&self.api_key_env)
            .or(self.provider.defaults().key_variable.filter(|_| given(&self.base_url).is_none()))
            .map(Into::into)
    }

    /// Validates the settings without using the network. The error says how to fix the problem.
    pub fn check(&self) -> Result<(), String> {
        if self.max_output_tokens == Some(0) || self.timeout.is_zero() {
            return Err("the model's max_output_tokens and timeout must be above zero".into());
        }
        if self.is_embedded() {
            return local::check(self.model_name());
        }
        if self.is_none() { Ok(()) } else { self.endpoint()?.check() }
    }

    pub(super) fn endpoint(&self) -> Result<Endpoint, String> {
        Endpoint::new(self.provider, given(&self.base_url), given(&self.api_key_env))
    }
}

/// Returns the trimmed value, or `None` if it is absent or blank.
pub(super) fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toml_and_persona_json_mean_the_same() {
        let table = "provider = ' OpenRouter'\nbase_url = 'http://localhost'\nmax_output_tokens = 9\ntimeout = '1m'";
        let object = r#"{"provider":"openrouter","baseUrl":"http://localhost","maxOutputTokens":9,"timeout":"60s"}"#;
        let settings: Settings = toml::from_str(table).unwrap();
        assert_eq!(settings, serde_json::from_str(object).unwrap());
        assert_eq!(settings, serde_json::from_value(serde_json::to_value(&settings).unwrap()).unwrap());
        assert_eq!(settings.describe(), "openrouter openrouter/auto");
    }

    #[test]
    fn mistakes_name_their_fix() {
        for (table, fix) in [
            ("provider = 'claude'", "anthropic"),
            ("name = 'gpt-5'", "set provider"),
            ("name = './src'", "config.json"),
            ("api_key = 'x'", "api_key_env"),
            ("provider = 'openai'\nbase_url = 'localhost:8080'", "http://"),
            ("provider = 'ollama'\napi_key_env = 'PROTEGE_UNSET'", "PROTEGE_UNSET=… to .secrets"),
            ("provider = 'grok'\napi_key_env = 'xai-secret'", "not the key itself"),
            ("provider = 'ollama'\ntimeout = '0s'", "above zero"),
        ] {
            let settings = toml::from_str::<Settings>(table).map_err(|error| error.to_string());
            let problem = settings.and_then(|settings| settings.check()).unwrap_err();
            assert!(problem.contains(fix) && !problem.contains("xai-secret"), "{table}: {problem}");
        }
    }
}
