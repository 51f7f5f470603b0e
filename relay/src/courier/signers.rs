//! Selects the DKIM keys for a mail: the current keys of the From domain, so that the signature is aligned for DMARC.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use postal::dkim::Signer;
use postal::retry::Failure;

use crate::keys;
use crate::shared::Relay;
use crate::store::Result;
use crate::store::domains::{self, DkimKeys};
use crate::store::engine::run;

const MOST_CACHED: usize = 2000;

pub struct Signers {
    /// The shared domain's signer, used until that domain's keys are first rotated.
    first: Arc<Signer>,
    /// A cache by domain and selector, since parsing an RSA key takes as long as signing with it.
    read: Mutex<HashMap<(String, String), Arc<Signer>>>,
}

impl Signers {
    pub fn new(relay: &Relay) -> anyhow::Result<Self> {
        Ok(Self { first: keys::signer(&relay.workspace, &relay.config)?.into(), read: Mutex::default() })
    }

    pub async fn of(&self, relay: &Relay, account: &str, raw: &[u8]) -> Result<Arc<Signer>> {
        let (author, shared) = (postal::proof::author(raw), relay.config.mail_domain.as_str());
        let domain = author.as_ref().map_or(shared, |author| author.domain());
        let account = if domain == shared { "" } else { account };
        let keys = run!(look_up relay.admin.engine, domains::keys(account, domain)).map_err(Failure::temporary)?;
        let Some(DkimKeys { selector, pem, .. }) = keys.into_iter().find(|keys| keys.active_at.is_some()) else {
            let gone = || Failure::permanent(format!("{domain} is no longer a domain of this account"));
            return (domain == shared).then(|| self.first.clone()).ok_or_else(gone);
        };
        let (name, mut read) = ((domain.to_owned(), selector), self.read.lock());
        if let Some(signer) = read.get(&name) {
            return Ok(signer.clone());
        }
        if read.len() >= MOST_CACHED {
            read.clear();
        }
        let signer = Arc::new(Signer::from_pem(domain, &name.1, &pem).map_err(Failure::temporary)?);
        Ok(read.entry(name).or_insert(signer).clone())
    }
}
