//! Starts the gateway's parts, and stops them in order.

mod clock;
mod http;
mod watcher;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use postal::dns::Resolver;
use postal::lock::Lock;
use postal::tls::Certificates;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::channels::bridges::Bridges;
use crate::channels::email::MailCarrier;
use crate::channels::relay::account::Superseded;
use crate::channels::relay::{Uplink, take_over};
use crate::channels::smtp::Intake;
use crate::gateway::Gateway;
use crate::hooks::Hooks;
pub use crate::instance::Instance;
use crate::persona::{Problem, templates};
use crate::{courier, identity, instance, knowledge, memory, retention, scheduler, standby, worker};

#[derive(Clone, Copy, PartialEq)]
pub enum Ports {
    Configured,
    /// Any free ports on loopback, for a gateway that runs only for the duration of one command.
    Private,
}

/// Parts that stop together.
#[derive(Default)]
struct Stage {
    stop: CancellationToken,
    tasks: JoinSet<()>,
}

impl Stage {
    fn start<F: Future<Output = ()> + Send + 'static>(&mut self, part: impl FnOnce(CancellationToken) -> F) {
        self.tasks.spawn(part(self.stop.clone()));
    }

    async fn failure(&mut self) -> anyhow::Error {
        while let Some(ended) = self.tasks.join_next().await {
            if let Err(error) = ended {
                return error.into();
            }
        }
        std::future::pending().await
    }

    async fn stop(mut self) {
        self.stop.cancel();
        while self.tasks.join_next().await.is_some() {}
    }
}

pub struct Server {
    pub instance: Instance,
    /// The parts that receive and answer messages. They stop first.
    inward: Stage,
    /// The parts that send. They stop next, so that the last replies still go out.
    outward: Stage,
    /// The connection to the relay. It stops after `outward`, which sends through it.
    link: Stage,
    /// Stops last, so that the replica has everything.
    replica: Stage,
    superseded: CancellationToken,
    _lock: Lock,
}

impl Server {
    pub async fn start(gateway: &Arc<Gateway>, ports: Ports) -> Result<Self> {
        let Gateway { workspace, config, .. } = &**gateway;
        let mut lock = instance::lock(workspace).await?;
        prepare_personas(gateway)?;
        standby::before_start(workspace).await?;
        let uplink = Uplink::new(gateway);
        let superseded = uplink.as_ref().map(|uplink| uplink.superseded.clone()).unwrap_or_default();
        let carrier = Bridges::new(gateway.clone(), MailCarrier::new(gateway.clone())?.via(uplink.clone()));
        let resolver = Resolver::new(&config.dns.servers).context("dns.servers")?;
        let operator_files = config.smtp.tls_files(workspace.root())?;
        let certificates = Certificates::load_or_generate(&workspace.certs(), &config.mail_domain, operator_files)?;
        let hooks = Hooks::subscribe(gateway.clone()).await?;
        identity::mirror_files(gateway).await?;
        take_over::before_start(gateway).await?;
        worker::recover(gateway).await?;
        gateway.hub.resume_parcels().await?;

        let watching = watcher::start(gateway.clone())?;
        let http = listen("http.listen", config.http.listen, ports)?;
        let smtp = listen("smtp.listen", config.smtp.listen, ports)?;
        let instance = Instance::new(smtp.local_addr()?, http.local_addr()?);
        lock.announce(&instance)?;

        let smtp_server = postal::smtp::Server {
            settings: config.smtp.clone(),
            hostname: config.mail_domain.clone(),
            tls: Some(certificates.acceptor()),
            rate_limits: config.limits.enabled,
        };
        let (mut inward, mut outward) = (Stage::default(), Stage::default());
        inward.start(|stop| smtp_server.serve(smtp, Arc::new(Intake { gateway: gateway.clone(), resolver }), stop));
        inward.start(|stop| http::serve(gateway.clone(), http, stop));
        inward.start(|stop| carrier.clone().run(stop));
        inward.start(|stop| watching.run(stop));
        inward.start(|stop| clock::follow(gateway.clone(), stop));
        inward.start(|stop| identity::keep_up(gateway.clone(), stop));
        inward.start(|stop| worker::run(gateway.clone(), stop));
        inward.start(|stop| scheduler::run(gateway.clone(), stop));
        inward.start(|stop| memory::synthesise(gateway.clone(), stop));
        inward.start(|stop| memory::keep_indexed(gateway.clone(), stop));
        inward.start(|stop| memory::keep_mail_indexed(gateway.clone(), stop));
        inward.start(|stop| knowledge::keep_current(gateway.clone(), stop));
        inward.start(|stop| crate::team::keep_time(gateway.clone(), stop));
        inward.start(|stop| crate::reports::keep_mailing(gateway.clone(), stop));
        inward.start(|stop| crate::operations::inboxes::drafts::send_when_due(gateway.clone(), stop));
        inward.start(|stop| retention::run(gateway.clone(), stop));
        inward.start(|stop| crate::operations::backup::schedule::run(gateway.clone(), stop));
        outward.start(|stop| hooks.run(stop));
        outward.start(|stop| courier::run(gateway.clone(), carrier, stop));
        let mut link = Stage::default();
        if let Some(uplink) = uplink {
            link.start(|stop| uplink.run(stop));
        }
        let mut replica = Stage::default();
        replica.start(|stop| standby::run(gateway.clone(), superseded.clone(), stop));
        Ok(Self { instance, inward, outward, link, replica, superseded, _lock: lock })
    }

