//! What `identity add` and `identity edit` can set.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::gateway::Gateway;
use crate::identity::{mirror_files, select};
use crate::store::identities::{CERTAIN, Identity, Level, Slider, Trait, tidy_name};

#[derive(clap::Args)]
pub struct Details {
    /// Their real-world name; empty removes it
    #[arg(long)]
    full_name: Option<String>,
    /// openness, conscientiousness, extraversion, agreeableness or neuroticism, from 0 to 1; `NAME=` removes it
    #[arg(long = "trait", value_name = "NAME=LEVEL", value_parser = level::<Trait>)]
    traits: Vec<(Trait, Option<Level>)>,
    /// formality, verbosity, warmth, directness, humor, technicality or emoji, from 0 to 1; `NAME=` removes it
    #[arg(long, value_name = "NAME=LEVEL", value_parser = level::<Slider>)]
    style: Vec<(Slider, Option<Level>)>,
    /// Anything else to note, as JSON or text; `KEY=` removes it
    #[arg(long = "attribute", value_name = "KEY=VALUE", value_parser = attribute)]
    attributes: Vec<(String, Option<Value>)>,
}

impl Details {
    pub fn apply(self, identity: &mut Identity) {
        if let Some(full_name) = self.full_name {
            identity.full_name = Some(tidy_name(&full_name)).filter(|name| !name.is_empty());
        }
        for (name, level) in self.traits {
            identity.traits.remove(&name);
            identity.traits.extend(level.map(|level| (name, level)));
        }
        for (slider, level) in self.style {
            identity.style.remove(&slider);
            identity.style.extend(level.map(|level| (slider, level)));
        }
        for (key, value) in self.attributes {
            identity.attributes.shift_remove(&key);
            identity.attributes.extend(value.map(|value| (key, value)));
        }
    }
}

/// Edits an identity. A persona's identity mirrors its files, so for a persona this changes `persona.json` instead.
pub async fn edit(gateway: &Gateway, selector: &str, name: Option<String>, details: Details) -> Result<Identity> {
    let mut identity = select(gateway, selector).await?;
    let persona = identity.agent_id.as_ref().and_then(|id| gateway.personas.get(id));
    let has_more = details.full_name.is_some() || !details.attributes.is_empty();
    let change = move |identity: &mut Identity| {
        if let Some(name) = name {
            (identity.name, identity.confidence) = (name, CERTAIN);
        }
        details.apply(identity);
    };
    let Some(persona) = persona else { return Ok(gateway.hub.edit_identity(identity.id, change).await?) };
    ensure!(!has_more, "a persona has only a name, traits and style here; the rest is in {}", persona.folder.display());
    change(&mut identity);
    let Identity { name, traits, style, .. } = identity;
    gateway
        .personas
        .set_keys(&persona, [("displayName", json!(name)), ("traits", json!(traits)), ("style", json!(style))])?;
    mirror_files(gateway).await?;
    select(gateway, persona.id()).await
}

fn level<K: DeserializeOwned>(text: &str) -> Result<(K, Option<Level>)> {
    let (name, level) = attribute(text)?;
    let number = |level: Value| level.as_f64().or_else(|| level.as_str()?.parse().ok());
    let level = level.map(|level| number(level).context("the level must be a number from 0 to 1")).transpose()?;
    Ok((serde_json::from_value(name.into())?, level.map(Level::try_from).transpose().map_err(anyhow::Error::msg)?))
}

fn attribute(text: &str) -> Result<(String, Option<Value>)> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).context("write NAME=VALUE")?;
    let value = Some(value.trim()).filter(|value| !value.is_empty());
    Ok((key.trim().into(), value.map(|value| serde_json::from_str(value).unwrap_or_else(|_| value.into()))))
}
