//! Process set-up: environment, logging, resource limits and signals.

use std::io::IsTerminal;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::log_file::LogFile;
use crate::workspace::Workspace;

/// Builds a command that runs `program` on this workspace. Variables loaded from `.secrets` are removed from its
/// environment, so that it reads the file afresh.
pub fn protege(workspace: &Workspace, program: &Path) -> Command {
    let mut command = Command::new(program);
    for name in Workspace::loaded_secrets() {
        command.env_remove(name);
    }
    command.arg("--workspace").arg(workspace.root());
    command
}

/// Starts logging to standard error and to `file`. Standard error gets JSON lines with `json` or for a server that is
/// not on a terminal, and otherwise text.
pub fn start_logging(is_server: bool, json: bool, file: Option<LogFile>) {
    let chosen = std::env::var("PROTEGE_LOG").ok().and_then(|level| level.trim().parse().ok());
    let level = chosen.unwrap_or(if is_server { Level::INFO } else { Level::ERROR });
    // Libraries stay silent: their messages may quote mail or URLs with secrets.
    let ours = Targets::new().with_targets(["protege", "postal", "relay"].map(|target| (target, level)));
    let as_json = |writer| {
        let layer = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
        layer.json().flatten_event(true).with_span_list(false).boxed()
    };
    let (stderr, file) = (std::io::stderr, file.map(std::sync::Mutex::new));
    let layers = match (json || is_server && !stderr().is_terminal(), file) {
        (true, Some(file)) => vec![as_json(BoxMakeWriter::new(stderr.and(file)))],
        (true, None) => vec![as_json(BoxMakeWriter::new(stderr))],
        (false, file) => {
            let text = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false).boxed();
            file.map(BoxMakeWriter::new).map(as_json).into_iter().chain([text]).collect()
        }
    };
    tracing_subscriber::registry().with(layers).with(ours).init();
}

/// Raises the limit on open files, because the usual soft limit of 1,024 is below the connections that a server allows.
pub fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Returns a future that completes on SIGTERM or Ctrl-C. Both signals are caught as soon as this function returns.
pub fn stop_requested() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
