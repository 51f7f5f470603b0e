//! What an operator can see and change about accounts and domains, whether or not the relay runs.
//!
//! A [`Refusal`] error means that the request was at fault. Any other error is a failure of the relay.

mod access;
mod accounts;
mod domains;
mod mail;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use postal::dns::Resolver;

pub use self::accounts::{AccountChange, AccountDetail, AccountRow, Allowances, NewAccount, NewInvite, Usage};
pub use self::domains::DomainDetail;
pub use self::mail::Destination;
pub use crate::records::Advice;
pub use crate::store::accounts::{Account, State};
pub use crate::store::credentials::{Credential, Token};
pub use crate::store::domains::Domain;
use crate::store::engine::{Engine, run};
pub use crate::store::invites::Invite;
pub use crate::store::portable::Refusal;
pub use crate::store::reports::Report;
pub use crate::store::trail::{Event, Path as MailPath, Step};
use crate::{Config, operator, records, store};

#[non_exhaustive]
pub struct Admin {
    pub config: Config,
    pub(crate) engine: Engine,
    pub(crate) resolver: Resolver,
    workspace: PathBuf,
}

impl Admin {
    pub fn open(workspace: &Path) -> Result<Arc<Self>> {
        Self::with_config(workspace, Config::load(workspace)?)
    }

    pub(crate) fn with_config(workspace: &Path, config: Config) -> Result<Arc<Self>> {
        let (engine, resolver) =
            (Engine::open(workspace, &config.database)?, Resolver::new(&config.dns.servers).context("dns.servers")?);
        Ok(Arc::new(Self { config, engine, resolver, workspace: workspace.into() }))
    }

    /// Notifies every node of a change. The nodes wake their queues and make gateways retry what they were refused.
    pub(crate) async fn announce(&self) -> Result<()> {
        std::fs::write(operator::wake_file(&self.workspace), "\n").context("cannot tell the running relay")?;
        Ok(self.engine.announce_order().await?)
    }

    /// Returns a message for each account that may not send, and for each sending address with wrong reverse DNS.
    pub async fn problems(&self) -> Result<Vec<String>> {
        let accounts = run!(read self.engine, store::accounts::list())?;
        let stopped = accounts.iter().filter_map(|account| Some(format!("{}: {}", account.name, account.stoppage()?)));
        let reverse = records::reverse(&self.config, &self.resolver).await;
        Ok(stopped.chain(reverse.iter().filter_map(Advice::fault)).collect())
    }

    /// Deletes expired rows.
    pub(crate) async fn sweep(&self) -> Result<()> {
        run!(write self.engine, store::accounts::sweep())?;
        run!(write self.engine, store::copies::sweep())?;
        run!(write self.engine, store::credentials::sweep())?;
        run!(write self.engine, store::domains::sweep())?;
        run!(write self.engine, store::policies::sweep())?;
        run!(write self.engine, store::reports::sweep())?;
        run!(write self.engine, store::trail::sweep())
    }
}
