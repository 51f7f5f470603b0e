//! Finds model servers on this machine, for `setup` to offer.

use std::time::Duration;

use serde_json::Value;

use super::Provider;

const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Found {
    /// The program's name.
    pub server: &'static str,
    pub provider: Provider,
    pub base_url: String,
    /// Never empty.
    pub models: Vec<String>,
}

/// Probes loopback only, at each server's default port or at the port in its environment variable.
pub(crate) async fn local_servers() -> Vec<Found> {
    let at = |variable, usual: u16| {
        let port =
            std::env::var(variable).ok().and_then(|value| value.trim_end_matches('/').rsplit(':').next()?.parse().ok());
        format!("http://127.0.0.1:{}", port.unwrap_or(usual))
    };
    let (ollama, llama) = (at("OLLAMA_HOST", 11434), at("LLAMA_ARG_PORT", 8080));
    let (tags, models) = tokio::join!(get(format!("{ollama}/api/tags")), get(format!("{llama}/v1/models")));
    let names = |list: &Value, key: &str| -> Vec<String> {
        let names = list.as_array().into_iter().flatten().filter_map(|model| model[key].as_str());
        // An embedding model cannot answer mail.
        names.filter(|name| !name.contains("embed") && !name.contains(char::is_control)).map(Into::into).collect()
    };
    let found = [
        Found {
            server: "Ollama",
            provider: Provider::Ollama,
            base_url: ollama,
            models: names(&tags["models"], "name"),
        },
        Found {
            server: "llama-server",
            provider: Provider::OpenAi,
            base_url: llama,
            models: names(&models["data"], "id"),
        },
    ];
    found.into_iter().filter(|found| !found.models.is_empty()).collect()
}

/// Fetches JSON from `url`. Returns null on any failure.
async fn get(url: String) -> Value {
    let answer = async {
        let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        builder.tls_certs_only([]).timeout(PATIENCE).build()?.get(url).send().await?.json().await
    };
    answer.await.unwrap_or_default()
}
