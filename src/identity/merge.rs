//! Merges two identities for the operator, after checking that they may be merged.

use anyhow::{Result, ensure};

use crate::gateway::Gateway;
use crate::store::identities::{Identity, Merged};

pub async fn merge(gateway: &Gateway, primary: &Identity, secondary: &Identity, dry_run: bool) -> Result<Merged> {
    ensure!(primary.id != secondary.id, "both are {}", primary.label());
    for identity in [primary, secondary] {
        ensure!(identity.agent_id.is_none(), "{} is a persona, and follows its files", identity.label());
    }
    let (one, other) = (primary.label(), secondary.label());
    ensure!(
        primary.is_thing() == secondary.is_thing(),
        "{one} is of type {} and {other} of type {}",
        primary.kind,
        secondary.kind
    );
    Ok(gateway.hub.merge(primary.id, secondary.id, dry_run).await?)
}
