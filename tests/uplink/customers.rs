//! Gateways with domains of their own.

use postal::key::Passport;
use testkit::{Dns, Mailbox, Postgres};

use super::*;
use crate::relaying::Peer;

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

/// A running gateway that has joined these nodes with the invite. Its owner gets nothing.
fn customer(nodes: &[&Relay], invite: &str) -> Gateway {
    let gateway =
        Gateway::new().with("mail_domain", Value::Null).with("outbound.smtp", Value::Null).with("owner", Value::Null);
    let urls: Vec<_> = nodes.iter().map(|node| format!("--relay-ws-url={}", node.url())).collect();
    gateway.run(
        &["relay", "bootstrap", "--invite", invite]
            .into_iter()
            .chain(urls.iter().map(String::as_str))
            .collect::<Vec<_>>(),
    );
    gateway.start()
}

#[test]
fn of_three_accounts_on_two_nodes_the_spammer_is_paused_and_the_others_are_answered_throughout() {
    let Some(database) = Postgres::start().filter(|_| testkit::dkim::installed()) else { return };
    let (world, dns) = (Mailbox::start(), Dns::start());
    let node = || Relay::new(&world, &dns).with("database.url", database.url()).with("operator", OWNER).start();
    let (a, b) = (node(), node());
    let _gateways = [("acme", [&a, &b]), ("birch", [&b, &a])]
        .map(|(name, nodes)| customer(&nodes, &a.add_account(name, &["--domain", &format!("{name}.test")])));
    let both_answer = |round: u32| {
        for (domain, node) in [("acme.test", &b), ("birch.test", &a)] {
            let (writer, support, secret) =
                (format!("{round}.{domain}@example.org"), format!("support@{domain}"), word());
            assert_eq!(node.send(&Letter::new(&writer, &secret).to(&[&support])), 250);
            let reply = world.wait_for(&writer, 1);
            assert!(
                reply.text().contains(&secret)
                    && reply.sender == support
                    && reply.header("From").unwrap().contains(&support)
            );
            // Only that domain's records are known to the verifier, so a signature that holds is aligned.
            let records = node.json(&["domain", "show", domain])["records"].take();
            let records: Vec<_> =
                records.as_array().unwrap().iter().map(|it| (text(&it["name"]), text(&it["value"]))).collect();
            assert!(
                records.iter().all(|(name, _)| name.ends_with(domain))
                    && testkit::dkim::verify(&reply.raw, &records) == [true]
            );
        }
    };
    both_answer(1);

    let (invite, passport) = (a.add_account("spammer", &["--contact", EVE]), Passport::generate());
    let mut spammer = Peer::connect(&a, &passport);
    assert_eq!(spammer.enrol(&passport, Some(&invite), &["offers", "paypal"]), "reserved");
    for n in 0..15 {
        let victim = format!("victim{n}@example.org");
        world.refuse(&victim, 550);
        spammer.offer(&Letter::new("offers@example.test", "Buy").to(&[&victim]));
    }
    both_answer(2);
    for told in [OWNER, EVE] {
        assert!(world.wait_for(told, 1).text().contains("have bounced"));
    }
    for node in [&a, &b] {
        let mut again = Peer::logged_in(node, &passport, &["offers"]);
        assert_eq!(
            again.offer(&Letter::new("offers@example.test", "Buy").to(&[ANN])),
            postal::frame::control::Status::Deferred
        );
        assert_eq!(again.enrol(&Passport::generate(), None, &[]), "account_stopped");
        let new = Passport::generate();
        assert_eq!(
            [Some(&*invite), None].map(|code| Peer::connect(node, &new).enrol(&new, code, &[])),
            ["account_stopped", "invite_required"]
        );
        assert_eq!(node.send(&Letter::new(ANN, "Stop it").to(&["offers@example.test"])), 250);
    }
    both_answer(3);
    assert_eq!([OWNER, EVE, ANN].map(|reader| world.to(reader).len()), [1, 1, 0]);
}

#[test]
fn a_gateway_adds_a_domain_proves_it_and_replies_from_the_one_that_was_written_to() {
    let (gateway, relay) = linked();
    let added = gateway.json(&["domain", "add", " Acme.TEST "]);
    let proof = &added["domains"][0]["records"][0];
    assert_eq!((&added["otherDomains"], &proof["status"]), (&json!(["acme.test"]), &json!("missing")));
    let gateway = gateway.kill().start();
    until("the refusal", || holds(link(&gateway)["refused"][0]["code"] == "unknown_domain"));

    gateway.dns.set_txt(&text(&proof["name"]), &[&text(&proof["value"])]);
    assert!(gateway.run(&["domain", "list"]).contains("acme.test is proven"));
    until("the alias", || holds(answer_to_rcpt(&relay, "support@acme.test") == 250));
    gateway.run(&["domain", "catch-all", "acme.test", "support"]);
    for (to, from) in
        [("support+a@acme.test", "support+a@acme.test"), ("anyone@acme.test", "support@acme.test"), (SUPPORT, SUPPORT)]
    {
        assert_eq!(ask(&gateway, &relay, &Letter::new(ANN, word()).to(&[to])).sender, from);
    }
    assert_eq!(gateway.json(&["domain", "remove", "acme.test"])["otherDomains"], json!([]));
    assert_eq!(answer_to_rcpt(&relay, "support@acme.test"), 550);
}

#[test]
fn a_gateway_says_why_its_mail_is_held_and_sends_it_when_the_account_is_resumed() {
    let (world, dns) = (Mailbox::start(), Dns::start());
    let relay = Relay::new(&world, &dns).start();
    let gateway = customer(&[&relay], &relay.add_account("acme", &["--domain", "acme.test"]));
    gateway.model.stall(true);
    assert_eq!(relay.send(&Letter::new(ANN, "Hello").to(&["support@acme.test"])), 250);
    relay.json(&["account", "suspend", "acme", "--reason", "unpaid"]);
    gateway.model.stall(false);
    until("the problem", || holds(gateway.run(&["status"]).contains("suspended it (unpaid)")));
    assert!(gateway.run(&["domain", "list"]).contains("unpaid") && world.all().is_empty());
    relay.json(&["account", "resume", "acme"]);
    world.wait_for(ANN, 1);
}

#[test]
fn without_a_relay_a_bare_alias_is_at_every_domain_and_a_full_one_at_its_own() {
    let gateway = Gateway::new().with("other_domains", json!([" Acme.TEST", "birch.test"]));
    gateway.create("Acme's sales", "sales@acme.test");
    gateway.create("Birch's sales", "sales@birch.test");
    assert!(gateway.fail(&["persona", "create", "Sales", "--alias", "sales"]).contains("sales@acme.test belongs to"));
    let gateway = gateway.start();
    for (to, name) in [("support@birch.test", "Support"), ("sales@acme.test", "Acme"), ("sales@birch.test", "Birch")] {
        let from = gateway.ask(&Letter::new(ANN, word()).to(&[to])).header("From").unwrap();
        assert!(from.contains(to) && from.contains(name), "{from}");
    }
    assert_eq!(
        ["sales@example.test", "support@other.test"].map(|to| gateway.send(&Letter::new(ANN, "Hello").to(&[to]))),
        [550; 2]
    );
}
