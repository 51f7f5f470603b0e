//! The newer keys of `[model]`. Adding them to [`Settings`] would break programs that build it with a struct literal.

use std::num::NonZeroU32;
use std::ops::Deref;
use std::time::Duration;

use postal::settings::keyword;
use serde::{Deserialize, Serialize};

use super::settings::NONE;
use super::{Provider, Settings};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Table")]
pub(crate) struct Tuning {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api: Option<Api>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<Effort>,
    /// The most tokens of prompt and answer together in one call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<NonZeroU32>,
}

/// Which of OpenAI's two APIs to use with a server.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Api {
    Responses,
    ChatCompletions,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

/// A model with all of its settings.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Choice<'a> {
    pub settings: &'a Settings,
    pub tuning: Tuning,
}

impl Choice<'_> {
    /// Validates the settings without using the network. The error says how to fix the problem.
    pub fn check(&self) -> Result<(), String> {
        match (self.tuning.api, self.provider) {
            _ if self.is_none() => return Ok(()),
            (None, _) | (Some(_), Provider::OpenAi) | (Some(Api::ChatCompletions), Provider::Ollama) => {}
            (Some(_), provider) => return Err(format!("{provider} has no such api to choose; remove that key")),
        }
        let sizes = self.max_output_tokens.zip(self.tuning.context_tokens);
        if sizes.is_some_and(|(output, context)| output >= context.get()) {
            return Err("the model's context_tokens must be above its max_output_tokens, which count too".into());
        }
        self.settings.check()
    }
}

impl<'a> From<&'a Settings> for Choice<'a> {
    fn from(settings: &'a Settings) -> Self {
        Self { settings, tuning: Tuning::default() }
    }
}

impl Deref for Choice<'_> {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        self.settings
    }
}

/// The `[model]` table, or a persona's `model` object, as written in the file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Table {
    provider: ProviderOrNone,
    name: Option<String>,
    #[serde(alias = "baseUrl")]
    base_url: Option<String>,
    #[serde(alias = "apiKeyEnv")]
    api_key_env: Option<String>,
    #[serde(alias = "maxOutputTokens")]
    max_output_tokens: Option<u32>,
    #[serde(with = "humantime_serde")]
    timeout: Option<Duration>,
    images: Option<bool>,
    #[serde(deserialize_with = "keyword")]
    api: Option<Api>,
    #[serde(alias = "reasoningEffort", deserialize_with = "keyword")]
    reasoning_effort: Option<Effort>,
    #[serde(alias = "contextTokens")]
    context_tokens: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct ProviderOrNone(Option<Provider>);

impl Default for ProviderOrNone {
    fn default() -> Self {
        Self(Some(Provider::default()))
    }
}

impl TryFrom<String> for ProviderOrNone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Ok(Self(if name.trim().eq_ignore_ascii_case(NONE) { None } else { Some(name.try_into()?) }))
    }
}

impl From<Table> for Settings {
    fn from(Table { provider, name, base_url, api_key_env, max_output_tokens, timeout, images, .. }: Table) -> Self {
        let Some(provider) = provider.0 else { return Self { name: Some(NONE.into()), ..Self::default() } };
        let timeout = timeout.unwrap_or(Self::default().timeout);
        Self { provider, name, base_url, api_key_env, max_output_tokens, timeout, images }
    }
}

impl From<Table> for Tuning {
    fn from(Table { api, reasoning_effort, context_tokens, .. }: Table) -> Self {
        Self { api, reasoning_effort, context_tokens }
    }
}
