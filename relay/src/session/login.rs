//! Challenges, and the logins that answer them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use postal::frame::account::SUPERSEDED;
use postal::frame::control::{Challenge, Control, Role};
use postal::frame::login::{Identity, Login, MAX_KEYS, Refusal, Scope, Verdict, is_token};
use postal::frame::{Version, random_id};
use postal::key::PublicKey;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{End, Session, feed};
use crate::outlet::Outlet;
use crate::shared::off_thread;
use crate::standby::{self, CopyWriter};
use crate::store::engine::run;
use crate::store::mailboxes;
use crate::{admin, names, store};

/// The maximum aliases of one key across all domains. `limits.aliases_per_key` counts only the shared domain.
const MAX_ALIASES: usize = 500;
const CHALLENGE_LIFE: Duration = Duration::from_secs(60);

/// A challenge that awaits its answer. It is valid only on its own socket, and for only one answer.
pub struct Pending {
    challenge: Challenge,
    version: Version,
    role: Role,
    expires: Instant,
}

impl Session {
    pub(super) async fn log_in(&mut self, control: Control) -> Result<(), End> {
        match control {
            Control::AuthChallengeRequest { public_key_base32, session_role, protocol_version, client_nonce } => {
                let nonce = client_nonce.filter(|nonce| protocol_version >= Some(2) && is_token(nonce));
                self.challenge(public_key_base32, session_role, nonce).await
            }
            Control::AuthChallengeResponse { public_key_base32, challenge_id, signature_base64, session_role } => {
                let Pending { challenge, role, .. } = self.use_challenge(&challenge_id, Version::One)?;
                let key = challenge.public_key_base32;
                if key != public_key_base32 || !key.verifies(challenge.challenge_text.as_bytes(), &signature_base64) {
                    return Err(End::Refused("invalid_signature"));
                }
                self.log_in_one(key, session_role.unwrap_or(role)).await
            }
            Control::Login(login) => {
                let role = self.use_challenge(&login.challenge_id, Version::Two)?.role;
                self.log_in_many(login, role).await
            }
            _ => Err(End::Refused("invalid_message")),
        }
    }

    /// Sends a login challenge. `client_nonce` is present if the client offered version 2.
    async fn challenge(&mut self, key: PublicKey, role: Role, client_nonce: Option<String>) -> Result<(), End> {
        let relay = &self.relay;
        if relay.config.limits.enabled && !relay.logins.allow(self.network.clone()) {
            return Err(End::Refused("rate_limited"));
        }
        let identity = client_nonce.map(|nonce| {
            Identity::sign(&relay.passport, &relay.config.mail_domain, relay.config.smtp.max_message_size, &nonce)
        });
        let version = if identity.is_some() { Version::Two } else { Version::One };
        if self.outlet.as_ref().is_some_and(|(outlet, _)| (outlet.version, outlet.role) != (version, role)) {
            return Err(End::Refused("invalid_message"));
        }
        let id = random_id();
        let challenge = Challenge {
            public_key_base32: key,
            challenge_text: format!("relay-auth:{id}:{}", random_id()),
            challenge_id: id,
            expires_at: chrono::Utc::now() + CHALLENGE_LIFE,
            protocol_version: identity.as_ref().map(|_| 2),
            relay: identity,
        };
        self.writer.control(&Control::AuthChallenge(challenge.clone())).await;
        self.challenge = Some(Pending { challenge, version, role, expires: Instant::now() + CHALLENGE_LIFE });
        Ok(())
    }

    fn use_challenge(&mut self, id: &str, version: Version) -> Result<Pending, End> {
        match self.challenge.take().filter(|pending| pending.challenge.challenge_id == id && pending.version == version)
        {
            Some(pending) if Instant::now() < pending.expires => Ok(pending),
            Some(_) => Err(End::Refused("challenge_expired")),
            None => Err(End::Refused("unknown_challenge")),
        }
    }

    async fn log_in_one(&mut self, key: PublicKey, role: Role) -> Result<(), End> {
        let verdicts = self.record(self.login_of(Version::One, vec![(key, Vec::new())])).await?;
        if let Some(error) = verdicts.into_iter().find_map(|verdict| verdict.error) {
            return Err(End::Denied(error));
        }
        let outlet = self.outlet(Version::One, role);
        self.attend(&outlet, &[key]).await?;
        let replaced_socket_id = self.relay.sessions.attach(&outlet, key);
        self.keys.insert(key);
        let email_local_part = key.to_string();
        let ok = Control::AuthOk { public_key_base32: key, email_local_part, session_role: role, replaced_socket_id };
        self.writer.control(&ok).await;
        outlet.wake(key);
        Ok(())
    }

