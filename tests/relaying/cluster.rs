//! Nodes that share a PostgreSQL database.

use std::fs;
use std::net::TcpListener;

use postal::frame::control::Status::{Queued, Sent};
use postal::key::Passport;
use rustix::process::{Pid, Signal, kill_process};
use testkit::{Dns, Mailbox, Postgres, until};

use super::{Peer, World, address_of};
use crate::support::{ANN, BOB, Letter, Relay, holds, word};

struct Cluster {
    database: Postgres,
    mailbox: Mailbox,
    dns: Dns,
}

impl Cluster {
    fn new() -> Option<Self> {
        Some(Self { database: Postgres::start()?, mailbox: Mailbox::start(), dns: Dns::start() })
    }

    /// Unless a test shortens it, no lease ends, so nothing but a notification wakes a node.
    fn node(&self) -> Relay {
        Relay::new(&self.mailbox, &self.dns).with("database.url", self.database.url()).with("database.lease", "1h")
    }

    fn until_nodes(&self, count: usize) {
        until("the nodes", || holds(self.database.query("SELECT count(*) FROM nodes") == count.to_string()));
    }
}

#[track_caller]
fn passes_on(relay: &Relay, peer: &mut Peer) {
    let text = word();
    assert_eq!(relay.send(&Letter::new(ANN, &text)), 250);
    assert!(String::from_utf8(peer.take().raw).unwrap().contains(&text));
}

#[test]
fn nodes_that_start_together_are_one_relay() {
    let Some(cluster) = Cluster::new() else { return };
    let nodes = [(); 3].map(|()| cluster.node());
    let [a, b, c] = std::thread::scope(|s| nodes.map(|node| s.spawn(|| node.start())).map(|it| it.join().unwrap()));
    cluster.until_nodes(3);
    for file in ["certs/relay.key", "certs/dkim-rsa.key", "certs/dkim-ed25519.key"] {
        let keys = [&a, &b, &c].map(|node| fs::read(node.dir.path().join(file)).unwrap());
        assert!(keys[0] == keys[1] && keys[1] == keys[2], "{file}");
    }

    let support = Passport::generate();
    let mut peer = Peer::logged_in(&a, &support, &["support"]);
    assert_eq!(Peer::connect(&b, &Passport::generate()).log_in(&["support"]), "taken");
    passes_on(&b, &mut peer);

    // The newest socket gets the mail, and the one before it when that closes.
    let mut newer = Peer::logged_in(&c, &support, &["support"]);
    until("the spool to empty", || holds(a.json(&["status"])["spooled"] == 0));
    passes_on(&a, &mut newer);
    until("the spool to empty", || holds(a.json(&["status"])["spooled"] == 0));
    drop(newer);
    passes_on(&b, &mut peer);

    b.json(&["block", "support"]);
    assert_eq!(peer.refusal().0, "blocked");
    assert_eq!(c.send(&Letter::new(ANN, "Hello")), 550);
}

#[test]
fn a_version_1_gateway_is_present_at_every_node() {
    let Some(cluster) = Cluster::new() else { return };
    let (a, b, passport) = (cluster.node().start(), cluster.node().start(), Passport::generate());
    cluster.until_nodes(2);
    let (mut peer, letter) = (Peer::connect(&a, &passport), Letter::new(ANN, "Hello").to(&[&address_of(&passport)]));
    peer.log_in_with_version_1();
    peer.control();
    assert_eq!(b.send(&letter), 250);
    assert!(String::from_utf8(peer.stream().body).unwrap().contains("Hello"));
    drop(peer);
    until("the gateway to be missed", || holds(b.send(&letter) == 451));
}

