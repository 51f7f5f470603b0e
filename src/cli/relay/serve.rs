//! `protege relay serve`: runs the relay in the foreground.

use std::net::SocketAddr;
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
    let routes = |admin| crate::console::relay::routes(&admin).merge(crate::api::relay::routes(&admin));
    let mut server = Server::start_with(workspace, config.clone(), routes).await?;
    // Ignore errors, so that a closed standard output does not stop the relay.
    let _ = out.show(&server.instance, || describe(&config, &server.instance));
    let result = tokio::select! {
        () = stop_requested => Ok(()),
        error = server.failure() => Err(error),
    };
    tracing::info!("stopping");
    server.stop().await;
    result
}

/// Returns the listener's base URL. `scheme` is `ws` or `http`, and gets an `s` appended if TLS is on.
pub fn url(config: &Config, listen: SocketAddr, scheme: &str) -> String {
    let host =
        if listen.ip().is_loopback() { listen.to_string() } else { format!("{}:{}", config.hostname(), listen.port()) };
    format!("{scheme}{}://{host}", if config.http.tls { "s" } else { "" })
}

pub fn describe(config: &Config, Instance { pid, smtp, http, key, .. }: &Instance) -> String {
    let url = url(config, *http, "ws");
    let way_out = config.outbound.smtp.as_deref().unwrap_or("by MX");
    let operator =
        config.operator.as_ref().map_or("none; role mail is kept in postmaster/", |address| address.as_str());
    format!(
        "The relay for {} is running (process {pid})\n  SMTP      {smtp}\n  Gateways  {url}/ws\n  \
         Delivery  {way_out}\n  Operator  {operator}\n  Key       {key}",
        config.mail_domain
    )
}
