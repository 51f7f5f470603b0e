//! Delivers recorded events to the operator's commands and webhooks. Mail never waits for a hook.

mod command;
mod subscribers;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::{join, join_all};
use postal::retry::Failure;
use tokio_util::sync::CancellationToken;

use self::command::Program;
use self::webhook::Endpoint;
use crate::config::{Hook, HookTarget};
use crate::gateway::{Gateway, Notice};
use crate::outgoing::verbatim;
use crate::store::{HookCall, HookClaim, insist};
use crate::workspace::Workspace;

/// The owner is notified after this many failures. A single failure may just be a receiver restarting.
const TELL_OWNER_AFTER: u32 = 3;

pub struct Hooks {
    gateway: Arc<Gateway>,
    receivers: Vec<Receiver>,
}

pub struct Receiver {
    name: String,
    way: Way,
    timeout: Duration,
}

enum Way {
    Command(Program),
    Webhook(Endpoint),
    /// A webhook that was created through the API.
    Subscriber(Box<crate::store::Webhook>),
}

impl Hooks {
    /// Subscribes the configured hooks, so that their events are recorded from now on.
    pub async fn subscribe(gateway: Arc<Gateway>) -> Result<Self> {
        let hooks = &gateway.config.hooks;
        let receivers = hooks.iter().map(|(name, hook)| Receiver::new(name, hook, &gateway.workspace));
        let receivers = receivers.collect::<Result<_>>()?;
        let wanted = hooks
            .iter()
            .flat_map(|(name, hook)| hook.events.iter().map(|event| (name.clone(), serde_json::json!(event))));
        let later = gateway.additions().hooks.iter().filter(|(_, events)| events.has_thread_updated());
        let later = later.map(|(name, _)| (name.clone(), crate::config::THREAD_UPDATED.into()));
        gateway.hub.subscribe_hooks_by_name(wanted.chain(later).collect()).await?;
        Ok(Self { gateway, receivers })
    }

    /// Delivers events until `stop`. A call that is interrupted is retried at the next start.
    pub async fn run(self, stop: CancellationToken) {
        let configured = join_all(self.receivers.iter().map(|receiver| receiver.serve(&self.gateway)));
        stop.run_until_cancelled(join(configured, subscribers::serve(&self.gateway))).await;
    }
}

impl Receiver {
    pub fn new(name: &str, hook: &Hook, workspace: &Workspace) -> Result<Self> {
        let way = match &hook.target {
            HookTarget::Command { program, arguments } => {
                Program::new(program, arguments, workspace.root()).map(Way::Command)
            }
            HookTarget::Webhook { url, secret_env } => Endpoint::new(url, secret_env).map(Way::Webhook),
        };
        Ok(Self { name: name.into(), way: way.with_context(|| format!("hooks.{name}"))?, timeout: hook.timeout })
    }

    /// Makes one call at a time, so that events arrive in order and a backlog cannot flood the receiver.
    async fn serve(&self, gateway: &Gateway) {
        let (mut raised, mut woken) = (gateway.hub.new_hook_calls(), gateway.woken.subscribe());
        loop {
            match insist(|| gateway.hub.claim_hook_call(&self.name)).await {
                HookClaim::Due(call) => self.attempt(gateway, &call).await,
                HookClaim::Idle(next_due) => tokio::select! {
                    _ = raised.changed() => {}
                    _ = woken.changed() => {}
                    () = tokio::time::sleep(next_due.unwrap_or_default()), if next_due.is_some() => {}
                },
            }
        }
    }

    async fn attempt(&self, gateway: &Gateway, call: &HookCall) {
        let Err(failure) = self.call(gateway, call).await else {
            return insist(|| gateway.hub.finish_hook_call(&call.id)).await;
        };
        let (delay, detail) = (gateway.config.retry.next(&failure, call.attempts, call.age), failure.to_string());
        tracing::warn!(hook = self.name, id = call.id, detail, retry_in = ?delay, "a hook failed");
        if delay.is_none() || call.attempts >= TELL_OWNER_AFTER {
            insist(|| gateway.notify(failing(&self.name, call, &detail))).await;
        }
        insist(|| gateway.hub.postpone_hook_call(&call.id, delay, &detail)).await;
    }

    async fn call(&self, gateway: &Gateway, call: &HookCall) -> Result<(), Failure> {
        let calling = async {
            match &self.way {
                Way::Command(program) => program.run(call).await,
                Way::Webhook(endpoint) => endpoint.post(&call.id, &call.payload).await,
                Way::Subscriber(webhook) => subscribers::post(gateway, webhook, call).await,
            }
        };
        let too_slow = |_| Failure::temporary(format!("not finished within {:?}", self.timeout));
        tokio::time::timeout(self.timeout, calling).await.map_err(too_slow)?
    }
}

fn failing(hook: &str, call: &HookCall, detail: &str) -> Notice {
    Notice {
        topic: format!("hook {hook}"),
        quiet: Duration::from_secs(24 * 3600),
        persona: Some(call.persona.clone()),
        subject: format!("The hook {hook} is failing"),
        text: format!(
            "{}\nMail is not affected, and its events are kept. `protege queue list` shows them.",
            verbatim(detail)
        ),
    }
}
