//! Accounts and invites.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use postal::address::Address;
use postal::db::after;
use postal::frame::random_id;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Account, Admin, Domain, Invite, Refusal, State, Step};
use crate::store::accounts::{self, KeyAlias};
use crate::store::engine::run;
use crate::store::invites;
use crate::store::rules::{KEYS_PER_ADDRESS, time, today};
use crate::store::trail::{self, Count, DAY};

const DAYS_SHOWN: i64 = 30;
/// The list of all accounts shows the usage of today and yesterday.
const DAYS_LISTED: i64 = 2;
const USUAL_USES: u32 = 10;
const LONGEST_INVITE: Duration = Duration::from_hours(24 * 3650);
/// An account's default quota is this many times the quota of one key.
const KEYS_PER_QUOTA: u64 = 4;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct NewAccount {
    pub name: String,
    /// The account's domains. The operator vouches for them, so they need no DNS proof.
    pub domains: Vec<String>,
    pub contact: Option<Address>,
    /// How long the account's invite is valid.
    #[serde(with = "humantime_serde")]
    pub expires: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct NewInvite {
    pub account: Option<String>,
    pub uses: Option<u32>,
    #[serde(with = "humantime_serde")]
    pub expires: Option<Duration>,
}

/// A partial update. An absent field stays unchanged, and a null field is reset to its default.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct AccountChange {
    #[serde(deserialize_with = "given")]
    pub contact: Option<Option<Address>>,
    #[serde(deserialize_with = "given")]
    pub mail_per_day: Option<Option<u32>>,
    #[serde(deserialize_with = "given")]
    pub cold_per_day: Option<Option<u32>>,
    #[serde(deserialize_with = "given")]
    pub quota_bytes: Option<Option<u64>>,
}

fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// The limits that apply to an account today.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Allowances {
    pub mail_per_day: u32,
    pub cold_per_day: u32,
    pub quota_bytes: u64,
    pub is_warming_up: bool,
}

/// An account's usage over a period. `received` counts mails, and the other counters count recipients.
#[derive(Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Usage {
    pub from: DateTime<Utc>,
    pub received: i64,
    pub sent: i64,
    pub cold: i64,
    pub bounced: i64,
    pub complaints: i64,
    pub spam: i64,
}

#[derive(Serialize)]
#[non_exhaustive]
pub struct AccountRow {
    #[serde(flatten)]
    pub account: Account,
    pub domains: Vec<String>,
    pub usage: Usage,
}

#[derive(Serialize)]
#[non_exhaustive]
pub struct AccountDetail {
    #[serde(flatten)]
    pub account: Account,
    pub allowances: Allowances,
    /// The account's keys, each with its aliases.
    pub keys: BTreeMap<String, Vec<String>>,
    pub domains: Vec<Domain>,
    pub invites: Vec<Invite>,
    /// One entry for each day, ending with today.
    pub usage: Vec<Usage>,
}

impl Usage {
    fn of<'a>(first_day: i64, counts: impl Iterator<Item = &'a Count> + Clone) -> Self {
        let total = |step| counts.clone().filter(|it| it.step == step).map(|it| it.count).sum();
        let [received, sent, cold, bounced, complaints, spam] =
            [Step::Received, Step::Sent, Step::Cold, Step::Bounced, Step::Complaint, Step::Spam].map(total);
        Self { from: time(first_day * DAY), received, sent, cold, bounced, complaints, spam }
    }
}

/// Trims a name and converts it to lower case, the form in which names are compared.
pub(super) fn tidy(name: &str) -> String {
    name.trim().to_lowercase()
}

impl Admin {
    /// Returns today's limits. Default limits ramp up during the warm-up; limits set by the operator apply at once.
    pub fn allowances(&self, account: &Account) -> Allowances {
        let (settings, limits) = (&self.config.accounts, &self.config.limits);
        let days = account
            .created_at
            .map_or(f64::MAX, |created| (today() - created.timestamp_millis() / DAY).max(0) as f64 + 1.0);
        let share = (days * DAY as f64 / settings.warm_up.as_millis() as f64).min(1.0);
        let usual = |set: Option<u32>, per_key: u32| {
            (f64::from(set.unwrap_or(per_key.saturating_mul(KEYS_PER_ADDRESS))) * share).ceil() as u32
        };
        Allowances {
            mail_per_day: account.mail_per_day.unwrap_or(usual(settings.mail_per_day, limits.mail_per_key)),
            cold_per_day: account.cold_per_day.unwrap_or(usual(settings.cold_per_day, limits.unsolicited_per_key)),
            quota_bytes: self.quota(account.quota_bytes),
            is_warming_up: share < 1.0 && account.mail_per_day.and(account.cold_per_day).is_none(),
        }
    }

    pub(crate) fn quota(&self, own: Option<u64>) -> u64 {
        own.or(self.config.accounts.quota_bytes)
            .unwrap_or(self.config.limits.bytes_per_key.saturating_mul(KEYS_PER_QUOTA))
    }

