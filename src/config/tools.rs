//! The `[tools]` table. Who may use a tool is each persona's own setting.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use url::Url;

use super::Endpoint;
use super::http_tools::{OpenApi, ToolName};

#[derive(Deserialize)]
#[serde(from = "ToolKeys")]
pub struct Tools {
    /// How many of a run's model responses may call tools.
    pub max_turns: usize,
    pub calls_per_turn: NonZeroUsize,
    pub call_time: Duration,
    /// No tool call starts after a run has lasted this long.
    pub run_time: Duration,
    pub result_tokens: usize,
    pub web_search: Option<WebSearch>,
    pub web_fetch: WebFetch,
    pub shell: Shell,
    pub mcp: BTreeMap<ServerName, McpServer>,
}

/// The table as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ToolKeys {
    max_turns: Option<usize>,
    calls_per_turn: Option<NonZeroUsize>,
    #[serde(with = "humantime_serde")]
    call_time: Option<Duration>,
    #[serde(with = "humantime_serde")]
    run_time: Option<Duration>,
    result_tokens: Option<usize>,
    web_search: Option<WebSearch>,
    web_fetch: WebFetch,
    shell: Shell,
    mcp: BTreeMap<ServerName, McpServer>,
    /// The remaining keys are only validated here. Their values are read from [`super::HttpTools`].
    #[serde(rename = "http")]
    _http: BTreeMap<ToolName, Endpoint>,
    #[serde(rename = "openapi")]
    _openapi: BTreeMap<ServerName, OpenApi>,
}

impl From<ToolKeys> for Tools {
    fn from(keys: ToolKeys) -> Self {
        Self {
            max_turns: keys.max_turns.unwrap_or(12),
            calls_per_turn: keys.calls_per_turn.unwrap_or(const { NonZeroUsize::new(10).unwrap() }),
            call_time: keys.call_time.unwrap_or(Duration::from_secs(60)),
            run_time: keys.run_time.unwrap_or(Duration::from_secs(600)),
            result_tokens: keys.result_tokens.unwrap_or(4_000),
            web_search: keys.web_search,
            web_fetch: keys.web_fetch,
            shell: keys.shell,
            mcp: keys.mcp,
        }
    }
}

impl Default for Tools {
    fn default() -> Self {
        ToolKeys::default().into()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebSearch {
    pub provider: SearchProvider,
    pub base_url: Option<Url>,
    pub api_key_env: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum SearchProvider {
    Tavily,
    Brave,
    Searxng,
}

impl TryFrom<String> for SearchProvider {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.trim().to_lowercase().as_str() {
            "tavily" => Ok(Self::Tavily),
            "brave" => Ok(Self::Brave),
            "searxng" => Ok(Self::Searxng),
            _ => Err(format!("{name:?} is not one of tavily, brave and searxng")),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebFetch {
    /// Sites that may be read although their addresses are not public. Scheme, host and port must match.
    pub allow_private: Vec<Url>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shell {
    pub network: bool,
    /// Further folders that commands may read and run programs from.
    pub read: Vec<PathBuf>,
}

/// A server's name. It prefixes the names of the server's tools, so it is restricted to what every provider accepts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct ServerName(String);

impl ServerName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ServerName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let valid = name.len() <= 24 && name.starts_with(char::is_alphabetic) && name.split(['_', '-']).all(is_word);
        match valid {
            true => Ok(Self(name.to_ascii_lowercase())),
            false => Err(format!("{name:?} must be a letter and up to 23 more letters, digits and single - or _")),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "McpKeys")]
pub struct McpServer {
    pub transport: McpTransport,
    /// Whether the results can be trusted to contain no text written by outsiders.
    pub trusted: bool,
}

pub enum McpTransport {
    Stdio { program: String, arguments: Vec<String>, env: Vec<String> },
    Http { url: Url, token_env: Option<String> },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct McpKeys {
    command: Option<String>,
    args: Vec<String>,
    env: Vec<String>,
    url: Option<Url>,
    token_env: Option<String>,
    trusted: bool,
}

impl TryFrom<McpKeys> for McpServer {
    type Error = &'static str;

    fn try_from(McpKeys { command, args, env, url, token_env, trusted }: McpKeys) -> Result<Self, Self::Error> {
        let transport = match (command, url) {
            _ if env.iter().any(|name| name.contains('=')) => {
                return Err("env takes the names of variables; put their values in .secrets");
            }
            (Some(program), None) if token_env.is_none() => McpTransport::Stdio { program, arguments: args, env },
            (None, Some(url)) if args.is_empty() && env.is_empty() => McpTransport::Http { url, token_env },
            _ => return Err("an MCP server has either `command` (with `args` and `env`) or `url` (with `token_env`)"),
        };
        Ok(Self { transport, trusted })
    }
}
