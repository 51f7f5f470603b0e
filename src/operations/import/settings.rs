//! Imports `configs/*.json` and `.secrets`. Settings that already have a value here are not changed.

use anyhow::Result;
use postal::files::read_text;
use serde_json::Value;

use super::{Imported, Source};
use crate::config::parse_secrets;
use crate::operations::settings::{Settings, add_secret};
use crate::workspace::Workspace;

const SMTP_PASSWORD: &str = "IMPORTED_SMTP_PASSWORD";
/// Keys in the old `configs/` that have no equivalent here, each with the explanation to print.
const UNUSED: [(&str, &str); 3] = [
    ("/gateway/attachmentLimits", "smtp.max_message_size limits the whole mail"),
    ("/inference/temperature", "the provider's default is used"),
    ("/system/chat", "`protege chat` has no key map"),
];

type Keys = Vec<(&'static str, toml_edit::Value)>;

pub fn carry(source: &Source, workspace: &Workspace, imported: &mut Imported) -> Result<()> {
    let (old, mut settings) = (read_configs(source, imported), Settings::read(workspace)?);
    let before = imported.settings.len();
    // The keys of a group depend on each other, so either all of them are imported or none.
    for group in groups(source, &old, imported).into_iter().filter(|group| !group.is_empty()) {
        let names: Vec<_> = group.iter().map(|(key, _)| *key).collect();
        if let Some(key) = names.iter().find(|key| settings.has(key)) {
            imported.not_carried.push(format!("{}: {key} is set here already", names.join(", ")));
            continue;
        }
        let mut changed = settings.clone();
        match group.into_iter().try_for_each(|(key, value)| changed.set(key, value)).and_then(|()| changed.config()) {
            Ok(_) => {
                settings = changed;
                imported.settings.extend(names.into_iter().map(Into::into));
            }
            Err(error) => imported.not_carried.push(format!(
                "{}: {}",
                names.join(", "),
                error.to_string().lines().last().unwrap_or_default()
            )),
        }
    }
    carry_secrets(source, workspace, &old, imported)?;
    if imported.settings.len() > before {
        settings.save(workspace)?;
    }
    let unused = UNUSED.iter().filter(|(key, _)| old.pointer(key).is_some());
    imported.not_carried.extend(unused.map(|(key, why)| format!("configs{key}: {why}")));
    Ok(())
}

/// Reads the old config files into one JSON object, with a key for each file.
fn read_configs(source: &Source, imported: &mut Imported) -> Value {
    let mut old = Value::Null;
    for (name, file) in ["gateway", "inference", "security", "system"]
        .map(|name| (name, format!("configs/{name}.json")))
        .into_iter()
        .chain([("extensions", "extensions/extensions.json".into())])
    {
        let path = source.0.join(&file);
        match read_text(&path).map_err(anyhow::Error::from).and_then(|text| Ok(serde_json::from_str(&text)?)) {
            Ok(value) => old[name] = value,
            Err(error) if path.exists() => imported.not_carried.push(format!("{file}: {error}")),
            Err(_) => {}
        }
    }
    old
}

fn groups(source: &Source, old: &Value, imported: &mut Imported) -> Vec<Keys> {
    let text = |key: &str| old.pointer(key)?.as_str().map(str::trim).filter(|text| !text.is_empty());
    let number = |key: &str| old.pointer(key)?.as_f64().or_else(|| text(key)?.parse().ok()).map(|number| number as i64);
    let is_on = |key: &str| old.pointer(key).is_some_and(|value| value == true);
    let keys = |pairs: Vec<(&'static str, Option<toml_edit::Value>)>| {
        pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    };
    let one = |key, value| keys(vec![(key, value)]);

    let listen = text("/gateway/host")
        .zip(number("/gateway/port"))
        .map(|(host, port)| format!("{}:{port}", host.replace("localhost", "127.0.0.1")));
    let user = text("/gateway/transport/auth/user");
    let smarthost =
        text("/gateway/transport/host").zip(number("/gateway/transport/port")).map(|(host, port)| match user {
            _ if is_on("/gateway/transport/secure") => format!("smtps://{host}:{port}"),
            Some(_) if !["localhost", "127.0.0.1"].contains(&host) => format!("smtp://{host}:{port}?tls=required"),
            _ => format!("smtp://{host}:{port}"),
        });
    let provider = text("/inference/provider");
    let own = old["extensions"]["providers"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|entry| entry["name"].as_str() == provider);
    let own = |key: &str| own?["config"][key].as_str();
    let key_env = own("api_key_env").or(provider.filter(|name| *name == "grok").map(|_| "GROK_API_KEY"));
    let relay_key = text("/security/gateway_auth/trusted_relays/0/public_key_pem").map(String::from);
    let relay_key = relay_key
        .or_else(|| read_text(&source.0.join(text("/security/gateway_auth/trusted_relays/0/public_key_path")?)).ok());
    let enforces = is_on("/security/gateway_auth/enabled") && text("/security/gateway_auth/mode") == Some("enforce");
    let access = is_on("/security/gateway_access/enabled").then(|| &old["security"]["gateway_access"]);
    let deny = access.map(|access| senders(&access["deny"], imported)).filter(|list| !list.is_empty());
    let allow =
        access.filter(|access| access["default_decision"] == "deny").map(|access| senders(&access["allow"], imported));
    // An empty allow list would admit every sender, where the old config admitted none.
    let allow = allow.map(|list| if list.is_empty() { toml_edit::Array::from_iter(["localhost"]) } else { list });
    vec![
        one("mail_domain", text("/gateway/mailDomain").map(Into::into)),
        one(
            "owner",
            text("/system/admin_contact_email").or(text("/system/scheduler/admin_contact_email")).map(Into::into),
        ),
        one("smtp.listen", listen.map(Into::into)),
        keys(vec![
            ("outbound.smtp", smarthost.map(Into::into)),
            ("outbound.username", user.map(Into::into)),
            ("outbound.password_env", user.map(|_| SMTP_PASSWORD.into())),
        ]),
        one("relay.url", text("/gateway/relay/relayWsUrl").filter(|_| is_on("/gateway/relay/enabled")).map(Into::into)),
        one("relay.attestation_key", relay_key.map(Into::into)),
        keys(vec![
            ("model.provider", provider.map(Into::into)),
            ("model.name", text("/inference/model").map(Into::into)),
            ("model.base_url", own("base_url").map(Into::into)),
            ("model.api_key_env", key_env.map(Into::into)),
        ]),
        one("model.max_output_tokens", number("/inference/max_output_tokens").map(Into::into)),
        one("tools.max_turns", number("/inference/max_tool_turns").map(Into::into)),
        one("limits.agent_hops", number("/inference/recursion_depth").map(Into::into)),
        one("senders.unproven", enforces.then(|| "refuse".into())),
        one("senders.deny", deny.map(Into::into)),
        one("senders.allow", allow.map(Into::into)),
    ]
}

/// Converts access rules to a sender list. Only whole-domain wildcards have an equivalent; the others are reported.
fn senders(rules: &Value, imported: &mut Imported) -> toml_edit::Array {
    let rules = rules.as_array().into_iter().flatten().filter_map(Value::as_str);
    let (plain, wild): (Vec<_>, Vec<_>) = rules
        .map(|rule| rule.trim().trim_start_matches("*@").trim_start_matches("*."))
        .partition(|rule| !rule.contains('*'));
    imported.not_carried.extend(
        wild.iter().map(|rule| format!("the access rule {rule}: only addresses and whole domains can be listed")),
    );
    plain.into_iter().collect()
}

fn carry_secrets(source: &Source, workspace: &Workspace, old: &Value, imported: &mut Imported) -> Result<()> {
    let mut secrets = std::collections::BTreeMap::new();
    for file in [".env", ".env.local", ".secrets", ".secrets.local"] {
        match parse_secrets(&read_text(&source.0.join(file)).unwrap_or_default()) {
            Ok(read) => secrets.extend(read),
            Err(error) => imported.not_carried.push(format!("{file}: {error}")),
        }
    }
    secrets.extend(
        old["gateway"]["transport"]["auth"]["pass"].as_str().map(|password| (SMTP_PASSWORD.into(), password.into())),
    );
    let known = workspace.secrets()?;
    for (name, value) in
        secrets.into_iter().filter(|(name, value)| !value.is_empty() && known.iter().all(|(known, _)| known != name))
    {
        add_secret(workspace, &name, &value)?;
        imported.settings.push(name);
    }
    Ok(())
}
