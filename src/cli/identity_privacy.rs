//! A person's right to see what is held on them, and to have it erased.

use anyhow::{Result, ensure};

use super::output::Output;
use crate::gateway::Gateway;
use crate::identity::{self, Forgotten, select};

pub async fn export(gateway: &Gateway, selector: &str, out: Output) -> Result<()> {
    let held = identity::export(gateway, select(gateway, selector).await?).await?;
    out.show(&held, || format!("{held:#}"))
}

pub async fn forget(gateway: &Gateway, selector: &str, yes: bool, out: Output) -> Result<()> {
    let identity = select(gateway, selector).await?;
    ensure!(yes, "this erases {} with their mail and memories, for good; add --yes", identity.label());
    let forgotten = identity::forget(gateway, &identity).await?;
    let Forgotten { messages_erased, messages_redacted, unsent_withdrawn, still_mentioned_in } = &forgotten;
    out.show(&forgotten, || {
        let mut lines = vec![format!(
            "Erased {} and {messages_erased} messages, and took them out of {messages_redacted} messages by others.",
            identity.label()
        )];
        if *unsent_withdrawn > 0 {
            lines.push(format!("{unsent_withdrawn} mails for others showed them, and will not be sent."));
        }
        let review = |file: &std::path::PathBuf| format!("Still named in {}; review it yourself.", file.display());
        lines.extend(still_mentioned_in.iter().map(review));
        lines.join("\n")
    })
}
