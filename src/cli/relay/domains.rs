//! The relay operator's commands for domains.

use anyhow::{Result, ensure};
use clap::Subcommand;
use relay::admin::Admin;
use serde_json::json;

use super::zone;
use crate::cli::output::{Output, listed, local_time, printable};

#[derive(Subcommand)]
pub enum Command {
    /// Give an account a domain, with no need to prove it, and print its records
    Add {
        domain: String,
        #[arg(long)]
        account: String,
    },
    /// List the accounts' domains
    List,
    /// Print and check a domain's records, and show its DMARC and TLS reports
    Show { domain: String },
    /// Remove a domain, with its aliases and keys
    Remove { domain: String },
    /// Make new DKIM keys, which sign once their records are published
    Rotate { domain: String },
    /// Give mail for unknown names to an alias, or without one, refuse it again
    CatchAll { domain: String, alias: Option<String> },
}

pub async fn run(command: Command, admin: &Admin, out: Output) -> Result<()> {
    let domain = match command {
        Command::Add { domain, account } => admin.add_domain(&account, &domain, true).await.map(|()| domain)?,
        Command::Show { domain } => domain,
        Command::Rotate { domain } => admin.rotate(None, &domain).await.map(|()| domain)?,
        Command::CatchAll { domain, alias } => {
            admin.set_catch_all(None, &domain, alias.as_deref()).await.map(|()| domain)?
        }
        Command::Remove { domain } => {
            admin.remove_domain(None, &domain).await?;
            return out.show(&json!({"removed": domain}), || format!("removed: {domain}"));
        }
        Command::List => {
            let header = ["Domain", "Account", "Proven", "Catch-all"];
            return out.table(&admin.domains(None).await?, "No account has a domain of its own.", header, |it| {
                let proven = it.proven_at.map_or("not yet".into(), local_time);
                [it.name.clone(), it.account.clone(), proven, it.catch_all.clone().unwrap_or_default()]
            });
        }
    };
    let detail = json!(admin.check_domain(None, &domain).await?);
    out.show(&detail, || printable(&zone::domain(&detail)))
}

/// Prints and checks the shared domain's DNS records. The JSON output has only the required records.
pub async fn dns(admin: &Admin, must_be_published: bool, out: Output) -> Result<()> {
    let all = admin.check_domain(None, &admin.config.mail_domain).await?.records;
    let required: Vec<_> = all.iter().filter(|advice| advice.required).collect();
    out.show(&required, || zone::records(&json!(all)))?;
    let mut lacking: Vec<_> = required.iter().filter(|it| !it.is_in_place()).map(|it| it.record.purpose).collect();
    lacking.dedup();
    ensure!(!must_be_published || lacking.is_empty(), "not in place: {}", listed(lacking));
    Ok(())
}
