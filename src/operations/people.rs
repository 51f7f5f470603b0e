//! Listing, adding, changing and erasing identities.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::{Page, not_found, number};
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::identity::{self, Erasure, Forgotten};
use crate::store::identities::{Identity, IdentityType};
use crate::store::{IdentityId, Role};

pub async fn get(gateway: &Gateway, id: IdentityId) -> Result<Identity> {
    Ok(gateway.hub.identity(id).await?.ok_or(not_found("identity"))?)
}

/// Lists identities, newest first. Each word of `query` must occur in a name or an address.
pub async fn list(
    gateway: &Gateway,
    query: Option<String>,
    role: Option<Role>,
    cursor: Option<&str>,
    limit: u32,
) -> Result<Page<Identity>> {
    let identities = gateway.hub.identities_before(query, role, number(cursor)?, limit + 1).await?;
    Ok(Page::of(identities, limit, |identity| identity.id.to_string()))
}

pub async fn add(
    gateway: &Gateway,
    kind: IdentityType,
    name: String,
    contacts: Vec<Contact>,
    describe: impl FnOnce(&mut Identity) + Send + 'static,
) -> Result<Identity> {
    gateway.hub.add_identity(kind, name, contacts, describe).await?.map_err(|(contact, holder)| {
        anyhow!("{contact} belongs to {}; `identity edit` and `identity set-role` change it", holder.label())
    })
}

pub async fn set_role(gateway: &Gateway, identity: &Identity, role: Role) -> Result<Identity> {
    let allowed = !identity.is_operator() || role == Role::Admin;
    ensure!(allowed, "{} is always an admin; change `owner` in protege.toml", identity.label());
    Ok(gateway.hub.edit_identity(identity.id, move |identity| identity.role = role).await?)
}

pub fn name(text: &str) -> Result<String> {
    Some(crate::store::identities::tidy_name(text))
        .filter(|name| !name.is_empty())
        .ok_or(anyhow!("a name cannot be empty"))
}

pub async fn forget(gateway: &Arc<Gateway>, id: IdentityId) -> Result<Forgotten> {
    Ok(erase(gateway, id).await?.forgotten)
}

/// Erases an identity on a separate task, so that a client that disconnects does not cancel the erasure halfway.
pub(crate) async fn erase(gateway: &Arc<Gateway>, id: IdentityId) -> Result<Erasure> {
    let (identity, gateway) = (get(gateway, id).await?, gateway.clone());
    tokio::spawn(async move { identity::erase(&gateway, &identity).await }).await?
}
