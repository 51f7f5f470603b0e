//! The relay operator's commands for accounts and invites.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Subcommand;
use humantime_serde::re::humantime::parse_duration;
use postal::address::Address;
use postal::key::PublicKey;
use relay::admin::{AccountChange, AccountDetail, AccountRow, Admin, NewAccount, NewInvite, Usage};
use relay::operator::Operator;
use relay::store::Order;
use serde_json::json;

use crate::cli::output::{Output, listed, local_time};

#[derive(Subcommand)]
pub enum Command {
    /// Make an account for a customer, and print its invite
    Add {
        name: String,
        /// A domain of its own, which needs no proof; repeat it for more
        #[arg(long, value_name = "DOMAIN")]
        domain: Vec<String>,
        /// Who is told if it is paused
        #[arg(long, value_name = "ADDRESS")]
        contact: Option<Address>,
        /// How long the invite lasts, such as 7d
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        expires: Option<Duration>,
    },
    /// List accounts, with their mail of today and yesterday
    List,
    /// Show an account's limits, keys, domains and figures
    Show { name: String },
    /// Change an account. The value `default` takes a setting back
    Set {
        name: String,
        /// Who is told if it is paused
        #[arg(long, value_name = "ADDRESS")]
        contact: Option<OrDefault<Address>>,
        /// Recipients a day
        #[arg(long, value_name = "N")]
        mail_per_day: Option<OrDefault<u32>>,
        /// Recipients a day who have not written first
        #[arg(long, value_name = "N")]
        cold_per_day: Option<OrDefault<u32>>,
        /// Of mail that waits, in each direction
        #[arg(long, value_name = "N")]
        quota_bytes: Option<OrDefault<u64>>,
    },
    /// Stop an account's mail in both directions, and hold what it has queued
    Suspend {
        name: String,
        /// The customer is shown this
        #[arg(long, default_value = "")]
        reason: String,
    },
    /// End a pause or a suspension, and send what was held
    Resume { name: String },
    /// Remove an account with its addresses, domains and invites
    Remove {
        name: String,
        /// Also if mail of it still waits, which is then given up
        #[arg(long)]
        force: bool,
    },
}

#[derive(Clone)]
pub struct OrDefault<T>(Option<T>);

impl<T: FromStr> FromStr for OrDefault<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        Ok(Self(if text.trim().eq_ignore_ascii_case("default") { None } else { Some(text.trim().parse()?) }))
    }
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Invite {
    #[command(subcommand)]
    action: Option<InviteAction>,
    key: Option<PublicKey>,
    /// How many keys the code enrols. With --account, how many gateways
    #[arg(long, default_value_t = 10, conflicts_with = "key", value_parser = clap::value_parser!(u32).range(1..))]
    keys: u32,
    /// The account that the code leads to
    #[arg(long, value_name = "NAME", conflicts_with = "key")]
    account: Option<String>,
    /// How long the code lasts, such as 7d
    #[arg(long, value_name = "TIME", conflicts_with = "key", value_parser = parse_duration)]
    expires: Option<Duration>,
}

#[derive(Subcommand)]
enum InviteAction {
    /// List the invites that can still be used
    List,
    /// Withdraw an invite, by its id or its code
    Revoke { invite: String },
}

pub async fn run(command: Command, admin: &Admin, out: Output) -> Result<()> {
    let name = match command {
        Command::Add { name, domain, contact, expires } => {
            let mut new = NewAccount::default();
            (new.name, new.domains, new.contact, new.expires) = (name.clone(), domain, contact, expires);
            let (invite, detail) = (admin.add_account(new).await?, admin.account(&name).await?);
            let mut added = json!(detail);
            added["invite"] = json!(invite);
            return out.show(&added, || welcome(admin, &detail, &invite));
        }
        Command::List => return list(admin, out).await,
        Command::Show { name } => name,
        Command::Set { name, contact, mail_per_day, cold_per_day, quota_bytes } => {
            let is_empty =
                contact.is_none() && mail_per_day.is_none() && cold_per_day.is_none() && quota_bytes.is_none();
            ensure!(!is_empty, "say what to set; `protege relay account set --help` lists it");
            let mut change = AccountChange::default();
            (change.contact, change.quota_bytes) = (contact.map(|it| it.0), quota_bytes.map(|it| it.0));
            (change.mail_per_day, change.cold_per_day) = (mail_per_day.map(|it| it.0), cold_per_day.map(|it| it.0));
            admin.change_account(&name, change).await.map(|()| name)?
        }
        Command::Suspend { name, reason } => admin.suspend(&name, &reason).await.map(|()| name)?,
        Command::Resume { name } => admin.resume(&name).await.map(|()| name)?,
        Command::Remove { name, force } => {
            admin.remove_account(&name, force).await?;
            return out.show(&json!({"removed": name}), || format!("removed: {name}"));
        }
    };
    let detail = admin.account(&name).await?;
    out.show(&detail, || describe(&detail))
}

