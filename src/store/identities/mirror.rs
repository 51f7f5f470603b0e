//! Syncs the identities that are defined by files: each persona's and the owner's.

use rusqlite::{Connection, Result};
use serde_json::{Map, Value};

use super::bindings::{bind, holder, unbind};
use super::{Basis, CERTAIN, HEARSAY, IdentityType, Style, Traits, edit, insert, merge, of_agent, operator_contact};
use crate::envelope::Contact;
use crate::store::sql::{self, Json, Sql};
use crate::store::{self, Hub, IdentityId, Role};

const OWNER: &str = "Owner";

/// A persona, as its files describe it.
#[derive(Clone, PartialEq)]
pub struct Agent {
    pub persona: String,
    pub name: String,
    pub traits: Traits,
    pub style: Style,
    pub attributes: Map<String, Value>,
    pub contacts: Vec<Contact>,
}

impl Hub {
    /// Updates the identities that differ from the files. With `complete`, a persona not in `agents` counts as deleted.
    pub async fn mirror(&self, owner: Option<Contact>, agents: Vec<Agent>, complete: bool) -> store::Result<()> {
        // Compare in a read, because mail would have to wait for a write that went through thousands of personas.
        let compare = move |db: &Connection| {
            let deleted = if complete { all_but(db, &agents)? } else { Vec::new() };
            let changed = agents.into_iter().map(|agent| Ok((!is_in_step(db, &agent)?).then_some(agent)));
            Ok((deleted, changed.filter_map(Result::transpose).collect::<Result<Vec<_>>>()?))
        };
        let (deleted, changed) = self.db.read(compare).await?;
        let mirror = move |db: &Connection| {
            // A deleted persona loses only its addresses. Its identity and the memories about it stay.
            let retire = "DELETE FROM identity_channels WHERE basis = 'agent' AND identity = ?";
            deleted.iter().try_for_each(|id| db.run(retire, [id]).map(drop))?;
            changed.into_iter().try_for_each(|agent| mirror_agent(db, agent))?;
            mirror_owner(db, owner)
        };
        self.db.write(mirror).await
    }
}

/// Returns the identities of the personas that are missing from `agents` but still have an address.
fn all_but(db: &Connection, agents: &[Agent]) -> Result<Vec<IdentityId>> {
    let living: Vec<_> = agents.iter().map(|agent| &agent.persona).collect();
    let sql =
        "SELECT id FROM identities WHERE agent_id IS NOT NULL AND agent_id NOT IN (SELECT value FROM json_each(?))
               AND EXISTS (SELECT 1 FROM identity_channels WHERE identity = id AND basis = 'agent')";
    db.rows(sql, [Json(living)], |row| row.get(0))
}

fn is_in_step(db: &Connection, agent: &Agent) -> Result<bool> {
    let Some(known) = of_agent(db, &agent.persona)? else { return Ok(false) };
    let bound: Vec<_> = known.channels.iter().filter(|it| it.basis == Basis::Agent).map(|it| &it.contact).collect();
    Ok((&known.name, &known.attributes, &known.traits, &known.style)
        == (&agent.name, &agent.attributes, &agent.traits, &agent.style)
        && bound.len() == agent.contacts.len()
        && agent.contacts.iter().all(|contact| bound.contains(&contact)))
}

fn mirror_agent(db: &Connection, agent: Agent) -> Result<()> {
    let Agent { persona, name, traits, style, attributes, contacts } = agent;
    let known = of_agent(db, &persona)?.map(|known| known.id);
    let id = known.map_or_else(|| insert(db, IdentityType::Agent, &name, CERTAIN), Ok)?;
    let identity = edit(db, id, |identity| {
        (identity.agent_id, identity.name, identity.attributes) = (Some(persona), name, attributes);
        (identity.traits, identity.style) = (traits, style);
        if known.is_none() {
            identity.role = Role::Agent;
        }
    })?;
    for binding in identity.channels.iter().filter(|old| old.basis == Basis::Agent && !contacts.contains(&old.contact))
    {
        unbind(db, &binding.contact)?;
    }
    contacts.iter().try_for_each(|contact| bind(db, contact, id, Basis::Agent))
}

fn mirror_owner(db: &Connection, owner: Option<Contact>) -> Result<()> {
    let local = operator_contact();
    let at_console = holder(db, &local)?;
    let sql = "SELECT contact FROM identity_channels WHERE identity = ? AND basis = 'owner' AND contact != ?";
    let before: Option<Contact> = db.rows(sql, (at_console, &local), |row| sql::name(row, 0))?.pop();
    let replaced = before.filter(|before| Some(before) != owner.as_ref());
    let bound = owner.as_ref().map(|owner| holder(db, owner)).transpose()?.flatten();
    let id: IdentityId = match bound.or(at_console.filter(|_| replaced.is_none())) {
        Some(id) => id,
        None => insert(db, IdentityType::Human, OWNER, CERTAIN)?,
    };
    match (at_console, replaced) {
        // The `owner` setting has changed, so the former owner loses the admin role.
        (Some(former), Some(address)) => {
            bind(db, &address, former, Basis::Operator)?;
            edit(db, former, |former| former.role = Role::Stranger)?;
        }
        // Merge the console's identity, which had no address so far, into the owner's.
        (Some(nameless), None) if nameless != id => drop(merge::merge(db, id, nameless)?),
        _ => {}
    }
    edit(db, id, |identity| {
        identity.role = Role::Admin;
        if identity.confidence <= HEARSAY {
            (identity.name, identity.confidence) = (OWNER.into(), CERTAIN);
        }
    })?;
    owner.iter().chain([&local]).try_for_each(|contact| bind(db, contact, id, Basis::Owner))
}
