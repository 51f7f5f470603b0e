//! Tracks the keys and aliases that we want at a version 2 relay, and which of them the relay has granted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use postal::address::Address;
use postal::frame::control::{Control, Role};
use postal::frame::login::{Claim, Login, MAX_KEYS, Scope, Verdict, is_token};
use postal::frame::random_id;
use postal::key::PublicKey;
use serde::{Deserialize, Serialize};

use super::dial::{self, Dialler, Socket};
use super::status::Refusal;
use crate::config::RelayUrl;
use crate::gateway::Gateway;
use crate::persona::Persona;

/// The stored claims. Each relay has a separate record, so that no relay learns the token for another.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    /// The secret that lets us release a key after its passport has been deleted.
    token: String,
    invite: Option<String>,
    /// Every key that the relay may know of.
    keys: BTreeSet<PublicKey>,
}

impl Record {
    async fn load(gateway: &Gateway, relay: PublicKey) -> Result<Self> {
        let stored = gateway.hub.state(&record_name(relay)).await?;
        Ok(stored.unwrap_or_else(|| Self { token: random_id(), invite: None, keys: BTreeSet::new() }))
    }
}

/// Returns the token that identifies this gateway to the relay. A new token is stored, so the next login uses it too.
pub async fn token(gateway: &Gateway, relay: PublicKey) -> Result<String> {
    if let Some(Record { token, .. }) = gateway.hub.state(&record_name(relay)).await? {
        return Ok(token);
    }
    let token = random_id();
    set_token(gateway, relay, token.clone()).await.map(|()| token)
}

pub async fn set_token(gateway: &Gateway, relay: PublicKey, token: String) -> Result<()> {
    let record = Record { token, ..Record::load(gateway, relay).await? };
    Ok(gateway.hub.set_state(&record_name(relay), record).await?)
}

pub struct Claims<'a> {
    gateway: &'a Gateway,
    host: &'a str,
    relay: PublicKey,
    /// The relay's own domain. Aliases there are claimed by local part, and all others by full address.
    shared_domain: String,
    record: Record,
    /// The aliases requested for each key on this connection, and the relay's verdict.
    answered: BTreeMap<PublicKey, (Vec<String>, Verdict)>,
    /// Keys to ask about again, though they have not changed.
    stale: BTreeSet<PublicKey>,
    /// The login that awaits its result.
    asked: Option<Login>,
}

impl<'a> Claims<'a> {
    pub async fn load(gateway: &'a Gateway, url: &'a RelayUrl, relay: PublicKey, shared_domain: &str) -> Result<Self> {
        let record = Record::load(gateway, relay).await?;
        let (answered, stale, asked) = Default::default();
        Ok(Self {
            gateway,
            host: url.host(),
            relay,
            shared_domain: shared_domain.into(),
            record,
            answered,
            stale,
            asked,
        })
    }

    pub async fn any_to_release(gateway: &Gateway, url: &RelayUrl) -> Result<Option<PublicKey>> {
        let Some(relay) = Dialler::of(gateway, url).pinned().await? else { return Ok(None) };
        Ok(Claims::load(gateway, url, relay, &gateway.config.mail_domain).await?.deleted().next())
    }

    /// Returns a key that still has to be claimed or released, if there is one.
    pub fn news(&self) -> Option<PublicKey> {
        self.changed().next().map(|(persona, _)| persona.key()).or_else(|| self.deleted().next())
    }

    /// Marks refused claims for a retry, because an alias may have been approved or released in the meantime.
    pub fn doubt_refusals(&mut self) {
        let refused = |verdict: &&Verdict| verdict.error.is_some() || !verdict.refused_aliases.is_empty();
        self.stale = self.answered.values().map(|(_, verdict)| verdict).filter(refused).map(|it| it.key).collect();
    }

    pub async fn login(&mut self, challenge_id: &str) -> Result<Control> {
        ensure!(is_token(challenge_id), "the challenge is malformed");
        let scope = Scope { host: self.host, relay: self.relay, challenge_id };
        let sign = |(persona, aliases): (Arc<Persona>, _)| Some(Claim::sign(persona.passport().ok()?, aliases, scope));
        let login = Login {
            challenge_id: challenge_id.into(),
            host: self.host.into(),
            keys: self.changed().filter_map(sign).take(MAX_KEYS).collect(),
            release_token: self.record.token.clone(),
            release: self.deleted().take(MAX_KEYS).collect(),
            invite: self.record.invite.clone(),
        };
        // The keys are stored before the login, because the relay may register them even if its answer is lost.
        self.change_record(|record| record.keys.extend(login.keys.iter().map(|claim| claim.key))).await?;
        self.asked = Some(login.clone());
        Ok(Control::Login(login))
    }

