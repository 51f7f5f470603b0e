use std::path::Path;

use anyhow::Result;
use relay::operator::Instance;
use relay::{Config, Server};

use crate::cli::output::Output;
use crate::cli::process;

pub async fn run(workspace: &Path, out: Output) -> Result<()> {
    let stop_requested = process::stop_requested()?;
    process::allow_many_connections();
    let config = Config::load(workspace)?;
    let mut server = Server::start(workspace, config.clone()).await?;
    // A closed standard output is no reason to stop taking mail.
    let _ = out.show(&server.instance, || describe(&config, &server.instance));
    let result = tokio::select! {
        () = stop_requested => Ok(()),
        error = server.failure() => Err(error),
    };
    tracing::info!("stopping");
    server.stop().await;
    result
}

pub fn describe(config: &Config, Instance { pid, smtp, http, key, .. }: &Instance) -> String {
    let scheme = if config.http.tls { "wss" } else { "ws" };
    let host =
        if http.ip().is_loopback() { http.to_string() } else { format!("{}:{}", config.hostname(), http.port()) };
    let way_out = config.outbound.smtp.as_deref().unwrap_or("by MX");
    let operator =
        config.operator.as_ref().map_or("none; role mail is kept in postmaster/", |address| address.as_str());
    format!(
        "The relay for {} is running (process {pid})\n  SMTP      {smtp}\n  Gateways  {scheme}://{host}/ws\n  \
         Delivery  {way_out}\n  Operator  {operator}\n  Key       {key}",
        config.mail_domain
    )
}
