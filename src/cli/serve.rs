use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::output::Output;
use super::process;
use crate::gateway::Gateway;
use crate::model::Settings;
use crate::server::{Instance, Ports, Server};

const PERSONAS_SHOWN: usize = 10;

pub async fn run(gateway: &Arc<Gateway>, out: Output) -> Result<()> {
    let stop_requested = process::stop_requested()?;
    process::allow_many_connections();
    let mut server = Server::start(gateway, Ports::Configured).await?;
    // A closed standard output is no reason to stop taking mail.
    let _ = greet(gateway, &server.instance, out);
    let result = tokio::select! {
        () = stop_requested => Ok(()),
        error = server.failure() => Err(error),
        never = prepare_models(gateway) => never,
    };
    tracing::info!("stopping");
    server.stop().await;
    result
}

/// Mail is taken meanwhile, and waits for its model.
async fn prepare_models(gateway: &Gateway) -> Result<()> {
    let mut prepared = Vec::<Settings>::new();
    for persona in gateway.personas.all() {
        let model = gateway.model_of(&persona);
        if !prepared.contains(model) {
            prepared.push(model.clone());
            if let Err(error) = gateway.prepare_model(&persona).await {
                tracing::error!(error = format!("{error:#}"), "the model is not ready; mail waits for it");
            }
        }
    }
    std::future::pending().await
}

fn greet(gateway: &Gateway, instance: &Instance, out: Output) -> Result<()> {
    let personas = gateway.personas.all();
    let addresses: Vec<_> = personas.iter().map(|persona| persona.address()).collect();
    out.show(&json!({"smtp": instance.smtp, "http": instance.http, "addresses": addresses}), || {
        let mut lines = vec![
            format!("Protege is serving {}", gateway.workspace.root().display()),
            format!("  SMTP     {}", instance.smtp),
            format!("  Health   http://{}/health", instance.http),
            format!("  Model    {}", gateway.config.model.describe()),
            format!("  Replies  {}", super::status::way_out(gateway)),
        ];
        for persona in personas.iter().take(PERSONAS_SHOWN) {
            lines.push(format!("\n{}", persona.label()));
            lines.extend(persona.aliases.iter().chain([&persona.profile.email_address]).map(|address| format!("  {address}")));
        }
        if personas.len() > PERSONAS_SHOWN {
            lines.push(format!("\n… and {} more personas", personas.len() - PERSONAS_SHOWN));
        }
        if let Some(address) = addresses.first() {
            lines.push(format!(
                "\nTry it:\n  swaks --server {} --tls --from you@localhost --to {address} --body \"What are your opening hours?\"",
                instance.local_smtp()
            ));
        }
        lines.join("\n")
    })
}
