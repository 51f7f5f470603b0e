//! The commands for merging identities, confirming links and reviewing conflicts.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::show::describe;
use crate::cli::output::{Output, listed, local_time};
use crate::gateway::Gateway;
use crate::identity::{self, describe_conflict, select};
use crate::store::identities::{Conflict, FormLink, Identity, Merged};
use crate::store::memory::Memory;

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
    let (conflicts, links) =
        (gateway.hub.conflicts(with_dismissed).await?, gateway.hub.form_links(with_dismissed).await?);
    let all: Vec<_> = links.iter().map(link_as_json).chain(conflicts.iter().map(|conflict| json!(conflict))).collect();
    let facts =
        gateway.hub.memories_by_id(conflicts.iter().flat_map(|it| &it.facts).map(|fact| fact.id).collect()).await?;
    out.show(&all, || match all.as_slice() {
        [] => "No conflicts.".into(),
        _ => links.iter().map(link_line).chain(conflicts.iter().map(|conflict| line(conflict, &facts))).collect(),
    })
}

pub async fn dismiss(gateway: &Gateway, number: i64, out: Output) -> Result<()> {
    if let Some(conflict) = gateway.hub.dismiss_conflict(number).await? {
        return out.show(&conflict, || line(&conflict, &[]));
    }
    let link = gateway.hub.form_links(true).await?.into_iter().find(|link| link.id == number);
    let link =
        link.with_context(|| format!("there is no conflict {number}; `protege identity conflicts` lists them"))?;
    out.show(&link_as_json(&link), || link_line(&link))
}

/// Converts a form link to JSON, with all the fields that the other kinds of conflict have.
fn link_as_json(link: &FormLink) -> Value {
    let mut value = json!(link);
    (value["kind"], value["other"], value["facts"]) = (json!("linked_through_form"), Value::Null, json!([]));
    value
}

fn link_line(link: &FormLink) -> String {
    let advice = match link.dismissed {
        true => " (dismissed)".into(),
        false => format!("; `protege identity unlink {}` ends it", link.form.label()),
    };
    format!("#{} {}{advice}\n", link.id, identity::describe_form_link(link))
}

/// Describes a conflict, followed by the memories in `facts` that it involves.
fn line(conflict: &Conflict, facts: &[Memory]) -> String {
    let own = conflict.facts.iter().filter_map(|fact| facts.iter().find(|memory| memory.id == fact.id));
    let row = |Memory { id, note, .. }: &Memory| {
        format!("    {id}  {}  ({}, {})\n", note.text, local_time(note.at), note.source.tool)
    };
    let facts: String = own.map(row).collect();
    let dismissed = if conflict.dismissed { " (dismissed)" } else { "" };
    format!("#{} {}{dismissed}\n{facts}", conflict.id, describe_conflict(conflict))
}
