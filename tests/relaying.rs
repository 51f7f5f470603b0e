//! The relay's server, as a client that speaks its protocol finds it.

mod abuse;
mod accounts;
mod cluster;
mod delivery;
mod domains;
mod feedback;
mod logins;
mod operating;
mod outbound;
mod peer;
mod spool;
mod stores;
mod version_1;

use postal::key::Passport;
use serde_json::Value;
use testkit::{Dns, Mailbox, Postgres};

pub use self::peer::Peer;
use crate::support::Relay;

struct World {
    relay: Relay,
    mailbox: Mailbox,
    dns: Dns,
    /// The passport that claims `support`.
    support: Passport,
}

impl World {
    fn new() -> Self {
        Self::with(|relay| relay)
    }

    fn with(configure: impl FnOnce(Relay) -> Relay) -> Self {
        let (mailbox, dns) = (Mailbox::start(), Dns::start());
        Self { relay: configure(Relay::new(&mailbox, &dns)).start(), mailbox, dns, support: Passport::generate() }
    }

    /// Runs the test on SQLite, and on PostgreSQL.
    fn on_each_store(configure: impl Fn(Relay) -> Relay, test: impl Fn(Self)) {
        test(Self::with(&configure));
        if let Some(database) = Postgres::start() {
            test(Self::with(|relay| configure(relay).with("database.url", database.url())));
        }
    }

    /// A new gateway with one key, and the codes of its refusals.
    fn join(&self, invite: &str, aliases: &[&str]) -> (Peer, String) {
        let mut peer = Peer::connect(&self.relay, &Passport::generate());
        let refusals = peer.enrol(&peer.passport.clone(), Some(invite), aliases);
        (peer, refusals)
    }

    fn account(&self, name: &str) -> Value {
        self.relay.json(&["account", "show", name])
    }

    fn restarted(self) -> Self {
        Self { relay: self.relay.kill().start(), ..self }
    }

    /// Logged in as `support`.
    fn peer(&self) -> Peer {
        Peer::logged_in(&self.relay, &self.support, &["support"])
    }

    /// Whether any of the relay's files, its log too, holds `text`.
    fn disk_shows(&self, text: &str) -> bool {
        let mut files = walkdir::WalkDir::new(self.relay.dir.path()).into_iter().flatten();
        files.any(|file| {
            std::fs::read(file.path()).is_ok_and(|all| memchr::memmem::find(&all, text.as_bytes()).is_some())
        })
    }

    #[track_caller]
    fn until_status(&self, field: &str, value: u64) {
        testkit::until(field, || (self.relay.json(&["status"])[field] == value).then_some(()));
    }
}

fn address_of(passport: &Passport) -> String {
    format!("{}@{}", passport.public_key(), crate::support::DOMAIN)
}
