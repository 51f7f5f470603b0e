//! A person's right to see what is held on them, and to have it erased.

use anyhow::{Result, ensure};

use crate::cli::output::Output;
use crate::gateway::Gateway;
use crate::identity::{self, Erasure, select_writer};

pub async fn export(gateway: &Gateway, selector: &str, out: Output) -> Result<()> {
    let held = identity::export(gateway, select_writer(gateway, selector).await?).await?;
    out.show(&held, || format!("{held:#}"))
}

pub async fn forget(gateway: &Gateway, selector: &str, yes: bool, dry_run: bool, out: Output) -> Result<()> {
    let identity = match select_writer(gateway, selector).await {
        Ok(identity) => identity,
        Err(_) if yes && identity::finish_erasures(gateway).await? => {
            return out.show(&Erasure::default(), || "An erasure that was cut short is now finished.".into());
        }
        Err(error) => return Err(error),
    };
    if yes {
        let erasure = identity::erase(gateway, &identity).await?;
        return out.show(&erasure, || describe(&format!("Erased {}.", identity.label()), &erasure));
    }
    let is_form = !gateway.hub.forms_of(identity.id).await?.is_empty();
    let others = if is_form { ", and all that it has sent for other people," } else { "" };
    let erasure = identity::preview_erasure(gateway, &identity).await?;
    let preview = describe(&format!("this erases {}{others} for good; add --yes.", identity.label()), &erasure);
    ensure!(dry_run, "{preview}");
    out.show(&erasure, || format!("Nothing has changed: {preview}"))
}

fn describe(headline: &str, erasure: &Erasure) -> String {
    let list = |heading: &str, lines: Vec<String>| match lines.is_empty() {
        true => String::new(),
        false => format!("\n{heading}\n  {}", lines.join("\n  ")),
    };
    let left = list("Their name may be left in these; review them yourself:", erasure.leftovers());
    format!("{headline}{}{left}", list("With them go:", erasure.losses()))
}
