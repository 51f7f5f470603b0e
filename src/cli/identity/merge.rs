//! The commands that decide whether two identities are one.

use anyhow::{Context, Result, bail};

use super::show::describe;
use crate::cli::output::{Output, listed};
use crate::gateway::Gateway;
use crate::identity::{self, describe_conflict, select};
use crate::store::identities::{Conflict, Identity, Merged};

pub async fn merge(gateway: &Gateway, primary: &str, secondary: &str, dry_run: bool, out: Output) -> Result<()> {
    let (primary, secondary) = (select(gateway, primary).await?, select(gateway, secondary).await?);
    let merged = identity::merge(gateway, &primary, &secondary, dry_run).await?;
    let Merged { identity, absorbed, memories_moved, .. } = &merged;
    out.show(&merged, || {
        format!(
            "{} {}. Its memories ({memories_moved}) and channels ({}) go to\n{}",
            if dry_run { "Nothing has changed. This would delete" } else { "Deleted" },
            absorbed.label(),
            absorbed.channels.len(),
            describe(identity)
        )
    })
}

pub async fn confirm(gateway: &Gateway, selector: &str, reject: bool) -> Result<Identity> {
    let (hub, claimant) = (&gateway.hub, select(gateway, selector).await?);
    let named = identity::parse_contact(selector).ok();
    let bindings =
        claimant.channels.iter().filter(|binding| named.as_ref().is_none_or(|named| *named == binding.contact));
    let links: Vec<_> = bindings.filter_map(|binding| Some((&binding.contact, binding.claims?))).collect();
    let (contact, claimed) = match links.as_slice() {
        [link] => *link,
        [] => bail!("{} claims to be nobody; give the address that makes the claim", claimant.label()),
        _ => bail!("give one of: {}", listed(links.iter().map(|(contact, _)| contact))),
    };
    if reject {
        hub.reject_link(claimant.id, claimed).await?;
    } else {
        identity::merge(gateway, &select(gateway, &claimed.to_string()).await?, &claimant, false).await?;
    }
    select(gateway, contact.as_str()).await
}

pub async fn conflicts(gateway: &Gateway, with_dismissed: bool, out: Output) -> Result<()> {
    identity::find_conflicts(gateway).await?;
    let conflicts = gateway.hub.conflicts(with_dismissed).await?;
    out.show(&conflicts, || match conflicts.as_slice() {
        [] => "No conflicts.".into(),
        conflicts => conflicts.iter().map(line).collect(),
    })
}

pub async fn dismiss(gateway: &Gateway, number: i64, out: Output) -> Result<()> {
    let conflict = gateway.hub.dismiss_conflict(number).await?;
    let conflict =
        conflict.with_context(|| format!("there is no conflict {number}; `protege identity conflicts` lists them"))?;
    out.show(&conflict, || line(&conflict))
}

fn line(conflict: &Conflict) -> String {
    let facts: String = conflict.facts.iter().map(|fact| format!("    {}  {}\n", fact.id, fact.text)).collect();
    let dismissed = if conflict.dismissed { " (dismissed)" } else { "" };
    format!("#{} {}{dismissed}\n{facts}", conflict.id, describe_conflict(conflict))
}
