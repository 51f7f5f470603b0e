//! Domains: adding and proving them, their records, and their DKIM keys.
//!
//! If an `owner` is given, only that account's domains are visible. `None` means that the operator is asking.

use anyhow::{Result, ensure};
use chrono::Utc;
use postal::address::normalize_domain;
use postal::db::now;
use postal::dkim::Signer;
use serde::Serialize;

use super::accounts::tidy;
use super::{Admin, Advice, Domain, Refusal, Report};
use crate::shared::off_thread;
use crate::store::domains::{self, DkimKeys, NewDomain, WEEK};
use crate::store::engine::run;
use crate::store::{accounts, reports};
use crate::{keys, names, records};

#[derive(Serialize)]
#[non_exhaustive]
pub struct DomainDetail {
    #[serde(flatten)]
    pub domain: Domain,
    pub records: Vec<Advice>,
    /// The reports of the last 30 days, newest first.
    pub reports: Vec<Report>,
}

fn name_of(text: &str) -> Result<String> {
    let name = normalize_domain(text.trim().trim_start_matches('@'))
        .filter(|name| !name.starts_with('[') && name.len() <= 200);
    Ok(name.ok_or_else(|| Refusal::new(format!("{text:?} is not a domain name")))?)
}

async fn new_keys() -> Result<DkimKeys> {
    let selector = format!("p{}{:.4}", Utc::now().format("%y%m%d"), postal::frame::random_id());
    Ok(DkimKeys { selector, active_at: None, pem: off_thread(Signer::generate_keys).await?? })
}

impl Admin {
    pub(super) async fn new_domain(&self, name: &str, is_proven: bool) -> Result<NewDomain> {
        let name = name_of(name)?;
        let is_ours = [self.config.hostname(), &self.config.mail_domain].contains(&&*name);
        ensure!(!is_ours, Refusal::new(format!("{name} is the relay's own")));
        ensure!(name.contains('.'), Refusal::new(format!("{name:?} is not a domain name")));
        Ok(NewDomain { name, is_proven, keys: new_keys().await? })
    }

    /// Adds a domain to an account. Unless `is_proven` is set, the domain works only once its proof is seen in DNS.
    pub async fn add_domain(&self, account: &str, name: &str, is_proven: bool) -> Result<()> {
        let (account, new) = (tidy(account), self.new_domain(name, is_proven).await?);
        run!(read self.engine, accounts::get(account))?;
        run!(write self.engine, domains::add(account, new))?;
        if is_proven { self.announce().await } else { Ok(()) }
    }

    pub async fn domains(&self, owner: Option<&str>) -> Result<Vec<Domain>> {
        let owner = owner.map(tidy);
        run!(read self.engine, domains::list(owner))
    }

    async fn domain(&self, owner: Option<&str>, name: &str) -> Result<Domain> {
        let (owner, name) = (owner.map(tidy), name_of(name)?);
        if owner.is_none() && name == self.config.mail_domain {
            let (account, token, catch_all) = Default::default();
            return Ok(Domain { name, account, token, proven_at: Some(Default::default()), catch_all });
        }
        run!(read self.engine, domains::get(owner, name))
    }

    async fn accounts_domain(&self, owner: Option<&str>, name: &str) -> Result<Domain> {
        let domain = self.domain(owner, name).await?;
        ensure!(!domain.account.is_empty(), Refusal::new(format!("{} is the shared domain", domain.name)));
        Ok(domain)
    }

    /// Removes a domain with its aliases and its DKIM keys.
    pub async fn remove_domain(&self, owner: Option<&str>, name: &str) -> Result<()> {
        let domain = self.accounts_domain(owner, name).await?;
        run!(write self.engine, domains::remove(domain))?;
        self.announce().await
    }

