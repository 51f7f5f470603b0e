//! What a gateway believes of a relay: its key, its version and its word on senders.

use super::*;

fn until_error(gateway: &Gateway, text: &str) {
    until(text, || holds(link(gateway)["error"].as_str()?.contains(text)));
}

fn last_mail_is_proven(gateway: &Gateway) -> bool {
    gateway.settle();
    gateway.last_thread()[0]["proven"].as_bool().unwrap()
}

#[test]
fn the_relays_attestation_is_sender_proof() {
    let (gateway, relay) = linked();
    ask(&gateway, &relay, &Letter::new(ANN, "Hello"));
    assert!(last_mail_is_proven(&gateway));
    ask(&gateway, &relay, &Letter::new(BOB, "Hello").forged());
    assert!(!last_mail_is_proven(&gateway));
}

#[test]
fn another_key_at_the_same_address_is_refused_until_the_operator_accepts_it() {
    let gateway = Gateway::new();
    let (relay, other) = (relay_for(&gateway).start(), relay_for(&gateway).start());
    let tunnel = Tunnel::to(relay.http_port, Mode::Open);
    let gateway = join(gateway, &tunnel.url()).kill();
    tunnel.set(other.http_port, Mode::Open);
    let gateway = gateway.start();
    until_error(&gateway, "the relay's key is");
    assert_eq!(answer_to_rcpt(&other, SUPPORT), 550);

    let url = tunnel.url();
    assert!(gateway.fail(&["relay", "bootstrap", "--relay-ws-url", &url]).contains("--trust-anew"));
    gateway.run(&["relay", "bootstrap", "--relay-ws-url", &url, "--trust-anew"]);
    ask(&gateway, &other, &Letter::new(ANN, "Hello"));
}

#[test]
fn version_1_carries_mail_for_each_key_and_is_never_returned_to() {
    let gateway = Gateway::new();
    let relay = relay_for(&gateway).start();
    let tunnel = Tunnel::to(relay.http_port, Mode::Version1);
    let key = postal::key::Passport::load(&relay.dir.path().join("certs/relay.key")).unwrap().public_key();
    let gateway = join(gateway.with("relay.attestation_key", key.to_string()), &tunnel.url());
    assert_eq!((&link(&gateway)["version"], &link(&gateway)["refused"][0]["code"]), (&1.into(), &"version_1".into()));
    let added = gateway.json(&["persona", "create", "Sales"])["emailAddress"].as_str().unwrap().to_owned();
    until("the second key", || holds(answer_to_rcpt(&relay, &added) == 250));
    for address in [key_address(&gateway), added] {
        let word = word();
        let reply = ask(&gateway, &relay, &Letter::new(ANN, &word).to(&[&address]));
        assert!(reply.text().contains(&word) && reply.sender == address);
        assert!(last_mail_is_proven(&gateway));
    }

    tunnel.set(relay.http_port, Mode::Open);
    until("version 2", || holds(link(&gateway)["version"] == 2 && link(&gateway)["refused"] == json!([])));
    tunnel.set(relay.http_port, Mode::Version1);
    until_error(&gateway, "offers only version 1");
}

#[test]
fn a_relay_for_another_domain_is_not_logged_in_at() {
    let gateway = Gateway::new();
    let relay = relay_for(&gateway).with("mail_domain", "other.test").start();
    let gateway = gateway.with("relay.url", relay.url());
    assert!(gateway.fail(&["doctor"]).contains(r#"the relay serves "other.test""#));
    until_error(&gateway.start(), "but mail_domain is");
}
