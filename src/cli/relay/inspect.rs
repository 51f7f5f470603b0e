//! The relay operator's commands for console links, API tokens and tracing a mail.

use std::path::Path;

use anyhow::{Context, Result};
use clap::Subcommand;
use relay::admin::{Admin, Credential, MailPath};
use relay::operator::Operator;
use serde_json::json;

use crate::cli::output::{Output, local_time, printable};
use crate::console::relay::in_words;
use crate::operations::members::LINK_LIFETIME;

#[derive(Subcommand)]
pub enum Token {
    /// Print a new token, which can do all that the operator's pages can
    Create { name: String },
    /// List the tokens' names
    List,
    /// End a token
    Revoke { name: String },
}

pub async fn console(workspace: &Path, out: Output) -> Result<()> {
    let (admin, running) = (Admin::open(workspace)?, Operator::open(workspace)?.running());
    let listen = running.context("the relay is not running; start it with `protege relay serve`")?.http;
    let key = admin.issue(Credential::Link, LINK_LIFETIME).await?;
    let url = format!("{}/console/login?key={key}", super::serve::url(&admin.config, listen, "http"));
    out.show(&json!({"url": url}), || url.clone())
}

pub async fn token(command: Token, admin: &Admin, out: Output) -> Result<()> {
    match command {
        Token::Create { name } => {
            let token = admin.create_token(&name).await?;
            out.show(&json!({"name": name.trim(), "token": token}), || token.clone())
        }
        Token::List => out.table(&admin.tokens().await?, "There is no token.", ["Name", "Made"], |it| {
            [it.name.clone(), local_time(it.created_at)]
        }),
        Token::Revoke { name } => {
            admin.revoke_token(name.trim()).await?;
            out.show(&json!({"revoked": name}), || format!("revoked: {name}"))
        }
    }
}

pub async fn trace(query: &str, admin: &Admin, out: Output) -> Result<()> {
    let describe = |MailPath { mail, steps, waits_for_gateway, .. }: &MailPath| {
        let steps =
            steps.iter().map(|it| format!("  {}  {}: {} {}\n", local_time(it.at), it.account, in_words(it), it.detail));
        format!(
            "{mail}\n{}{}",
            steps.collect::<String>(),
            if *waits_for_gateway { "  It waits for its gateway.\n" } else { "" }
        )
    };
    let paths = admin.trace(query).await?;
    out.show(&paths, || match paths.is_empty() {
        true => "No mail of the last week has that Message-ID, address or id.".into(),
        false => printable(&paths.iter().map(describe).collect::<Vec<_>>().join("\n")),
    })
}