#[test]
fn a_paused_node_neither_sends_nor_settles_what_another_took_over() {
    let Some(cluster) = Cluster::new() else { return };
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let smarthost = format!("smtp://{}", silent.local_addr().unwrap());
    let paused = cluster.node().with("database.lease", "1s").with("outbound.smtp", smarthost).start();
    let support = Passport::generate();
    assert_eq!(Peer::logged_in(&paused, &support, &["support"]).write_to(ANN), Queued);
    let (mut attempt, _) = silent.accept().unwrap();
    let pid = Pid::from_child(&paused.process.as_ref().unwrap().0);
    kill_process(pid, Signal::STOP).unwrap();

    let other = cluster.node().with("database.lease", "1s").start();
    cluster.mailbox.wait_for(ANN, 1);
    std::io::Write::write_all(&mut attempt, b"220 ready at last\r\n").unwrap();
    kill_process(pid, Signal::CONT).unwrap();
    until("the node to let go", || holds(paused.log().contains("taken over a delivery")));
    assert_eq!(std::io::Read::read(&mut attempt, &mut [0]).unwrap_or(0), 0, "it went on with the attempt");
    assert_eq!(Peer::logged_in(&other, &support, &["support"]).report()[0].status, Sent);
    assert_eq!((&other.json(&["status"])["queued"], cluster.mailbox.all().len()), (&0.into(), 1));
}

#[test]
fn tls_is_verified_and_a_newer_schema_is_left_alone() {
    let Some(cluster) = Cluster::new() else { return };
    let (url, certificate) = (cluster.database.url(), cluster.database.certificate());
    let node = cluster.node().with("database.url", format!("{url}?sslmode=require"));
    assert!(node.fail(&["serve"]).contains("certificate"));
    let node = node.with("database.url", format!("{url}?sslmode=verify-full&sslrootcert={}", certificate.display()));
    let node = node.start();
    let sql = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
               WHERE application_name = 'protege relay'";
    assert_eq!(cluster.database.query(sql), "t");
    cluster.database.query("INSERT INTO migrations SELECT max(version) + 1 FROM migrations");
    assert!(node.fail(&["status"]).contains("newer release"));
}

#[test]
fn a_sqlite_relay_moves_with_its_keys_spool_and_queue() {
    let Some(database) = Postgres::start() else { return };
    let (w, text) = (World::new(), word());
    w.mailbox.set_down(true);
    let (relay_key, queued) = (w.peer().relay_key, w.peer().write_to(BOB));
    assert_eq!((queued, w.relay.send(&Letter::new(ANN, &text))), (Queued, 250));
    w.relay.json(&["block", "spam.example"]);
    w.relay.add_account("acme", &["--domain", "acme.test"]);
    let domain = w.relay.json(&["domain", "show", "acme.test"]);
    let before = (w.relay.json(&["keys"]), w.relay.json(&["status"]));

    let relay = w.relay.with("database.url", database.url());
    assert!(relay.fail(&["migrate"]).contains("stop the relay"));
    let relay = relay.kill();
    assert!(relay.fail(&["serve"]).contains("relay migrate"));
    assert_eq!(relay.json(&["migrate"])["spooled"], 1);
    assert_eq!(relay.json(&["keys"]), before.0);
    assert_eq!(relay.json(&["domain", "show", "acme.test"]), domain);
    for field in ["aliases", "spooledBytes", "queued", "blocks"] {
        assert_eq!(relay.json(&["status"])[field], before.1[field], "{field}");
    }
    let data = relay.dir.path().join("data");
    fs::rename(data.join("relay.db.migrated"), data.join("relay.db")).unwrap();
    assert!(relay.fail(&["migrate"]).contains("not empty"));

    let other = Relay::new(&w.mailbox, &w.dns).with("database.url", database.url()).start();
    let mut peer = Peer::logged_in(&other, &w.support, &["support"]);
    assert_eq!(peer.relay_key, relay_key);
    assert!(String::from_utf8(peer.take().raw).unwrap().contains(&text));
    w.mailbox.set_down(false);
    assert_eq!(peer.report()[0].status, Sent);
    passes_on(&other, &mut peer);
    until("nothing to be counted", || holds(database.query("SELECT sum(abs(bytes)) FROM totals") == "0"));

    fs::remove_file(data.join("relay.db")).unwrap();
    Passport::generate().save(&relay.dir.path().join("certs/relay.key")).unwrap();
    assert!(relay.fail(&["serve"]).contains("not the key that the database holds"));
}
