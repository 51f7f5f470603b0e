//! A person's right to see what is held on them, and to have it erased.

use anyhow::{Result, ensure};

use crate::cli::output::Output;
use crate::gateway::Gateway;
use crate::identity::{self, select_writer};

pub async fn export(gateway: &Gateway, selector: &str, out: Output) -> Result<()> {
    let held = identity::export(gateway, select_writer(gateway, selector).await?).await?;
    out.show(&held, || format!("{held:#}"))
}

pub async fn forget(gateway: &Gateway, selector: &str, yes: bool, out: Output) -> Result<()> {
    let identity = select_writer(gateway, selector).await?;
    let is_form = !gateway.hub.forms_of(identity.id).await?.is_empty();
    let others = if is_form { " and all that it has sent for other people," } else { "" };
    ensure!(yes, "this erases {} with their mail and memories,{others} for good; add --yes", identity.label());
    let forgotten = identity::forget(gateway, &identity).await?;
    out.show(&forgotten, || forgotten.describe(&identity.label()))
}
