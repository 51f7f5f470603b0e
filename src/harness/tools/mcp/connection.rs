//! Keeps one connection to each MCP server. It is opened on first use and reopened after it breaks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rmcp::RoleClient;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion, Tool};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use tokio::sync::Mutex;

use crate::config::{McpServer, McpTransport};
use crate::harness::tools::secret;

const CONNECT_TIME: Duration = Duration::from_secs(30);
/// After a timeout, connecting fails at once for this long, so that queued runs do not each wait for a hung server.
const REST_AFTER_HANG: Duration = Duration::from_secs(60);
const LIST_LIFETIME: Duration = Duration::from_secs(300);
/// The only environment variables that a server inherits, besides those configured for it.
const INHERITED: [&str; 4] = ["PATH", "HOME", "LANG", "TMPDIR"];

pub type Service = Arc<RunningService<RoleClient, ClientConfig>>;

#[derive(Clone)]
pub struct Connection {
    pub service: Service,
    pub tools: Arc<[Tool]>,
    listed_at: Instant,
}

#[derive(Default)]
struct Slot {
    connection: Option<Connection>,
    hung_at: Option<Instant>,
}

fn slot(name: &str) -> Arc<Mutex<Slot>> {
    static SLOTS: parking_lot::Mutex<BTreeMap<String, Arc<Mutex<Slot>>>> = parking_lot::Mutex::new(BTreeMap::new());
    SLOTS.lock().entry(name.into()).or_default().clone()
}

pub async fn open(root: &std::path::Path, name: &str, server: &McpServer) -> Result<Connection> {
    let slot = slot(name);
    let mut slot = slot.lock().await;
    let live = slot.connection.take().filter(|connection| !connection.service.is_transport_closed());
    let hangs = || anyhow!("it did not answer within {CONNECT_TIME:?}");
    let connection = match live {
        Some(connection) if connection.listed_at.elapsed() < LIST_LIFETIME => connection,
        None if slot.hung_at.is_some_and(|at| at.elapsed() < REST_AFTER_HANG) => return Err(hangs()),
        stale => {
            let renew = async {
                let service = match stale {
                    Some(connection) => connection.service,
                    None => connect(root, server).await?,
                };
                let tools = service.list_all_tools().await.context("cannot list its tools")?.into();
                anyhow::Ok(Connection { service, tools, listed_at: Instant::now() })
            };
            let renewed = tokio::time::timeout(CONNECT_TIME, renew).await;
            slot.hung_at = renewed.is_err().then(Instant::now);
            renewed.map_err(|_| hangs())??
        }
    };
    Ok(slot.connection.insert(connection).clone())
}

pub async fn discard(name: &str, broken: &Service) {
    slot(name).lock().await.connection.take_if(|connection| Arc::ptr_eq(&connection.service, broken));
}

/// Connects with protocol version 2026-07-28, and falls back to `initialize` for an older server.
async fn connect(root: &std::path::Path, server: &McpServer) -> Result<Service> {
    let either = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    };
    match start(root, server, either).await? {
        Ok(service) => Ok(service),
        // Some older servers hang up on anything that comes before `initialize`.
        Err(first) => {
            start(root, server, ClientLifecycleMode::Initialize).await?.or(Err(first)).context("cannot connect")
        }
    }
}

async fn start(
    root: &std::path::Path,
    server: &McpServer,
    lifecycle: ClientLifecycleMode,
) -> Result<Result<Service, ClientInitializeError>> {
    let mut client = ClientConfig::default();
    client.client_info = Implementation::new("protege", env!("CARGO_PKG_VERSION"));
    let service = match &server.transport {
        McpTransport::Stdio { program, arguments, env } => {
            let mut command =
                tokio::process::Command::new(if program.contains('/') { root.join(program) } else { program.into() });
            command.args(arguments).current_dir(root).env_clear();
            command.envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
            for name in env {
                command.env(name, secret(name)?);
            }
            let child = TokioChildProcess::new(command).with_context(|| format!("cannot start {program}"))?;
            client.serve_with_lifecycle(child, lifecycle).await
        }
        McpTransport::Http { url, token_env } => {
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            config.auth_header = token_env.as_deref().map(secret).transpose()?;
            client.serve_with_lifecycle(StreamableHttpClientTransport::from_config(config), lifecycle).await
        }
    };
    Ok(service.map(Arc::new))
}
