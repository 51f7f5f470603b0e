//! `relay bootstrap` and `relay dns`.

use super::*;

#[test]
fn bootstrap_takes_an_empty_workspace_to_addresses_that_take_mail() {
    let gateway = Gateway::empty().with("mail_domain", Value::Null).with("outbound.smtp", Value::Null);
    let relay = relay_for(&gateway).start();
    let result = gateway.json(&["relay", "bootstrap", "--relay-ws-url", &relay.url()]);
    assert_eq!(result["addresses"], json!([SUPPORT, key_address(&gateway)]));
    assert_eq!(relay.send(&Letter::new(ANN, "Hello")), 250);
    assert_eq!(gateway.json(&["relay", "bootstrap", "--relay-ws-url", &relay.url()]), result);
    gateway.start().mailbox.wait_for(ANN, 1);
}

#[test]
fn bootstrap_changes_nothing_unless_the_relay_is_usable() {
    let gateway = Gateway::empty().with("mail_domain", Value::Null);
    let (relay, config) = (relay_for(&gateway).start(), || std::fs::read(gateway.dir.join("protege.toml")).unwrap());
    let (before, tunnel) = (config(), Tunnel::to(relay.http_port, Mode::Closed));
    let bootstrap =
        |url: &str, more: &[&str]| gateway.fail(&[&["relay", "bootstrap", "--relay-ws-url", url], more].concat());
    assert!(bootstrap("https://127.0.0.1/", &[]).contains("looks like wss://"));
    assert!(bootstrap(&tunnel.url(), &[]).contains("cannot connect"));
    let other_key = postal::key::Passport::generate().public_key().to_string();
    assert!(bootstrap(&relay.url(), &["--relay-key", &other_key]).contains("the relay's key is"));
    tunnel.set(relay.http_port, Mode::Version1);
    assert!(bootstrap(&tunnel.url(), &[]).contains("--mail-domain"));
    assert_eq!(config(), before);
}

#[test]
fn an_invite_admits_the_gateway() {
    let gateway = Gateway::new();
    let relay = relay_for(&gateway).with("enrolment", "invite").start();
    let url = relay.url();
    assert!(gateway.fail(&["relay", "bootstrap", "--relay-ws-url", &url]).contains("needs an invitation"));
    let invite = relay.json(&["invite"]);
    let output =
        gateway.run(&["relay", "bootstrap", "--relay-ws-url", &url, "--invite", invite["code"].as_str().unwrap()]);
    assert!(output.contains(SUPPORT) && !output.contains("refused"), "{output}");
}

#[test]
fn dns_prints_the_records_and_checks_each() {
    let gateway = Gateway::empty();
    let (relay, dns) =
        (relay_for(&gateway).with("hostname", "mx.example.test").with("outbound.smtp", Value::Null), &gateway.dns);
    let records = || relay.json(&["dns"]).as_array().unwrap().clone();
    let findings = || records().iter().map(|record| record["status"].as_str().unwrap()).collect::<Vec<_>>().join(" ");
    let publish = |edit: fn(&str) -> String| {
        for record in records().iter().filter(|record| record["type"] == "TXT") {
            dns.set_txt(record["name"].as_str().unwrap(), &[&edit(record["value"].as_str().unwrap())]);
        }
    };
    publish(|_| "something else".into());
    assert_eq!(findings(), "missing missing missing wrong wrong missing");

    dns.set_addresses("mx.example.test", &["127.0.0.1"]);
    dns.set_mx(DOMAIN, &[(10, "old.example.test")]);
    publish(|value| value.chars().take(255).collect());
    assert_eq!(findings(), "ok wrong wrong wrong ok ok");
    let check = ["relay", "dns", "--check", "--workspace", relay.dir.path().to_str().unwrap()];
    assert!(gateway.fail(&check).contains("not in place: MX, SPF, DKIM"));

    dns.set_mx(DOMAIN, &[(10, "MX.example.test")]);
    publish(|value| value.replace("; ", ";"));
    let zone = gateway.run(&check);
    assert!(zone.contains("example.test. IN MX 10 mx.example.test.") && zone.split('"').all(|part| part.len() <= 255));
}