    async fn log_in_many(&mut self, login: Login, role: Role) -> Result<(), End> {
        let names: usize = login.keys.iter().map(|claim| claim.aliases.len()).sum();
        if login.keys.len().max(login.release.len()) > MAX_KEYS
            || names > 20 * MAX_KEYS
            || !is_token(&login.release_token)
        {
            return Err(End::Refused("invalid_message"));
        }
        // A malicious relay could forward our challenge to its own client. That client would sign the other relay's
        // host name, so this check refuses the login.
        if !self.relay.config.is_own_host(&login.host) {
            let host: String = login.host.chars().take(253).collect();
            tracing::warn!(host, "a login was signed for another host; if that is this one, add it to http.hosts");
            return Err(End::Refused("wrong_relay"));
        }
        let relay = self.relay.passport.public_key();
        let verified = off_thread(move || {
            let scope = Scope { host: &login.host, relay, challenge_id: &login.challenge_id };
            login.keys.iter().all(|claim| claim.holds(scope)).then_some(login)
        });
        let login = verified.await.ok().flatten().ok_or(End::Refused("invalid_signature"))?;

        let token = login.release_token.clone();
        let workspace = standby::workspace_of(&self.relay, &token).await.map_err(refused_or_unavailable)?;
        let (mut claims, mut unfit) = (Vec::new(), Vec::new());
        for claim in &login.keys {
            let (fit, refused) = self.sift(claim.key, &claim.aliases).await?;
            claims.push((claim.key, fit));
            unfit.push(refused);
        }
        let (release, release_token, invite) = (login.release, Some(login.release_token), login.invite);
        let mut verdicts =
            self.record(store::Login { release, release_token, invite, ..self.login_of(Version::Two, claims) }).await?;
        verdicts.iter_mut().zip(unfit).for_each(|(verdict, unfit)| verdict.refused_aliases.extend(unfit));
        self.was_refused.fetch_or(verdicts.iter().any(|v| v.error.is_some() || !v.refused_aliases.is_empty()), Relaxed);
        for (claim, verdict) in login.keys.iter().zip(&verdicts).filter(|(_, verdict)| verdict.error.is_none()) {
            let given =
                claim.aliases.iter().filter(|alias| verdict.refused_aliases.iter().all(|it| it.alias != **alias));
            self.domains.extend(given.filter_map(|alias| Some(alias.split_once('@')?.1.to_owned())));
        }
        let admitted: Vec<PublicKey> =
            verdicts.iter().filter(|v| v.error.is_none()).map(|verdict| verdict.key).collect();
        let outlet = self.outlet(Version::Two, role);
        if let (Some(workspace), Some(key), None) = (workspace, admitted.first(), outlet.keeper.get()) {
            let keeper = CopyWriter::new(&self.relay, workspace, token, *key).await.map_err(unavailable)?;
            outlet.keeper.get_or_init(|| keeper);
        }
        self.attend(&outlet, &admitted).await?;
        for key in &admitted {
            if self.keys.insert(*key) {
                self.relay.sessions.attach(&outlet, *key);
            }
        }
        self.writer.control(&Control::LoginResult { keys: verdicts }).await;
        admitted.into_iter().for_each(|key| outlet.wake(key));
        Ok(())
    }

    /// Splits the aliases into those for the store to decide on, and those refused as invalid, reserved or too many.
    async fn sift(&self, key: PublicKey, aliases: &[String]) -> Result<(Vec<String>, Vec<Refusal>), End> {
        let (key, mut fit, mut refused) = (key.to_string(), Vec::new(), Vec::new());
        for (place, alias) in aliases.iter().enumerate() {
            let mut fault = names::claim_fault(alias).or((place >= MAX_ALIASES).then_some("too_many"));
            // A key may have a reserved name if it already holds the name, or if the operator has approved it.
            if fault.is_none()
                && !alias.contains('@')
                && names::is_reserved(alias, &self.relay.config.accounts.reserved_names)
                && !run!(look_up self.relay.admin.engine, mailboxes::is_entitled(key, alias)).map_err(unavailable)?
            {
                tracing::warn!(key, alias, network = self.network, "a reserved name was asked for");
                fault = Some("reserved");
            }
            match fault {
                Some(code) => refused.push(Refusal { alias: alias.clone(), code: code.into() }),
                None => fit.push(alias.clone()),
            }
        }
        Ok((fit, refused))
    }

    fn login_of(&self, version: Version, claims: Vec<(PublicKey, Vec<String>)>) -> store::Login {
        let config = &self.relay.config;
        store::Login {
            version,
            claims,
            release: Vec::new(),
            release_token: None,
            invite: None,
            network: self.network.clone(),
            enrolment: config.enrolment,
            aliases: config.aliases,
            limits: config.limits,
        }
    }

    async fn record(&self, login: store::Login) -> Result<Vec<Verdict>, End> {
        let verdicts = self.relay.store.log_in(login).await.map_err(unavailable)?;
        let refused = verdicts.iter().filter(|verdict| verdict.error.is_some()).count();
        self.relay.metrics.logins.add(verdicts.len() - refused);
        self.relay.metrics.logins_refused.add(refused);
        Ok(verdicts)
    }

    async fn attend(&self, outlet: &Outlet, keys: &[PublicKey]) -> Result<(), End> {
        match self.relay.store.cluster().filter(|_| outlet.role == Role::Inbound) {
            Some(cluster) => cluster.attend(&outlet.id, keys).await.map_err(unavailable),
            None => Ok(()),
        }
    }

    fn outlet(&mut self, version: Version, role: Role) -> std::sync::Arc<Outlet> {
        self.reader.allow_streams(version, self.relay.config.smtp.max_message_size);
        self.reader.share_memory(&self.relay.arriving);
        let (outlet, _) = self.outlet.get_or_insert_with(|| {
            let outlet = Outlet::new(version, role);
            let feeding = tokio::spawn(feed::run(outlet.clone(), self.relay.clone(), self.writer.clone()));
            (outlet, AbortOnDropHandle::new(feeding))
        });
        outlet.clone()
    }
}

pub(super) fn refused_or_unavailable(error: anyhow::Error) -> End {
    if error.is::<admin::Refusal>() { End::Refused(SUPERSEDED) } else { unavailable(error) }
}

fn unavailable(error: impl std::fmt::Display) -> End {
    tracing::error!(%error, "cannot record a login");
    End::Refused("unavailable")
}
