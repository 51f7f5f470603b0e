//! The part of `setup` that chooses the model.

use anyhow::{Context, Result};

use super::Wizard;
use crate::cli::output::listed;
use crate::model::discovery::{self, Found};
use crate::model::{LARGE_WRITER, Provider};
use crate::operations::settings::Settings;

#[derive(clap::Args)]
#[group(id = "model_arguments")]
pub struct Arguments {
    /// embedded, openai, anthropic, gemini, grok, openrouter or ollama
    #[arg(long)]
    provider: Option<String>,
    /// By default, the provider's usual one
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// For a server that is compatible with the provider's
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The variable that holds the model's key, if not the usual one
    #[arg(long, value_name = "VAR")]
    api_key_env: Option<String>,
}

/// A model in the numbered menu.
struct Offer {
    provider: Provider,
    base_url: Option<String>,
    name: String,
    remark: String,
}

enum Answer<'a> {
    Offer(&'a Offer),
    Provider(Provider),
}

pub(super) async fn choose(wizard: &Wizard, arguments: Arguments, settings: &mut Settings) -> Result<()> {
    let Arguments { provider, mut model, mut base_url, api_key_env } = arguments;
    let before = settings.config()?.model;
    let names_ollama = provider.as_ref().is_some_and(|name| name.trim().eq_ignore_ascii_case("ollama"));
    let offers = if provider.is_none() || names_ollama && base_url.is_none() { offers().await } else { Vec::new() };
    if provider.is_none() && (wizard.0.is_some() || before.is_embedded()) {
        let shown = offers.iter().zip(1..).filter(|(offer, _)| wizard.0.is_some() || offer.base_url.is_some());
        for (Offer { provider, base_url, name, remark }, number) in shown {
            match (&wizard.0, base_url) {
                (None, Some(url)) => {
                    eprintln!("Found {name} {remark}: --provider {provider} --base-url {url} --model {name}")
                }
                _ => eprintln!("  {number}. {name} {remark}"),
            }
        }
    }
    let question = format!("Model: a number above, or a provider ({})", listed(Provider::ALL));
    let answer =
        wizard.ask(provider, &question, &before.provider.to_string(), |answer| match answer.parse::<usize>() {
            Ok(number) => offers.get(number.wrapping_sub(1)).map(Answer::Offer).context("no model has that number"),
            Err(_) => crate::cli::replay::provider(answer).map(Answer::Provider).map_err(anyhow::Error::msg),
        })?;
    let (provider, is_new) = match answer {
        Some(Answer::Offer(offer)) => {
            (model, base_url) = (model.or(Some(offer.name.clone())), base_url.or(offer.base_url.clone()));
            (offer.provider, offer.provider != before.provider || base_url != before.base_url)
        }
        Some(Answer::Provider(provider)) => (provider, provider != before.provider),
        None => (before.provider, false),
    };
    if is_new {
        settings.remove("model")?;
        settings.set("model.provider", provider.to_string())?;
    }
    let usual = settings.config()?.model;
    if !usual.is_embedded() {
        // Suggest a model that Ollama has already pulled, because the default model may not be installed.
        let pulled = offers.iter().filter(|offer| is_new && provider == Provider::Ollama && offer.provider == provider);
        let pulled = pulled.min_by_key(|offer| !offer.name.starts_with(usual.model_name()));
        let suggested = pulled.map(|offer| offer.name.clone());
        let hint = suggested.as_deref().unwrap_or(usual.model_name());
        model = wizard.ask(model, "Model", hint, |name| Ok(name.to_owned()))?.or(suggested);
        base_url = base_url.or(pulled.and_then(|offer| offer.base_url.clone()));
    }
    for (key, value) in [("model.name", model), ("model.base_url", base_url), ("model.api_key_env", api_key_env)] {
        value.map_or(Ok(()), |value| settings.set(key, value))?;
    }
    Ok(())
}

/// Lists the models that local servers offer, followed by the embedded models.
async fn offers() -> Vec<Offer> {
    let mut offers = Vec::new();
    for Found { server, provider, base_url, models } in discovery::local_servers().await {
        let offer = |name| Offer { provider, base_url: Some(base_url.clone()), name, remark: format!("in {server}") };
        offers.extend(models.into_iter().map(offer));
    }
    let embedded = [
        (
            crate::model::Settings::default().model_name().to_owned(),
            "(embedded, 0.8 GB): quick, and only quotes knowledge/",
        ),
        (
            LARGE_WRITER.into(),
            "(embedded, 3.4 GB): reads the persona and the thread, takes minutes, and makes mistakes",
        ),
    ];
    let offer =
        |(name, remark): (_, &str)| Offer { provider: Provider::Embedded, base_url: None, name, remark: remark.into() };
    offers.extend(embedded.into_iter().filter(|_| cfg!(feature = "embedded-models")).map(offer));
    offers
}
