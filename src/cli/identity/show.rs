//! Identities as a terminal shows them.

use anyhow::Result;
use serde_json::json;

use crate::cli::output::{Output, listed, local_time};
use crate::store::identities::{Basis, Binding, Identity};

pub fn list(identities: &[Identity], out: Output) -> Result<()> {
    out.table(identities, "No such identities.", ["ID", "Name", "Type", "Role", "Channels"], |identity| {
        let Identity { id, name, kind, role, channels, .. } = identity;
        [id.to_string(), name.clone(), kind.to_string(), role.to_string(), listed(channels.iter().map(channel))]
    })
}

fn channel(Binding { contact, basis, claims, .. }: &Binding) -> String {
    match (claims, basis) {
        (Some(claims), _) => format!("{contact} (claims to be {claims})"),
        (None, Basis::Unproven) => format!("{contact} (unproven)"),
        (None, Basis::Name) => format!("{contact} (by name)"),
        _ => contact.to_string(),
    }
}

pub fn describe(identity: &Identity) -> String {
    let pairs = |map: serde_json::Value| {
        listed(map.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={value}")))
    };
    let lines = [
        ("Full name", identity.full_name.clone().unwrap_or_default()),
        ("Type", identity.kind.to_string()),
        ("Role", identity.role.to_string()),
        ("Persona", identity.agent_id.clone().unwrap_or_default()),
        ("Channels", listed(identity.channels.iter().map(channel))),
        ("Confidence", identity.confidence.to_string()),
        ("Traits", pairs(json!(identity.traits))),
        ("Style", pairs(json!(identity.style))),
        ("Attributes", pairs(json!(identity.attributes))),
        ("Created", local_time(identity.created_at)),
    ];
    let lines =
        lines.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("\n  {name:12}{value}"));
    identity.label() + &lines.collect::<String>()
}