    /// Returns when a part dies or a standby takes over, so that the process exits instead of staying half alive, and a
    /// supervisor can restart it.
    pub async fn failure(&mut self) -> anyhow::Error {
        tokio::select! {
            error = self.inward.failure() => error,
            error = self.outward.failure() => error,
            error = self.link.failure() => error,
            error = self.replica.failure() => error,
            () = self.superseded.cancelled() => Superseded.into(),
        }
    }

    pub async fn stop(self) {
        self.inward.stop().await;
        self.outward.stop().await;
        self.link.stop().await;
        self.replica.stop().await;
    }
}

/// Fails if the workspace's files would keep a gateway from starting. It does not start one.
pub fn check(gateway: &Arc<Gateway>) -> Result<()> {
    let Gateway { workspace, config, .. } = &**gateway;
    prepare_personas(gateway)?;
    MailCarrier::new(gateway.clone())?;
    Certificates::load_or_generate(&workspace.certs(), &config.mail_domain, config.smtp.tls_files(workspace.root())?)?;
    config.hooks.iter().try_for_each(|(name, hook)| crate::hooks::Receiver::new(name, hook, workspace).map(drop))
}

pub fn prepare_personas(gateway: &Gateway) -> Result<()> {
    gateway.personas.seed_deployments()?;
    let problems = gateway.personas.problems();
    for problem in &problems {
        match problem {
            // There is no record of which persona had the alias first, and a guess could misdeliver mail.
            Problem::DuplicateAlias(detail) => bail!("{detail}; remove it from one persona.json"),
            Problem::BrokenFile(detail) => tracing::error!(detail, "a persona cannot be read; its mail is deferred"),
        }
    }
    if problems.is_empty() && gateway.personas.all().is_empty() && !gateway.config.model.is_none() {
        let persona = gateway.personas.create("Support", &["support".into()], &templates::SUPPORT)?;
        eprintln!("Created a starter persona in {}. Edit its PERSONA.md and knowledge/.", persona.folder.display());
    }
    Ok(())
}

fn listen(key: &str, address: SocketAddr, ports: Ports) -> Result<TcpListener> {
    let address = if ports == Ports::Private { ([127, 0, 0, 1], 0).into() } else { address };
    postal::net::listen(address)
        .with_context(|| format!("cannot listen on {address}; choose another `{key}` in protege.toml"))
}
