//! `gateway stop`, `gateway restart` and `console`.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::output::Output;
use super::process;
use crate::gateway::Gateway;
use crate::instance::{Instance, Order};
use crate::operations::members;
use crate::workspace::Workspace;

/// How long to wait for a stop or a restart. A stopping gateway gives runs 8 s to finish, and deliveries 5 s.
const PATIENCE: Duration = Duration::from_secs(45);
const LOOK_AGAIN: Duration = Duration::from_millis(50);

pub async fn stop(workspace: &Workspace, out: Output) -> Result<()> {
    let Some(instance) = Instance::running(workspace) else {
        return out.show(&json!({"stopped": false}), || "No gateway is running here.".into());
    };
    instance.order(workspace, Order::Stop)?;
    wait("it has not stopped; a `chat` or `send` may be running it", || {
        Ok(Instance::running(workspace).is_none().then_some(()))
    })
    .await?;
    out.show(&json!({"stopped": true}), || format!("Stopped process {}.", instance.pid))
}

/// Restarts the gateway, or starts one in the background. A running gateway re-executes itself, so it stays attached to
/// its terminal or supervisor.
pub async fn restart(workspace: &Workspace, out: Output) -> Result<()> {
    let gateway = Gateway::open(workspace.clone()).context("nothing was restarted")?;
    crate::server::check(&gateway).context("nothing was restarted")?;
    let (before, mut child) = (Instance::running(workspace), None);
    match &before {
        Some(instance) => instance.order(workspace, Order::Restart)?,
        None => {
            let mut serve = process::protege(workspace, &std::env::current_exe()?);
            child = Some(
                serve
                    .arg("serve")
                    .stdin(Stdio::null())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .process_group(0)
                    .spawn()?,
            );
        }
    }
    let is_new = |instance: &Instance| before.as_ref().is_none_or(|before| before.started_at != instance.started_at);
    let started = wait("it has not come back; see `protege logs`", || {
        ensure!(
            child.as_mut().is_none_or(|child| matches!(child.try_wait(), Ok(None))),
            "it did not start; see `protege logs`"
        );
        Ok(Instance::running(workspace).filter(is_new))
    });
    let instance = started.await?;
    out.show(&instance, || format!("Running as process {}.", instance.pid))
}

async fn wait<T>(otherwise: &str, mut check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(found) = check()? {
            return Ok(found);
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
    bail!("{otherwise}")
}

pub async fn console(gateway: &Gateway, member: Option<String>, log_out: bool, out: Output) -> Result<()> {
    if log_out {
        gateway.hub.end_sessions(None).await?;
        return out.show(&json!({"loggedOut": true}), || "Every session and link has ended.".into());
    }
    let instance = Instance::running(&gateway.workspace)
        .context("the gateway is not running; `protege serve` starts it and prints a link")?;
    let link = match member {
        Some(member) => members::login_link(gateway, &members::find(gateway, &member).await?).await?,
        None => crate::console::login_link(gateway, &instance).await?,
    };
    out.show(&json!({"url": link}), || link.clone())
}
