//! An inbox among the rest of the product: models, the relay, erasure and deletion.

use super::*;
use crate::uplink::join;

#[test]
fn a_workspace_of_inboxes_loads_no_model_and_answers_nothing() {
    let mut g = Gateway::empty();
    g.variables.insert("HF_HOME", g.scratch.path().join("cache"));
    let (g, key) = shop(g);
    assert_eq!(g.send(&to_shop("Hello")), 250);
    g.settle();
    let g = g.kill().start();
    assert_eq!(key.get(&g, &of_shop("/messages/search?q=hello"))["count"], 1);
    g.settle();
    assert!(g.mailbox.all().is_empty() && !g.scratch.path().join("cache").exists());
}

#[test]
fn an_inbox_can_be_given_a_model_later() {
    let (mut g, key) = shop(Gateway::new());
    g.send(&to_shop("Before"));
    g.settle();
    g.persona = text(&g.json(&["persona", "info", "shop"])["personaId"]);
    g.set_profile("model", Value::Null);
    let g = g.kill().start();
    g.ask(&to_shop("After"));
    g.settle();
    assert_eq!((g.mailbox.to(ANN).len(), &key.get(&g, &of_shop("/messages"))["count"]), (1, &json!(3)));
    assert_eq!(key.call(&g, "DELETE", &of_shop(""), Value::Null).status, 403);
}

#[test]
fn an_inbox_works_through_the_relay_as_soon_as_it_is_made_and_its_name_can_be_used_again() {
    let g = Gateway::new();
    let relay = Relay::new(&g.mailbox, &g.dns).start();
    let g = join(g, &relay.url());
    let key = Key::for_all(&g);
    for round in 1..=2 {
        key.post(&g, "/inboxes", json!({"username": "shop"}));
        assert_eq!(relay.send(&to_shop("Hello")), 250);
        let page = key.get(&g, &of_shop("/messages?wait=80"));
        assert_eq!((&page["count"], &page["messages"][0]["proof"]["trust"]), (&json!(1), &json!("proven")));
        accepted(key.send(&g, json!({"to": ANN, "text": "Hello"})));
        g.mailbox.wait_for(ANN, round);
        g.settle();
        assert_eq!(key.call(&g, "DELETE", &of_shop(""), Value::Null).status, 204);
    }
}

#[test]
fn erasure_reaches_an_inboxs_mail_its_drafts_and_its_waiting_events() {
    let ((g, key), secret) = (shop(Gateway::empty()), word());
    key.post(
        &g,
        "/webhooks",
        json!({"url": format!("http://127.0.0.1:{}", testkit::free_port()), "event_types": ["message.received"]}),
    );
    g.send(&to_shop(&secret));
    key.post(&g, &of_shop("/drafts"), json!({"to": ANN, "text": secret}));
    accepted(key.send(&g, json!({"to": ANN, "text": secret})));
    g.mailbox.wait_for(ANN, 1);
    assert!(g.json(&["identity", "export", ANN])["unsentMail"].to_string().contains(&secret));
    g.run(&["identity", "forget", ANN, "--yes"]);
    assert_eq!(["/messages", "/drafts"].map(|list| key.get(&g, &of_shop(list))["count"].take()), [0, 0]);
    assert_eq!([g.files_holding(&secret), g.files_holding(ANN)], [[""; 0]; 2]);
}

#[test]
fn a_deleted_inbox_takes_its_mail_and_its_keys_with_it() {
    let ((g, all), secret) = (shop(Gateway::empty()), word());
    let key = all.for_shop(&g);
    g.send(&to_shop(&secret).header("Message-ID", "<a@example.org>"));
    let link = text(&key.get(&g, &of_shop("/messages/%3Ca@example.org%3E/raw"))["download_url"]);
    let download = |link: &str| fetch("GET", link, &[], String::new());
    assert!(download(&link).text.contains(&secret));
    assert_eq!(download(&format!("{link}x")).status, 404);
    assert_eq!(all.call(&g, "DELETE", &of_shop(""), Value::Null).status, 204);
    assert_eq!((g.send(&to_shop("Hello")), download(&link).status), (550, 404));
    all.post(&g, "/inboxes", json!({"username": "shop"}));
    assert_eq!(all.get(&g, &of_shop("/messages"))["count"], 0);
    assert_eq!(key.call(&g, "GET", &of_shop(""), Value::Null).status, 401);
}

#[test]
fn a_workspace_without_an_inbox_joins_a_relay_and_learns_when_its_domain_is_taken_away() {
    let g = without_model(Gateway::empty()).with("outbound.smtp", Value::Null);
    let relay = Relay::new(&g.mailbox, &g.dns).with("enrolment", "invite").start();
    let invite = relay.add_account("acme", &["--domain", "acme.test"]);
    assert!(
        g.run(&["relay", "bootstrap", "--relay-ws-url", &relay.url(), "--invite", &invite]).contains("make an inbox")
    );
    let g = g.start();
    assert_eq!(Key::for_all(&g).post(&g, "/inboxes", json!({"username": "shop"}))["email"], "shop@acme.test");
    assert_eq!(relay.send(&Letter::new(ANN, "Hello").to(&["shop@acme.test"])), 250);
    let findings = g.command(&["doctor"]).output().unwrap().stdout;
    assert!(!String::from_utf8(findings).unwrap().contains("PERSONA.md"));
    assert!(relay.fail(&["domain", "catch-all", "acme.test", "nobody"]).contains("no persona has"));

    relay.json(&["domain", "remove", "acme.test"]);
    until("the refusal", || holds(g.run(&["status"]).contains("shop@acme.test is refused")));
    assert!(g.run(&["domain", "list"]).contains("acme.test gets no mail"));
}

#[test]
fn an_edit_to_the_first_inbox_applies_without_a_restart() {
    let (mut g, key) = shop(Gateway::empty());
    g.persona = text(&g.json(&["persona", "info", "shop"])["personaId"]);
    g.set_profile("displayName", json!("The shop"));
    until("the edit", || holds(key.get(&g, &of_shop(""))["display_name"] == "The shop"));
}
