//! A provider's base URL, its API key and the HTTP client for it.

use std::sync::OnceLock;
use std::time::Duration;

use url::Url;

use super::Provider;

const OPERATIONS: [&str; 5] = ["/chat/completions", "/responses", "/embeddings", "/messages", "/api/chat"];

pub struct Endpoint {
    /// Ends in a slash.
    pub url: Url,
    pub key: Option<String>,
    /// The name of the environment variable for the key, if a key is needed and the variable is unset.
    missing: Option<String>,
}

impl Endpoint {
    pub fn new(provider: Provider, base_url: Option<&str>, key_variable: Option<&str>) -> Result<Self, String> {
        let defaults = provider.defaults();
        let url = api_root(provider, base_url.unwrap_or(defaults.base_url))?;
        if key_variable.is_some_and(looks_like_a_key) {
            return Err("api_key_env takes the name of an environment variable, not the key itself".into());
        }
        // Self-hosted servers often need no key.
        let wants_key = key_variable.is_some() || url.as_str() == defaults.base_url;
        let variable = key_variable.or(defaults.key_variable);
        let key = variable.and_then(|name| std::env::var(name).ok());
        let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let missing = variable.filter(|_| wants_key && key.is_none()).map(str::to_owned);
        Ok(Self { url, key, missing })
    }

    pub fn check(&self) -> Result<(), String> {
        match &self.missing {
            Some(name) => Err(format!("{name} is not set; export it, or add {name}=… to .secrets")),
            None => Ok(()),
        }
    }

    /// Returns the URL of an operation, keeping the base URL's query string.
    pub fn at(&self, operation: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{operation}", self.url.path()));
        url
    }

    /// Returns the URL of an operation in Ollama's native API, which is next to `/v1` rather than under it.
    pub fn beside(&self, operation: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{operation}", self.url.path().trim_end_matches("v1/")));
        url
    }

    /// Makes text from the server safe to log: one short line, without the API key.
    pub fn redact(&self, text: &str) -> String {
        let text = self.key.as_ref().map_or_else(|| text.to_owned(), |key| text.replace(key, "[key]"));
        text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(400).collect()
    }

    /// Returns a shared client, so that connections are reused. The one for plain HTTP loads no root certificates,
    /// which saves memory.
    pub fn client(&self) -> Result<reqwest::Client, String> {
        static CLIENTS: [OnceLock<reqwest::Client>; 2] = [const { OnceLock::new() }; 2];
        let secure = self.url.scheme() == "https";
        let shared = &CLIENTS[usize::from(secure)];
        if let Some(client) = shared.get() {
            return Ok(client.clone());
        }
        // Never follow redirects, which would send the prompt and any key in a custom header to another host.
        let builder = reqwest::Client::builder()
            .user_agent(concat!("protege/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(20));
        let builder = if secure { builder } else { builder.tls_certs_only([]) };
        let client = builder.build().map_err(|error| format!("{:#}", anyhow::Error::new(error)))?;
        Ok(shared.get_or_init(|| client).clone())
    }
}

/// Normalises `base_url`, which may be a server's address, its API root or the full URL of an operation.
fn api_root(provider: Provider, base_url: &str) -> Result<Url, String> {
    let mut url = Url::parse(base_url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("base_url must be a URL that starts with http:// or https://, such as http://localhost:8080/v1")?;
    let path = url.path().trim_end_matches('/');
    let path = OPERATIONS.iter().fold(path, |path, end| path.trim_end_matches(end));
    let path = match provider {
        Provider::Gemini if path.is_empty() => "/v1beta/".into(),
        Provider::OpenRouter if path.is_empty() => "/api/v1/".into(),
        Provider::Anthropic | Provider::Ollama if !path.ends_with("/v1") => {
            format!("{}/v1/", path.trim_end_matches("/api"))
        }
        _ if path.is_empty() => "/v1/".into(),
        _ => format!("{path}/"),
    };
    url.set_path(&path);
    Ok(url)
}

fn looks_like_a_key(name: &str) -> bool {
    let mixed_case = name.contains(char::is_lowercase) && name.contains(char::is_uppercase);
    !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') || (mixed_case && name.len() > 30)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base_urls_as_people_type_them() {
        for (provider, typed, root) in [
            (Provider::OpenAi, "http://localhost:8080", "http://localhost:8080/v1/"),
            (Provider::OpenAi, "HTTP://localhost/openai/v1/chat/completions/", "http://localhost/openai/v1/"),
            (Provider::OpenAi, "http://localhost/d?api-version=1", "http://localhost/d/?api-version=1"),
            (Provider::Ollama, "http://localhost:11434/api", "http://localhost:11434/v1/"),
            (Provider::Anthropic, "http://localhost/anthropic", "http://localhost/anthropic/v1/"),
            (Provider::Gemini, "http://localhost/", "http://localhost/v1beta/"),
        ] {
            assert_eq!(api_root(provider, typed).unwrap().as_str(), root);
        }
        for provider in Provider::ALL.into_iter().skip(1) {
            let default = provider.defaults().base_url;
            assert_eq!(api_root(provider, default).unwrap().as_str(), default);
        }
    }
}
