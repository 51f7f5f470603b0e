//! `protege serve`: runs the gateway in the foreground.

use std::os::unix::process::CommandExt;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::output::Output;
use super::process;
use crate::console;
use crate::gateway::Gateway;
use crate::instance::Order;
use crate::operations::{channels, models};
use crate::server::{Instance, Ports, Server};

const PERSONAS_SHOWN: usize = 10;

pub async fn run(gateway: &Arc<Gateway>, out: Output) -> Result<()> {
    let stop_requested = process::stop_requested()?;
    process::allow_many_connections();
    // Look up the executable's path now, because an upgrade may replace the file before a restart.
    let program = std::env::current_exe()?;
    let started = Server::start(gateway, Ports::Configured).await;
    let mut server = started.inspect_err(|error| tracing::error!(error = format!("{error:#}"), "cannot start"))?;
    let instance = server.instance.clone();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
    // Ignore errors, so that neither a closed standard output nor a full disk stops the gateway.
    let _ = greet(gateway, &instance, console::login_link(gateway, &instance).await.ok(), out);
    let order = tokio::select! {
        () = stop_requested => Ok(Order::Stop),
        order = ordered(gateway, &instance) => Ok(order),
        error = server.failure() => Err(error).inspect_err(|error| tracing::error!(%error, "cannot go on")),
        never = prepare_models(gateway) => never.map(|()| Order::Stop),
    };
    tracing::info!("stopping");
    server.stop().await;
    match order? {
        Order::Stop => Ok(()),
        Order::Restart => Err(process::protege(&gateway.workspace, &program)
            .arg("serve")
            .args(out.json.then_some("--json"))
            .exec()
            .into()),
    }
}

async fn ordered(gateway: &Gateway, instance: &Instance) -> Order {
    let mut woken = gateway.woken.subscribe();
    loop {
        if let Some(order) = instance.ordered(&gateway.workspace) {
            return order;
        }
        let _ = woken.changed().await;
    }
}

/// Prepares each model and then stays pending. Meanwhile mail is accepted, and waits until its model is ready.
async fn prepare_models(gateway: &Gateway) -> Result<()> {
    for persona in models::users(gateway) {
        if let Err(error) = gateway.prepare_model(&persona).await {
            tracing::error!(error = format!("{error:#}"), "the model is not ready; mail waits for it");
        }
    }
    std::future::pending().await
}

fn greet(gateway: &Gateway, instance: &Instance, link: Option<String>, out: Output) -> Result<()> {
    let personas = gateway.personas.all();
    let addresses: Vec<_> = personas.iter().map(|persona| persona.address()).collect();
    out.show(&json!({"smtp": instance.smtp, "http": instance.http, "addresses": addresses, "console": link}), || {
        let mut lines = vec![
            format!("Protege is serving {}", gateway.workspace.root().display()),
            format!("  SMTP     {}", instance.smtp),
            format!("  Health   http://{}/health", instance.http),
format!("  Console  {}", link.as_deref().unwrap_or("run `protege console` for a link")),
            format!("  Model    {}", gateway.config.model.describe()),
            format!("  Replies  {}", channels::way_out(gateway)),
        ];
        for persona in personas.iter().take(PERSONAS_SHOWN) {
            let channels = persona.profile.channels.keys().map(|name| format!(", on {name}"));
            lines.push(format!("\n{}{}", persona.label(), channels.collect::<String>()));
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
