//! A gateway's domains, in `protege.toml` and at its relay.

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use postal::address::normalize_domain;
use postal::frame::account::Question;
use serde_json::{Value, json};

use super::output::{Output, printable};
use super::relay::zone;
use crate::channels::relay::account;
use crate::gateway::Gateway;
use crate::operations::settings::Settings;
use crate::server::Instance;
use crate::workspace::Workspace;

#[derive(Subcommand)]
pub enum Command {
    /// Answer for a domain too. With a relay, print the DNS records that prove it; run it again to check them
    Add { domain: String },
    /// Show the domains and, with a relay, check their records and show their reports
    List { domain: Option<String> },
    /// Stop answering for a domain, and give it up at the relay
    Remove { domain: String },
    /// Have the relay make new DKIM keys, which sign once their records are published
    Rotate { domain: String },
    /// Have the relay give mail for unknown names to an alias, or without one, refuse it again
    CatchAll { domain: String, alias: Option<String> },
}

fn name_of(text: &str) -> Result<String> {
    normalize_domain(text.trim().trim_start_matches('@')).with_context(|| format!("{text:?} is not a domain name"))
}

pub async fn run(command: Command, workspace: &Workspace, out: Output) -> Result<()> {
    let gateway = Gateway::open(workspace.clone())?;
    let (main, has_relay) = (&gateway.config.mail_domain, gateway.config.relay.url.is_some());
    let listed: Vec<String> = gateway.personas.domains().skip(1).map(Into::into).collect();
    let mut others = listed.clone();
    let question = match command {
        Command::Add { domain } => {
            let domain = name_of(&domain)?;
            others.extend((!gateway.personas.serves(&domain)).then(|| domain.clone()));
            Question::Add { domain }
        }
        Command::List { domain } => Question::Check { domain: domain.as_deref().map(name_of).transpose()? },
        Command::Remove { domain } => {
            let domain = name_of(&domain)?;
            ensure!(domain != *main, "{domain} is mail_domain; set another in protege.toml first");
            ensure!(has_relay || others.contains(&domain), "{domain} is not in other_domains");
            others.retain(|other| *other != domain);
            // The relay has no record to remove for the shared domain or a lapsed claim. Those are only in
            // protege.toml.
            let is_at_relay = has_relay && {
                let known = account::ask(&gateway, &Question::Check { domain: None }).await?;
                known["domains"].as_array().into_iter().flatten().any(|it| it["name"] == *domain)
            };
            if is_at_relay || others == listed { Question::Remove { domain } } else { Question::Check { domain: None } }
        }
        Command::Rotate { .. } | Command::CatchAll { .. } if !has_relay => {
            anyhow::bail!("this needs a relay, and relay.url is not set")
        }
        Command::Rotate { domain } => Question::Rotate { domain: name_of(&domain)? },
        Command::CatchAll { domain, alias } => {
            let domain = name_of(&domain)?;
            let address =
                |alias: &String| if alias.contains('@') { alias.clone() } else { format!("{}@{domain}", alias.trim()) };
            for address in alias.iter().map(address) {
                ensure!(gateway.personas.at(&address.parse()?).is_some(), "no persona has the address {address}");
            }
            Question::CatchAll { domain, alias }
        }
    };
    let mut answer = if has_relay { account::ask(&gateway, &question).await? } else { json!({}) };
    ensure!(answer.is_object(), "the relay's answer cannot be read");
    if others != listed {
        let mut settings = Settings::read(workspace)?;
        settings.set_list("other_domains", others.iter().map(String::as_str))?;
        settings.save(workspace)?;
    }
    if matches!(question, Question::Check { domain: None }) && has_relay {
        let known =
            answer["domains"].as_array().into_iter().flatten().map(|it| &it["name"]).chain([&answer["sharedDomain"]]);
        let unknown: Vec<_> =
            others.iter().chain([main]).filter(|ours| known.clone().all(|name| name != *ours)).collect();
        drop(known);
        answer["unknownToRelay"] = json!(unknown);
    }
    (answer["mailDomain"], answer["otherDomains"]) = (json!(main), json!(others));
    let needs_restart = others != listed && Instance::running(workspace).is_some();
    out.show(&answer, || describe(&answer, &[std::slice::from_ref(main), &others].concat(), needs_restart))
}

fn describe(answer: &Value, served: &[String], needs_restart: bool) -> String {
    let at_relay = answer["domains"].as_array().into_iter().flatten();
    let mut lines: Vec<_> = at_relay.clone().map(zone::domain).collect();
    lines.push(format!("This gateway answers for {}.", served.join(", ")));
    match answer["account"].as_str() {
        Some(account) => lines.push(format!("At the relay it is in the account {account}.")),
        None => lines.push("Each needs an MX record that names this gateway; `protege doctor` checks them.".into()),
    }
    lines.extend(answer["problem"].as_str().map(|problem| format!("Problem: {problem}.")));
    for name in answer["unknownToRelay"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        lines
            .push(format!("{name} gets no mail: the relay does not have it. `protege domain add {name}` asks for it."));
    }
    for domain in at_relay {
        let name = domain["name"].as_str().unwrap_or_default();
        if domain["provenAt"].is_null() {
            lines.push(format!("{name} does not work yet. Publish its records, and then run `protege domain list`."));
        } else if !served.iter().any(|ours| ours == name) {
            lines.push(format!(
                "{name} is the account's too. `protege domain add {name}` makes this gateway answer for it."
            ));
        }
    }
    lines.extend(needs_restart.then(|| "Run `protege gateway restart` to apply this.".into()));
    printable(&lines.join("\n"))
}