    /// Creates an account and returns its invite code.
    pub async fn add_account(&self, NewAccount { name, domains, contact, expires }: NewAccount) -> Result<String> {
        let name = tidy(&name);
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let fits = is_plain && name.len() <= 64 && name.starts_with(char::is_alphanumeric);
        ensure!(fits, Refusal::new("an account's name is up to 64 letters, digits, dots, hyphens and underscores"));
        ensure!(domains.len() <= 20, Refusal::new("give at most 20 domains at once"));
        let mut owned = Vec::new();
        for domain in &domains {
            owned.push(self.new_domain(domain, true).await?);
        }
        run!(write self.engine, accounts::add(name, contact, owned))?;
        self.invite(NewInvite { account: Some(name), uses: None, expires }).await
    }

    pub async fn accounts(&self) -> Result<Vec<AccountRow>> {
        let (all, days) = (None, DAYS_LISTED);
        let (mut counts, mut domains) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for count in run!(read self.engine, trail::usage(all, days))? {
            counts.entry(count.account.clone()).or_default().push(count);
        }
        for domain in self.domains(None).await?.into_iter().filter(|domain| domain.proven_at.is_some()) {
            domains.entry(domain.account).or_default().push(domain.name);
        }
        let row = |account: Account| AccountRow {
            domains: domains.remove(&account.name).unwrap_or_default(),
            usage: Usage::of(today() - days + 1, counts.get(&account.name).into_iter().flatten()),
            account,
        };
        Ok(run!(read self.engine, accounts::list())?.into_iter().map(row).collect())
    }

    pub async fn account(&self, name: &str) -> Result<AccountDetail> {
        let name = tidy(name);
        let (account, only, days) = (run!(read self.engine, accounts::get(name))?, Some(name.clone()), DAYS_SHOWN);
        let (counts, mut keys) = (run!(read self.engine, trail::usage(only, days))?, BTreeMap::<_, Vec<_>>::new());
        for KeyAlias { key, alias, .. } in run!(read self.engine, accounts::holdings(only))? {
            keys.entry(key).or_default().extend(alias);
        }
        Ok(AccountDetail {
            allowances: self.allowances(&account),
            keys,
            domains: self.domains(Some(&name)).await?,
            invites: self.invites().await?.into_iter().filter(|invite| invite.account == only).collect(),
            usage: (today() - days + 1..=today())
                .map(|day| Usage::of(day, counts.iter().filter(|it| it.day == day)))
                .collect(),
            account,
        })
    }

    /// Returns a map from each key to the name of its account.
    pub async fn accounts_of_keys(&self) -> Result<HashMap<String, String>> {
        let all = None;
        Ok(run!(read self.engine, accounts::holdings(all))?.into_iter().map(|it| (it.key, it.account)).collect())
    }

    pub async fn change_account(&self, name: &str, change: AccountChange) -> Result<()> {
        let name = tidy(name);
        let mut account = run!(read self.engine, accounts::get(name))?;
        account.contact = change.contact.unwrap_or(account.contact);
        account.mail_per_day = change.mail_per_day.unwrap_or(account.mail_per_day);
        account.cold_per_day = change.cold_per_day.unwrap_or(account.cold_per_day);
        account.quota_bytes =
            change.quota_bytes.unwrap_or(account.quota_bytes).map(|bytes| bytes.min(i64::MAX.unsigned_abs()));
        run!(write self.engine, accounts::save(account))?;
        self.announce().await
    }

    /// Suspends an account. The customer is shown the reason.
    pub async fn suspend(&self, name: &str, reason: &str) -> Result<()> {
        let reason = reason.trim().chars().filter(|c| !c.is_control()).take(300).collect::<String>();
        self.set_state(name, State::Suspended, Some(reason).filter(|reason| !reason.is_empty())).await
    }

    pub async fn resume(&self, name: &str) -> Result<()> {
        self.set_state(name, State::Active, None).await
    }

    async fn set_state(&self, name: &str, state: State, reason: Option<String>) -> Result<()> {
        let name = tidy(name);
        run!(write self.engine, accounts::set_state(name, state, reason))?;
        tracing::info!(account = name, ?state, "the operator has changed an account's state");
        self.announce().await
    }

    /// Removes an account with its domains, aliases, invites and usage. Unless `with_mail` is set, this is refused
    /// while any of the account's mail is waiting.
    pub async fn remove_account(&self, name: &str, with_mail: bool) -> Result<()> {
        let name = tidy(name);
        run!(write self.engine, accounts::remove(name, with_mail))?;
        self.announce().await
    }

    /// Creates an invite and returns its code.
    pub async fn invite(&self, NewInvite { account, uses, expires }: NewInvite) -> Result<String> {
        let (code, account, uses) = (random_id(), account.as_deref().map(tidy), uses.unwrap_or(USUAL_USES));
        ensure!(uses > 0, Refusal::new("an invite has at least one use"));
        let expires_at = expires.map(|time| after(time.min(LONGEST_INVITE)));
        run!(write self.engine, invites::add(code, account, uses, expires_at)).map(|()| code)
    }

    pub async fn invites(&self) -> Result<Vec<Invite>> {
        run!(read self.engine, invites::list())
    }

    /// Revokes an invite, given its id or its code. Keys that have already used the invite stay enrolled.
    pub async fn revoke_invite(&self, named: &str) -> Result<()> {
        let named = tidy(named);
        run!(write self.engine, invites::revoke(named))
    }
}
