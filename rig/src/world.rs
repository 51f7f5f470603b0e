//! The mock peers that a server talks to: a model, a tool, a smarthost and DNS, and the ledger that they share.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use testkit::Dns;
use tokio::task::JoinSet;

use crate::ledger::Ledger;
use crate::mail::Mail;
use crate::model::{self, Model};
use crate::sink::Sink;

/// The addresses of the mock peers.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub model: SocketAddr,
    pub tool: SocketAddr,
    pub smarthost: SocketAddr,
    pub dns: SocketAddr,
}

pub struct World {
    pub ledger: Arc<Ledger>,
    pub model: Arc<Model>,
    pub sink: Arc<Sink>,
    pub dns: Dns,
    pub addresses: Addresses,
    _servers: JoinSet<()>,
}

impl World {
    pub fn start() -> Result<Self> {
        let (ledger, model, dns) = (Arc::<Ledger>::default(), Arc::<Model>::default(), Dns::start());
        let sink = Arc::new(Sink { ledger: ledger.clone(), ..Sink::default() });
        let (http, smtp) = (postal::net::listen(ANY_PORT)?, postal::net::listen(ANY_PORT)?);
        let (at, smarthost) = (http.local_addr()?, smtp.local_addr()?);
        let addresses = Addresses { model: at, tool: at, smarthost, dns: dns.address() };

        let mut servers = JoinSet::new();
        let serving = axum::serve(http, model::routes(model.clone(), ledger.clone()));
        servers.spawn(async { drop(serving.await) });
        let (settings, hostname) = (Default::default(), "sink.example".into());
        let server = postal::smtp::Server { settings, hostname, tls: None, rate_limits: false };
        servers.spawn(server.serve(smtp, sink.clone(), Default::default()));
        Ok(Self { ledger, model, sink, dns, addresses, _servers: servers })
    }

    pub fn mail(&self) -> Mail {
        Mail::new(self.ledger.open())
    }
}

pub const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 0);