fn welcome(admin: &Admin, AccountDetail { account, domains, .. }: &AccountDetail, invite: &str) -> String {
    let url = super::serve::url(&admin.config, admin.config.http.listen, "ws");
    let records = domains
        .iter()
        .map(|it| format!("\n`protege relay domain show {}` prints the DNS records to publish.", it.name));
    format!(
        "The account {} has the invite {invite}\nIts customer runs:\n  protege relay bootstrap --relay-ws-url {url}/ws --invite {invite}{}",
        account.name,
        records.collect::<String>()
    )
}

async fn list(admin: &Admin, out: Output) -> Result<()> {
    let header = ["Account", "State", "Domains", "Received", "Sent", "Cold", "Bounced", "Complaints"];
    out.table(
        &admin.accounts().await?,
        "There is no account yet.",
        header,
        |AccountRow { account, domains, usage, .. }| {
            let [received, sent, cold, bounced, complaints] =
                [usage.received, usage.sent, usage.cold, usage.bounced, usage.complaints]
                    .map(|count| count.to_string());
            [
                account.name.clone(),
                format!("{:?}", account.state).to_lowercase(),
                listed(domains),
                received,
                sent,
                cold,
                bounced,
                complaints,
            ]
        },
    )
}

fn describe(AccountDetail { account, allowances, keys, domains, invites, usage, .. }: &AccountDetail) -> String {
    let figures = |days: &[Usage]| {
        let total = |count: fn(&Usage) -> i64| days.iter().map(count).sum::<i64>();
        let [received, sent, cold] = [total(|it| it.received), total(|it| it.sent), total(|it| it.cold)];
        let [bounced, complaints, spam] = [total(|it| it.bounced), total(|it| it.complaints), total(|it| it.spam)];
        format!(
            "received {received}, sent {sent}, cold {cold}, bounced {bounced}, complaints {complaints}, refused as spam {spam}"
        )
    };
    let warming =
        if allowances.is_warming_up { "; those that you have not set rise while the account is new" } else { "" };
    let mut lines = vec![
        format!("{}: {}", account.name, account.stoppage().unwrap_or("active".into())),
        format!("  Contact   {}", account.contact.as_ref().map_or("none", Address::as_str)),
        format!(
            "  Limits    {} recipients a day, {} of them cold{warming}",
            allowances.mail_per_day, allowances.cold_per_day
        ),
        format!(
            "  Waiting   {} bytes in, {} out, of {} each way",
            account.spool_bytes, account.queue_bytes, allowances.quota_bytes
        ),
        format!("  Today     {}", figures(usage.last().map(std::slice::from_ref).unwrap_or_default())),
        format!("  {} days   {}", usage.len(), figures(usage)),
    ];
    let unproven = |is_proven: bool| if is_proven { "" } else { " (not proven yet)" };
    lines.extend(domains.iter().map(|it| format!("  Domain    {}{}", it.name, unproven(it.proven_at.is_some()))));
    lines.extend(invites.iter().map(|it| format!("  Invite    {}, with {} uses left", it.id, it.uses_left)));
    lines.extend(keys.iter().map(|(key, aliases)| format!("  Key       {key} {}", listed(aliases))));
    lines.join("\n")
}

pub async fn invite(arguments: Invite, workspace: &std::path::Path, out: Output) -> Result<()> {
    let (admin, Invite { action, key, keys, account, expires }) = (Admin::open(workspace)?, arguments);
    let (field, value) = match (action, key) {
        (Some(InviteAction::List), _) => {
            let header = ["ID", "Account", "Uses left", "Made", "Expires"];
            return out.table(&admin.invites().await?, "There is no invite to be used.", header, |it| {
                let (made, expires) = (it.created_at.map(local_time), it.expires_at.map_or("never".into(), local_time));
                [
                    it.id.clone(),
                    it.account.clone().unwrap_or_default(),
                    it.uses_left.to_string(),
                    made.unwrap_or_default(),
                    expires,
                ]
            });
        }
        (Some(InviteAction::Revoke { invite }), _) => {
            admin.revoke_invite(&invite).await.map(|()| ("revoked", invite))?
        }
        (None, Some(key)) => {
            Operator::open(workspace)?.order(Order::InviteKey(key)).await.map(|_| ("invited", key.to_string()))?
        }
        (None, None) => {
            let mut new = NewInvite::default();
            (new.account, new.uses, new.expires) = (account, Some(keys), expires);
            ("code", admin.invite(new).await?)
        }
    };
    out.show(&json!({ field: value }), || format!("{field}: {value}"))
}