    pub async fn set_catch_all(&self, owner: Option<&str>, name: &str, alias: Option<&str>) -> Result<()> {
        let domain = self.accounts_domain(owner, name).await?;
        let alias = alias.map(|alias| tidy(alias).trim_end_matches(&format!("@{}", domain.name)).to_owned());
        let fault = alias.as_ref().and_then(|alias| names::claim_fault(&format!("{alias}@{}", domain.name)));
        ensure!(fault.is_none(), Refusal::new(format!("a catch-all is an alias at {}, such as support", domain.name)));
        // Only the operator's request is checked. A gateway checks for itself, and may claim the alias at its next
        // start.
        if let (None, Some(address)) = (owner, alias.as_ref().map(|alias| format!("{alias}@{}", domain.name))) {
            let is_held = self.engine.store().mailbox(&address).await?.is_some();
            ensure!(is_held, Refusal::new(format!("no persona has the address {address}")));
        }
        run!(write self.engine, domains::set_catch_all(domain, alias))
    }

    /// Generates new DKIM keys. The old keys keep signing until the new keys' records have been seen in DNS.
    pub async fn rotate(&self, owner: Option<&str>, name: &str) -> Result<()> {
        let (Domain { account, name, .. }, keys) = (self.domain(owner, name).await?, new_keys().await?);
        run!(write self.engine, domains::add_keys(account, name, keys))
    }

    /// Checks the domain's DNS records. A newly published proof or DKIM key takes effect.
    pub async fn check_domain(&self, owner: Option<&str>, name: &str) -> Result<DomainDetail> {
        let mut domain = self.domain(owner, name).await?;
        let (account, name) = (&domain.account.clone(), &domain.name.clone());
        let mut records = Vec::new();
        if domain.proven_at.is_none() {
            let proof = records::proof(&self.resolver, name, &domain.token).await;
            if proof.is_in_place() {
                run!(write self.engine, domains::prove(account, name))?;
                tracing::info!(account, domain = name, "a domain has been proven");
                domain.proven_at = Some(Utc::now());
                self.announce().await?;
            }
            records.push(proof);
        }
        let (dkim, mail) =
            tokio::join!(self.check_keys(&domain), records::for_mail(&self.config, &self.resolver, name));
        records.extend(records::in_order(mail, dkim?));
        // An account with only an unproven claim to the domain must not see the real owner's reports.
        let reports =
            if domain.proven_at.is_some() { run!(read self.engine, reports::list(name))? } else { Vec::new() };
        Ok(DomainDetail { domain, records, reports })
    }

    async fn check_keys(&self, domain: &Domain) -> Result<Vec<Advice>> {
        let Domain { account, name, .. } = domain;
        let (mut records, mut replaced_at) = (Vec::new(), None);
        let mut advise = async |signer: Signer, is_next: bool, active_at: Option<i64>| {
            let found = records::dkim(&self.resolver, &signer).await;
            let is_ready = is_next && found.iter().all(Advice::is_in_place);
            match replaced_at {
                Some(at) if at + WEEK < now() => {}
                Some(_) => {
                    records.extend(found.into_iter().map(|it| it.optional("DKIM, replaced; keep it for a week")))
                }
                None if is_next && !is_ready => {
                    records.extend(found.into_iter().map(|it| it.optional("DKIM, next; signs once published")))
                }
                None => records.extend(found),
            }
            replaced_at = active_at.or(is_ready.then(now));
            is_ready
        };
        for DkimKeys { selector, active_at, pem } in run!(read self.engine, domains::keys(account, name))? {
            if advise(Signer::from_pem(name, &selector, &pem)?, active_at.is_none(), active_at).await {
                run!(write self.engine, domains::activate(domain, selector))?;
            }
        }
        if account.is_empty() {
            if let Some(cluster) = self.engine.store().cluster() {
                keys::share(&self.workspace, &self.config, cluster).await?;
            }
            advise(keys::signer(&self.workspace, &self.config)?, false, None).await;
        }
        Ok(records)
    }

    /// Checks every domain that is waiting for its proof or a new DKIM key to be published.
    pub(crate) async fn check_awaited(&self) -> Result<()> {
        for (account, name) in run!(read self.engine, domains::awaited())? {
            if let Err(error) = self.check_domain(Some(&*account).filter(|account| !account.is_empty()), &name).await {
                tracing::info!(account, domain = name, %error, "a domain cannot be checked");
            }
        }
        Ok(())
    }
}
