//! The `[tools.http]` and `[tools.openapi]` tables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use url::Url;

use super::Endpoint;
use super::tools::ServerName;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct HttpTools {
    pub http: BTreeMap<ToolName, Endpoint>,
    pub openapi: BTreeMap<ServerName, OpenApi>,
}

/// A tool's name, restricted to what every model provider accepts.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ToolName(pub String);

impl TryFrom<String> for ToolName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        match name.len() <= 64 && name.starts_with(char::is_alphabetic) && name.split(['_', '-']).all(is_word) {
            true => Ok(Self(name)),
            false => Err(format!("{name:?} must be a letter and up to 63 more letters, digits and single - or _")),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OpenApi {
    /// The path of a JSON or YAML file, relative to the workspace.
    pub document: PathBuf,
    /// The operations to offer as tools. Each is an `operationId`, or a method and a path.
    pub operations: Vec<String>,
    /// Overrides the first server in the document.
    pub base_url: Option<Url>,
    /// Parameters and fields that the model does not choose, such as `email = "{speaker}"`.
    #[serde(default)]
    pub fixed: BTreeMap<String, String>,
    pub token_env: Option<String>,
    #[serde(default)]
    pub headers_env: BTreeMap<String, String>,
    #[serde(default)]
    pub trusted: bool,
}
