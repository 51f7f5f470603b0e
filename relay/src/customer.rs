//! Answers a gateway's questions about its account and its domains.

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use postal::frame::account::{Question, Request};
use serde_json::{Value, json};

use crate::admin::{Admin, Refusal};
use crate::shared::Relay;
use crate::store::engine::run;
use crate::store::{accounts, invites};

/// The maximum number of domains that a customer can add. The operator can add more.
const MAX_DOMAINS: usize = 20;

pub async fn answer(relay: &Relay, body: &[u8]) -> Result<Value> {
    let request: Request =
        serde_json::from_slice(body).map_err(|_| Refusal::new("that is no question about an account"))?;
    let question = request.verified(relay.passport.public_key(), chrono::Utc::now()).map_err(Refusal::new)?;
    if let Some(answer) = crate::standby::answer(relay, &question).await? {
        return Ok(answer);
    }
    let (admin, key) = (&*relay.admin, request.key.to_string());
    let account = run!(look_up admin.engine, accounts::of_key(key))?;
    if let Question::Domains { invite } = question {
        let invited = run!(look_up admin.engine, invites::account_of(key, invite))?;
        return working_domains(admin, invited.into_iter().chain(account.map(|account| account.name))).await;
    }
    let account =
        account.ok_or(Refusal::new("this gateway has yet to join the relay; run `protege relay bootstrap`"))?;
    let (name, owner) = (&account.name, Some(account.name.as_str()));
    let domain = match question {
        Question::Check { domain } => domain,
        Question::Add { domain } => {
            let owned = admin.domains(owner).await?;
            if owned.len() >= MAX_DOMAINS && owned.iter().all(|owned| owned.name != domain) {
                bail!(Refusal::new(format!(
                    "an account can add {MAX_DOMAINS} domains; the relay's operator can add more"
                )));
            }
            admin.add_domain(name, &domain, false).await.map(|()| Some(domain))?
        }
        Question::Remove { domain } => admin.remove_domain(owner, &domain).await.map(|()| None)?,
        Question::Rotate { domain } => admin.rotate(owner, &domain).await.map(|()| Some(domain))?,
        Question::CatchAll { domain, alias } => {
            admin.set_catch_all(owner, &domain, alias.as_deref()).await.map(|()| Some(domain))?
        }
        _ => bail!(Refusal::new("this relay does not know that question")),
    };
    let all = admin.domains(owner).await?.into_iter().map(|domain| domain.name);
    let names = domain.map_or_else(|| all.collect(), |domain| vec![domain]);
    let domains = try_join_all(names.iter().map(|domain| admin.check_domain(owner, domain))).await?;
    let (state, problem, allowances) = (account.state, account.stoppage(), admin.allowances(&account));
    let shared = &relay.config.mail_domain;
    Ok(
        json!({"account": name, "sharedDomain": shared, "state": state, "problem": problem, "allowances": allowances, "domains": domains}),
    )
}

/// Returns the accounts' proven domains. Each account's domains are in the order in which they were proven.
async fn working_domains(admin: &Admin, accounts: impl Iterator<Item = String>) -> Result<Value> {
    let mut names = Vec::new();
    for account in accounts.collect::<Vec<_>>() {
        let mut domains = admin.domains(Some(&account)).await?;
        domains.sort_by_key(|domain| domain.proven_at);
        names.extend(
            domains.into_iter().filter(|domain| domain.proven_at.is_some()).map(|domain| json!({"name": domain.name})),
        );
    }
    Ok(json!({"domains": names}))
}
