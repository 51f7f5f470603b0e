//! The `knowledgeAccess` key of `persona.json`: who may be told what a folder of `knowledge/` says.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{KNOWLEDGE_FOLDER, Roles};

/// The roles allowed for each folder. Folder names are in lower case, without leading or trailing slashes.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(crate) struct KnowledgeAccess(pub Vec<(String, Roles)>);

impl TryFrom<Map<String, Value>> for KnowledgeAccess {
    type Error = String;

    fn try_from(written: Map<String, Value>) -> Result<Self, String> {
        let limit = |(folder, roles): (&String, &Value)| {
            let roles = Roles::parse(roles).map_err(|problem| format!("knowledgeAccess.{folder}: {problem}"))?;
            Some((folder_key(folder), roles))
                .filter(|(key, _)| !key.is_empty())
                .ok_or("knowledgeAccess: name a folder".into())
        };
        written.iter().map(limit).collect::<Result<_, String>>().map(Self)
    }
}

pub(crate) fn folder_key(written: &str) -> String {
    let lower = written.to_lowercase();
    let parts: Vec<_> =
        lower.split(['/', '\\']).map(str::trim).filter(|part| !matches!(*part, "" | "." | "*" | "**")).collect();
    match &*parts {
        [KNOWLEDGE_FOLDER, rest @ ..] if !rest.is_empty() => rest.join("/"),
        parts => parts.join("/"),
    }
}