    pub async fn settle(&mut self, verdicts: Vec<Verdict>) -> Result<()> {
        let Some(login) = self.asked.take() else { bail!("the relay answered a login that was not made") };
        let mut verdicts: BTreeMap<_, _> = verdicts.into_iter().map(|verdict| (verdict.key, verdict)).collect();
        for Claim { key, aliases, .. } in login.keys {
            let Some(verdict) = verdicts.remove(&key) else { bail!("the relay left a key out of its answer") };
            self.stale.remove(&key);
            self.answered.insert(key, (aliases, verdict));
        }
        self.answered.retain(|key, _| !login.release.contains(key));
        self.change_record(|record| record.keys.retain(|key| !login.release.contains(key))).await
    }

    pub fn admitted(&self) -> impl Iterator<Item = PublicKey> {
        self.answered.iter().filter(|(_, (_, verdict))| verdict.error.is_none()).map(|(key, _)| *key)
    }

    /// Returns the ids of the personas that the relay has admitted or refused.
    pub fn judged(&self) -> impl Iterator<Item = String> {
        self.answered.keys().map(|key| key.persona_id())
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        let domain = &self.gateway.config.mail_domain;
        let in_full =
            |alias: &str| if alias.contains('@') { alias.into() } else { format!("{alias}@{}", self.shared_domain) };
        let mut refusals = Vec::new();
        for (key, (_, verdict)) in &self.answered {
            refusals.extend(verdict.error.iter().map(|code| Refusal::new(*key, format!("{key}@{domain}"), code)));
            let aliases = verdict.refused_aliases.iter();
            refusals.extend(aliases.map(|it| Refusal::new(*key, in_full(&it.alias), &it.code)));
        }
        refusals
    }

    /// Returns the personas whose claim is new, changed or due for a retry, with their aliases. Each has a passport.
    fn changed(&self) -> impl Iterator<Item = (Arc<Persona>, Vec<String>)> {
        let personas = &self.gateway.personas;
        personas.all().into_iter().filter(|persona| persona.passport().is_ok()).filter_map(move |persona| {
            let is_its_own = |alias: &&_| personas.reaches(alias, &persona);
            let spelled =
                |it: &Address| if it.domain() == self.shared_domain { it.name() } else { it.folded() }.to_owned();
            let aliases: Vec<String> = persona.aliases.iter().filter(is_its_own).map(spelled).collect();
            let key = persona.key();
            let is_known = self.answered.get(&key).is_some_and(|(asked, _)| *asked == aliases);
            (!is_known || self.stale.contains(&key)).then_some((persona, aliases))
        })
    }

    fn deleted(&self) -> impl Iterator<Item = PublicKey> {
        self.record.keys.iter().copied().filter(|key| is_deleted(self.gateway, *key))
    }

    async fn change_record(&mut self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record.clone();
        change(&mut record);
        if record != self.record {
            self.gateway.hub.set_state(&record_name(self.relay), record.clone()).await?;
            self.record = record;
        }
        Ok(())
    }
}

/// Makes all claims over a socket that receives no mail, and returns the refusals. Keeps the invite for later logins.
pub async fn claim_now(
    gateway: &Gateway,
    url: &RelayUrl,
    socket: Socket,
    invite: Option<String>,
) -> Result<Vec<Refusal>> {
    let Socket { writer, mut reader, challenge, identity } = socket;
    let Some(identity) = identity else {
        return Ok(gateway.personas.all().iter().flat_map(|persona| Refusal::of_version_1(persona)).collect());
    };
    let mut claims = Claims::load(gateway, url, identity.key, &identity.mail_domain).await?;
    claims.change_record(|record| record.invite = invite.or(record.invite.take())).await?;
    let mut control = Control::AuthChallenge(challenge);
    loop {
        let next = match control {
            Control::AuthChallenge(challenge) => claims.login(&challenge.challenge_id).await?,
            Control::LoginResult { keys } => {
                claims.settle(keys).await?;
                let Some(key) = claims.news() else { return Ok(claims.refusals()) };
                dial::challenge_request(key, Role::Outbound, random_id())
            }
            _ => bail!("the relay did not answer the login"),
        };
        writer.control(&next).await;
        control = dial::answer(&mut reader).await?;
    }
}

/// Returns whether the persona's folder is gone. A persona whose files are merely unreadable keeps its addresses.
pub fn is_deleted(gateway: &Gateway, key: PublicKey) -> bool {
    let id = key.persona_id();
    gateway.personas.get(&id).is_none() && matches!(gateway.workspace.personas().join(id).try_exists(), Ok(false))
}

fn record_name(relay: PublicKey) -> String {
    format!("relay claims {relay}")
}
