use super::*;
use crate::support::http::Served;

#[test]
fn a_mail_has_its_copies_html_and_files_and_hides_its_blind_copies() {
    let (g, key) = shop(Gateway::empty());
    let picture = json!({"filename": "logo.png", "content": "VGVh", "content_id": "logo"});
    let letter = json!({"to": format!("Ann <{ANN}>"), "cc": [BOB], "bcc": "carl@example.org", "subject": "Grüße",
        "html": "<p>Tea <img src=cid:logo>", "attachments": [picture], "headers": {"X-Order": "17"}});
    let sent = accepted(key.send(&g, letter));
    let [mail, ..] = [ANN, BOB, "carl@example.org"].map(|reader| g.mailbox.wait_for(reader, 1));
    assert_eq!(
        [mail.header("Message-ID"), mail.header("X-Order")],
        [Some(text(&sent["message_id"])), Some("17".into())]
    );
    assert_eq!((mail.message().subject(), mail.header("Bcc")), (Some("Grüße"), None));
    assert!(mail.html().contains("cid:logo") && mail.text().contains("Tea"));

    g.send(&to_shop("Thanks").answering(&mail));
    let thread = key.get(&g, &format!("/threads/{}", text(&sent["thread_id"])));
    assert_eq!((&thread["message_count"], &thread["messages"][0]["bcc"]), (&json!(2), &json!(["carl@example.org"])));
}

#[test]
fn nothing_that_an_agent_writes_can_forge_a_sender() {
    let (g, key) = shop(Gateway::empty());
    for name in ["From", "from ", "Sender", "Return-Path", "Resent-From", "DKIM-Signature", "X-A: b\r\nFrom"] {
        assert_eq!(key.send(&g, json!({"to": ANN, "text": "Hello", "headers": {name: BOB}})).status, 400, "{name}");
    }
    let line = format!("x\r\nFrom: {BOB}");
    assert_eq!(key.send(&g, json!({"to": ANN, "text": "Hello", "headers": {"X-A": line}})).status, 400);
    accepted(key.send(&g, json!({"to": ANN, "text": "Hello", "subject": line})));
    let mail = g.mailbox.wait_for(ANN, 1);
    assert_eq!(mail.message().header_values("From").count(), 1);
    assert!(mail.header("From").unwrap().contains(&address("shop")));
}

#[test]
fn an_attachment_by_url_obeys_the_rules_of_web_fetch() {
    let site = || Served::start(axum::Router::new().fallback(async || "A page"));
    let (allowed, private) = (site(), site());
    let (g, key) = shop(Gateway::empty().with("tools.web_fetch.allow_private", json!([allowed.url()])));
    let send =
        |site: &Served| key.send(&g, json!({"to": ANN, "attachments": [{"url": format!("{}/a.txt", site.url())}]}));
    assert_eq!([send(&private).status, send(&allowed).status], [400, 200]);
    assert_eq!(g.mailbox.wait_for(ANN, 1).message().attachment(0).unwrap().contents(), b"A page");
}

#[test]
fn a_scheduled_draft_leaves_once_across_a_restart_or_says_why_not() {
    let (g, all) = shop(Gateway::empty());
    let revoked = all.for_shop(&g);
    let schedule = |key: &Key, to: &str| {
        let tomorrow = chrono::Utc::now() + chrono::Duration::days(1);
        key.post(&g, &of_shop("/drafts"), json!({"to": to, "text": "Later", "send_at": tomorrow}))
    };
    schedule(&all, ANN);
    schedule(&revoked, BOB);
    g.run(&["token", "revoke", &text(&revoked.get(&g, "/auth/me")["api_key_id"])]);
    let g = g.kill();
    let hub = rusqlite::Connection::open(g.dir.join("memory/hub.db")).unwrap();
    assert_eq!(hub.execute("UPDATE agent_drafts SET send_at = 1", []).unwrap(), 2);
    let g = g.start();
    g.mailbox.wait_for(ANN, 1);
    until("the failure", || holds(all.get(&g, "/drafts")["drafts"][0]["send_status"] == "failed"));
    g.settle();
    let g = g.kill().start();
    g.settle();
    assert_eq!((g.mailbox.to(ANN).len(), g.mailbox.to(BOB).len(), &all.get(&g, "/drafts")["count"]), (1, 0, &json!(1)));
}

#[test]
fn with_approval_a_mail_waits_for_a_person_and_then_leaves_whole() {
    let (g, all) = shop(Gateway::empty());
    accepted(all.request("PATCH", &g.url("/v1/personas/shop"), &[], &json!({"approval": "all"})));
    let (key, files) = (all.for_shop(&g), json!([{"filename": "a.txt", "content": "VGVh"}]));
    let sent = accepted(key.send(&g, json!({"to": ANN, "bcc": BOB, "html": "<b>Hello</b>", "attachments": files})));
    let draft = text(&sent["draft_id"]);
    assert_eq!(key.get(&g, &of_shop("/drafts"))["drafts"][0]["labels"], json!(["awaiting_approval"]));
    assert_eq!(key.call(&g, "POST", &of_shop(&format!("/drafts/{draft}/send")), json!({})).status, 403);
    g.settle();
    assert!(g.mailbox.to(ANN).is_empty() && key.get(&g, &of_shop("/messages"))["count"] == 0);

    accepted(all.call(&g, "PATCH", &of_shop(""), json!({"status": "paused"})));
    assert!(g.fail(&["draft", "approve", &draft]).contains("paused"));
    accepted(all.call(&g, "PATCH", &of_shop(""), json!({"status": "active"})));
    g.run(&["draft", "approve", &draft]);
    let mail = g.mailbox.wait_for(BOB, 1);
    assert_eq!(mail.header("Message-ID"), Some(text(&sent["message_id"])));
    assert!(mail.html().contains("<b>Hello</b>") && mail.message().attachment_count() == 1);
    until("it to be listed", || holds(key.get(&g, &of_shop("/messages?labels=sent"))["count"] == 1));
}

#[test]
fn version_1_sends_and_downloads_the_same() {
    let (g, key) = shop(Gateway::empty());
    let letter = json!({"to": [ANN], "subject": "News", "attachments": [{"name": "a.txt", "base64": "VGVh"}]});
    let send =
        |letter: &Value| key.request("POST", &g.url("/v1/personas/shop/mail"), &[("Idempotency-Key", "a")], letter);
    let sent = send(&letter).json();
    assert_eq!((send(&letter).json(), send(&json!({"to": [BOB], "text": "Other"})).status), (sent.clone(), 409));
    let get = |rest: &str| {
        key.request("GET", &g.url(&format!("/v1/threads/{}{rest}", text(&sent["thread"]))), &[], &Value::Null)
    };
    let id = text(&get("").json()["messages"][0]["id"]);
    assert_eq!(get(&format!("/messages/{id}/attachments/0")).text, "Tea");
    assert!(get(&format!("/messages/{id}/raw")).text.contains("Subject: News"));
}
