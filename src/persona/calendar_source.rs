//! The `calendar` key of `persona.json`: where to read the busy times of the person whom the persona works for.

use anyhow::Result;
use serde::Deserialize;
use url::Url;

use crate::config::secret;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct CalendarSource {
    url: Option<String>,
    /// The variable that holds the URL. A published calendar's URL is a secret, so it should not be kept in git.
    url_env: Option<String>,
    /// The URL is a CalDAV collection, and not an ICS file.
    #[serde(default)]
    pub caldav: bool,
    pub user: Option<String>,
    pub password_env: Option<String>,
}

impl CalendarSource {
    pub fn url(&self) -> Result<Url> {
        let url = match (&self.url, &self.url_env) {
            (Some(url), None) => url.trim().into(),
            (None, Some(variable)) => secret(variable)?,
            _ => anyhow::bail!("give either url or urlEnv"),
        };
        Ok(url.strip_prefix("webcal:").map_or(url.clone(), |rest| format!("https:{rest}")).parse()?)
    }
}
