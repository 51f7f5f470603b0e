//! Delivery by MX: providers, source addresses, and fairness between accounts.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use postal::frame::control::Status::{Queued, Sent};
use serde_json::{Value, json};
use testkit::{Dns, Mailbox};

use super::{World, address_of};
use crate::support::{ANN, Letter, Relay, holds, until};

/// `example.org` and `example.net` have one provider, which listens on that port.
fn by_mx(w: World, port: u16, configure: impl FnOnce(Relay) -> Relay) -> World {
    for (domain, host) in [("example.org", "mx1.provider.test"), ("example.net", "mx2.provider.test")] {
        w.dns.set_mx(domain, &[(10, host)]);
        w.dns.set_addresses(host, &["127.0.0.1"]);
    }
    let relay = w.relay.kill().with("outbound.smtp", Value::Null).with("mx.port", port).with("mx.allow_private", true);
    World { relay: configure(relay).start(), ..w }
}

fn to_mailbox(configure: impl FnOnce(Relay) -> Relay) -> World {
    let w = World::new();
    let port = w.mailbox.port;
    by_mx(w, port, configure)
}

fn greetings(mailbox: &Mailbox) -> usize {
    mailbox.commands().iter().filter(|command| command.starts_with("EHLO")).count()
}

#[test]
fn a_provider_gets_its_number_of_connections_and_each_carries_several_mails() {
    let w = to_mailbox(|relay| relay.with("delivery.providers", json!({"Provider.test": {"connections": 1}})));
    let mut peer = w.peer();
    (0..12).for_each(|_| assert_eq!(peer.write_to(ANN), Queued));
    w.mailbox.wait_for(ANN, 12);
    assert!(w.mailbox.most_connections() == 1 && greetings(&w.mailbox) < 12);
    w.until_status("queued", 0);
    w.mailbox.hang_up();
    peer.write_to(ANN);
    w.mailbox.wait_for(ANN, 13);
    assert!(!w.relay.log().contains("deferred"), "a connection that was closed while idle is no failure");
}

#[test]
fn mail_past_a_providers_rate_waits() {
    let w = to_mailbox(|relay| relay.with("delivery.per_minute", 1));
    let mut peer = w.peer();
    peer.write_to(ANN);
    assert_eq!(peer.report()[0].status, Sent);
    peer.write_to("ann@example.net");
    w.dns.set_addresses("elsewhere.test", &["127.0.0.1"]);
    peer.write_to("ann@elsewhere.test");
    assert_eq!((peer.report()[0].recipient.domain(), w.mailbox.all().len()), ("elsewhere.test", 2));
}

#[test]
fn a_421_rests_the_whole_provider_and_a_missing_ptr_is_no_bounce() {
    let w = to_mailbox(|relay| relay.with("retry.first_delay", "1h"));
    let mut peer = w.peer();
    let why =
        |nth: usize| until("the deferral", || w.relay.json(&["queue"])[nth]["lastError"].as_str().map(String::from));
    for (nth, refusal) in
        ["550 5.7.25 The IP address has no PTR record", "421 4.7.28 Slow down"].into_iter().enumerate()
    {
        w.mailbox.refuse_data(Some(refusal));
        peer.write_to(ANN);
        assert!(why(nth).contains(refusal.split_at(4).1));
    }
    let before = w.mailbox.commands().len();
    peer.write_to("ann@example.net");
    assert!(why(2).contains("all mail to provider.test waits") && w.mailbox.commands().len() == before);
}

#[test]
fn a_host_that_has_deferred_is_not_asked_again_at_its_other_addresses() {
    let w = to_mailbox(|relay| relay.with("retry.first_delay", "1h"));
    w.dns.set_addresses("mx1.provider.test", &["127.0.0.1", "::ffff:127.0.0.1"]);
    w.mailbox.refuse(ANN, 450);
    w.peer().write_to(ANN);
    until("the deferral", || holds(w.relay.json(&["queue"])[0]["lastError"].to_string().contains("450")));
    assert_eq!(greetings(&w.mailbox), 1);
}

#[test]
fn mail_leaves_from_a_source_whose_reverse_dns_is_right() {
    let (server, w) = (TcpListener::bind("127.0.0.1:0").unwrap(), World::new());
    let name = |dns: &Dns, address: &str, helo: &str, reverse: &str| {
        dns.set_addresses(helo, &[address]);
        dns.set_ptr(address, reverse);
        json!({"address": address, "helo": helo})
    };
    let sources = [
        name(&w.dns, "127.0.0.5", "bad.example.test", "host5.isp.test"),
        name(&w.dns, "127.0.0.6", "good.example.test", "good.example.test"),
    ];
    let w = by_mx(w, server.local_addr().unwrap().port(), |relay| relay.with("delivery.sources", json!(sources)));
    assert_eq!(
        w.relay.json(&["status"])["problems"],
        json!(["the reverse DNS of 127.0.0.5 is host5.isp.test, not bad.example.test"])
    );
    w.peer().write_to(ANN);
    for _ in 0..4 {
        let (mut stream, peer) = server.accept().unwrap();
        stream.write_all(b"220 ready\r\n").unwrap();
        let greeting = BufReader::new(stream).lines().next().unwrap().unwrap();
        assert_eq!((&*peer.ip().to_string(), &*greeting), ("127.0.0.6", "EHLO good.example.test"));
    }
}

#[test]
fn one_accounts_flood_leaves_places_for_the_others() {
    World::on_each_store(
        |relay| relay.with("limits.enabled", false),
        |w| {
            let silent = TcpListener::bind("127.0.0.1:0").unwrap();
            let w = by_mx(w, silent.local_addr().unwrap().port(), |relay| relay);
            let (mut flooder, _) = w.join(&w.relay.add_account("flooder", &[]), &[]);
            let flood = Letter::new(&address_of(&flooder.passport), "Hello").to(&[ANN]);
            (0..60).for_each(|_| assert_eq!(flooder.offer(&flood), Queued));
            w.peer().write_to(ANN);
            until("the other account's attempt to begin", || holds(w.relay.json(&["queue"])[60]["attempts"] == 1));
            assert_eq!(w.relay.json(&["queue"])[59]["attempts"], 0);
        },
    );
}
