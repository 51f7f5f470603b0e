//! The models that are in use, and whether they answer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::gateway::Gateway;
use crate::model::{Request, Settings, Turn};
use crate::persona::Persona;

const PATIENCE: Duration = Duration::from_secs(30);

/// For each model, the first persona that uses it.
pub fn users(gateway: &Gateway) -> Vec<Arc<Persona>> {
    let mut users = Vec::<Arc<Persona>>::new();
    for persona in gateway.personas.all() {
        if users.iter().all(|user| gateway.model_of(user) != gateway.model_of(&persona)) {
            users.push(persona);
        }
    }
    users
}

/// Asks it for one word, unless it is the embedded one, which may have to be downloaded first.
pub async fn probe(gateway: &Gateway, model: &Settings) -> Result<String> {
    model.check().map_err(anyhow::Error::msg)?;
    if model.is_embedded() {
        return Ok(model.describe());
    }
    let turns = vec![Turn::User { text: "Say OK.".into(), images: Vec::new() }];
    let request = Request { turns, may_be_empty: true, ..Request::default() };
    let answer = tokio::time::timeout(PATIENCE, gateway.models.complete(model, &request)).await;
    answer.with_context(|| format!("{} does not answer", model.describe()))??;
    Ok(format!("{} answers", model.describe()))
}
