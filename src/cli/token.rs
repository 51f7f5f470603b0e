//! `protege token`: creating, listing and revoking API tokens.

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde_json::json;

use super::output::{Output, listed, local_time};
use crate::gateway::Gateway;
use crate::store::{Right, Token};

#[derive(Subcommand)]
pub enum Command {
    /// Make a token for the API, and print it this once
    Create {
        /// It speaks as api:NAME
        #[arg(value_parser = name)]
        name: String,
        /// May be repeated
        #[arg(long = "right", value_name = "RIGHT", value_delimiter = ',', default_value = "send", ignore_case = true)]
        rights: Vec<Right>,
        /// Limit it to this persona; may be repeated
        #[arg(long = "persona", value_name = "PERSONA")]
        personas: Vec<String>,
    },
    /// List the tokens, without their secrets
    List,
    /// End a token, at once
    Revoke {
        #[arg(value_parser = name)]
        name: String,
    },
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    match command {
        Command::Create { name, rights, personas } => {
            let personas = personas
                .iter()
                .map(|selector| Ok(gateway.personas.select(selector)?.id().into()))
                .collect::<Result<_>>()?;
            let token = Token { name, rights, personas, created_at: chrono::Utc::now() };
            let secret = gateway.hub.create_token(token.clone()).await?;
            let secret = secret.with_context(|| format!("there is a token named {}; revoke it first", token.name))?;
            let mut value = json!(token);
            value["token"] = json!(secret);
            out.show(&value, || secret)
        }
        Command::List => {
            let none = "No tokens. `protege token create NAME` makes one.";
            out.table(&gateway.hub.tokens().await?, none, ["Name", "Rights", "Personas", "Made"], |token| {
                let personas = token.personas.iter().map(|id| gateway.personas.name_of(id));
                let personas = if token.personas.is_empty() { "all".into() } else { listed(personas) };
                let rights = if token.rights.is_empty() { "inboxes".into() } else { listed(&token.rights) };
                [token.name.clone(), rights, personas, local_time(token.created_at)]
            })
        }
        Command::Revoke { name } => {
            ensure!(
                gateway.hub.revoke_token(name.clone()).await?,
                "no token is named {name}; `protege token list` shows them"
            );
            out.show(&json!({"revoked": name}), || format!("Revoked {name}."))
        }
    }
}

/// Validates a token's name. A slash is not allowed, because it separates the name from a user in `api:NAME/USER`.
fn name(text: &str) -> Result<String> {
    let name = text.trim().to_lowercase();
    let is_plain = (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    ensure!(is_plain, "a name has up to 64 letters, digits, dots, hyphens and underscores");
    Ok(name)
}
