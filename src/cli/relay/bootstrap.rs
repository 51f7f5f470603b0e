//! Points this gateway at a relay. `protege.toml` is saved last, so a refusal by the relay leaves it unchanged.

use anyhow::{Context, Result, bail, ensure};
use postal::frame::control::Role;
use postal::key::{Passport, PublicKey};
use serde_json::json;

use crate::channels::relay::{Dialler, Refusal, account, claim_now};
use crate::cli::output::Output;
use crate::config::{LOCAL_DOMAIN, RelayUrl};
use crate::gateway::Gateway;
use crate::operations::settings::Settings;
use crate::server::{Instance, prepare_personas};
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as wss://relay.example.com/ws; repeat it for each node of a cluster
    #[arg(long, value_name = "URL", required = true)]
    relay_ws_url: Vec<RelayUrl>,
    /// The code for an account, or for an invite-only relay
    #[arg(long, value_name = "CODE")]
    invite: Option<String>,
    /// The key that the relay must have. Without it, the first one met is pinned
    #[arg(long, value_name = "KEY")]
    relay_key: Option<PublicKey>,
    /// Take the relay as it is now, though its key or version has changed
    #[arg(long)]
    trust_anew: bool,
    /// For a version 1 relay, which does not name its domain, or to choose among an account's
    #[arg(long, value_name = "DOMAIN")]
    mail_domain: Option<String>,
}

pub async fn run(arguments: Arguments, workspace: &Workspace, out: Output) -> Result<()> {
    let Arguments { relay_ws_url: mut fallbacks, invite, relay_key, trust_anew, mail_domain } = arguments;
    let url = fallbacks.remove(0);
    let before = Gateway::open(workspace.clone())?;
    let is_same_relay = before.config.relay.url.as_ref().is_none_or(|known| *known == url);
    let key = relay_key.or(before.config.relay.key.filter(|_| is_same_relay && !trust_anew));
    let mut dialler = Dialler::of(&before, &url);
    (dialler.expected, dialler.trust_anew) = (key, trust_anew);
    let socket = dialler.dial(Passport::generate().public_key(), Role::Outbound).await.context(url.to_string())?;

    let invite = invite.map(|code| code.trim().to_owned());
    let owned = account::domains(&before, &url, &socket, invite.clone()).await?;
    let shared = socket.identity.as_ref().map(|relay| &relay.mail_domain);
    let configured = Some(&before.config.mail_domain).filter(|domain| *domain != LOCAL_DOMAIN);
    // Keep the configured domain if the account owns it, or if it is the shared domain and no invite was given.
    let kept = configured.filter(|domain| owned.contains(domain) || invite.is_none() && Some(*domain) == shared);
    let domain = mail_domain.as_ref().or(kept).or(owned.first()).or(shared).or(configured);
    let domain = domain.context("the relay speaks version 1, which does not name its domain; add --mail-domain")?;
    let mut settings = Settings::read(workspace)?;
    settings.set("mail_domain", domain)?;
    settings.set("relay.url", url.as_str())?;
    if !fallbacks.is_empty() {
        settings.set("relay.fallback_urls", fallbacks.iter().map(RelayUrl::as_str).collect::<toml_edit::Array>())?;
    } else if !is_same_relay {
        settings.remove("relay.fallback_urls")?;
    }
    match key {
        Some(key) => settings.set("relay.key", key.to_string())?,
        None => settings.remove("relay.key")?,
    }
    // Keep serving the shared domain if it was in use, so that existing addresses still work.
    let former = configured.filter(|former| before.config.relay.url.is_some() && Some(*former) == shared);
    let gateway =
        Gateway::with_domains(workspace.clone(), settings.config()?, owned.iter().chain(former).cloned().collect())?;
    settings.set_list("other_domains", gateway.personas.domains().skip(1))?;
    account::confirm_domain(&gateway, &url, &socket, invite.clone()).await?;
    let relay_key = socket.identity.as_ref().map(|relay| relay.key);
    for fallback in &fallbacks {
        let mut dialler = Dialler::of(&gateway, fallback);
        (dialler.expected, dialler.trust_anew) = (relay_key, true);
        dialler.dial(Passport::generate().public_key(), Role::Outbound).await.context(fallback.to_string())?;
    }
    prepare_personas(&gateway)?;

    let refused = claim_now(&gateway, &url, socket, invite).await?;
    let addresses = working_addresses(&gateway, &refused);
    if let (true, Some(refusal)) = (addresses.is_empty(), refused.first()) {
        bail!("{refusal}");
    }
    let awaits_inboxes = gateway.config.model.is_none() && gateway.personas.problems().is_empty();
    ensure!(!addresses.is_empty() || awaits_inboxes, "no persona can be read; see `protege doctor`");
    Dialler::of(&gateway, &url).pin(relay_key).await?;
    settings.save(workspace)?;

    let result = json!({
        "url": url.as_str(), "mailDomain": gateway.config.mail_domain, "relayKey": relay_key,
        "addresses": addresses, "refused": refused,
    });
    out.show(&result, || {
        let mut lines = vec![format!("This gateway now uses {url}. Its addresses:")];
        lines.extend(addresses.iter().map(|address| format!("  {address}")));
        lines.extend(addresses.is_empty().then(|| "  none, until you make an inbox".into()));
        for persona in gateway.personas.all() {
            let is_left = |alias: &&String| alias.split_once('@').is_some_and(|(_, at)| !gateway.personas.serves(at));
            let left = persona.profile.aliases.iter().filter(is_left);
            lines.extend(left.map(|alias| format!("{alias} gets no mail; see `protege persona alias`.")));
        }
        lines.extend(refused.iter().map(ToString::to_string));
        lines.extend(
            (!gateway.config.relay.urls().into_iter().all(RelayUrl::is_protected))
                .then(|| "Mail crosses the network unencrypted; prefer wss://.".into()),
        );
        lines.push(match Instance::running(workspace) {
            Some(_) => "Run `protege gateway restart` to apply this.".into(),
            None => "Start it with `protege serve`.".into(),
        });
        lines.join("\n")
    })
}

fn working_addresses(gateway: &Gateway, refused: &[Refusal]) -> Vec<String> {
    let works = |address: &String| refused.iter().all(|refusal| refusal.address != *address);
    let mut addresses = Vec::new();
    for persona in gateway.personas.all() {
        let own = persona.profile.email_address.to_string();
        if works(&own) {
            addresses.extend(persona.aliases.iter().map(ToString::to_string).filter(works).chain([own]));
        }
    }
    addresses
}
