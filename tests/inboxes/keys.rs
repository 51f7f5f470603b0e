use super::*;

#[test]
fn a_key_for_one_inbox_reaches_nothing_else() {
    let (g, all) = shop(Gateway::empty());
    let (key, other) = (all.for_shop(&g), format!("/inboxes/{}", address("other")));
    all.post(&g, "/inboxes", json!({"username": "other"}));
    g.send(&Letter::new(ANN, "Secret").to(&[&address("other")]).header("Message-ID", "<secret@example.org>"));
    let thread = text(&all.get(&g, "/threads")["threads"][0]["thread_id"]);
    let draft = text(&all.post(&g, &format!("{other}/drafts"), json!({"text": "Secret"}))["draft_id"]);
    for path in [
        other.clone(),
        format!("{other}/messages"),
        format!("/threads/{thread}"),
        format!("/drafts/{draft}"),
        of_shop(&format!("/threads/{thread}")),
        of_shop(&format!("/drafts/{draft}")),
        of_shop("/messages/%3Csecret@example.org%3E"),
    ] {
        assert_eq!(key.call(&g, "GET", &path, Value::Null).status, 404, "{path}");
    }
    for path in ["/threads", "/threads/search?q=secret", "/drafts", "/inboxes/search?q=other"] {
        assert_eq!([&all, &key].map(|key| key.get(&g, path)["count"].take()), [1, 0], "{path}");
    }
    for (method, path, body) in [
        ("POST", "/inboxes".into(), json!({})),
        ("POST", of_shop("/api-keys"), json!({})),
        ("PATCH", of_shop(""), json!({"status": "active"})),
        ("DELETE", of_shop(""), Value::Null),
    ] {
        assert_eq!(key.call(&g, method, &path, body).status, 403, "{method} {path}");
    }
    assert_eq!(
        ["/v1/threads", "/metrics"].map(|path| key.request("GET", &g.url(path), &[], &Value::Null).status),
        [403; 2]
    );
    assert!(g.files_holding(&key.0).is_empty());
}

#[test]
fn each_key_has_its_own_budget_of_recipients() {
    let (g, all) = shop(Gateway::empty().with("inboxes.recipients_per_day", 3));
    let (first, second) = (all.for_shop(&g), all.for_shop(&g));
    let to_two = |key: &Key, g: &Gateway| key.send(g, json!({"to": ANN, "bcc": BOB, "text": "Hello"})).status;
    assert_eq!(to_two(&first, &g), 200);
    let g = g.kill().start();
    assert_eq!([to_two(&first, &g), to_two(&second, &g)], [429, 200]);
}

#[test]
fn a_token_that_reads_changes_nothing_and_a_paused_inbox_sends_nothing() {
    let (g, all) = shop(Gateway::empty());
    let reader = Key(g.run(&["token", "create", "reader", "--right", "read"]).trim().into());
    let letter = json!({"to": ANN, "text": "Hello"});
    assert_eq!(reader.get(&g, "/inboxes")["count"], 1);
    assert_eq!(
        [reader.send(&g, letter.clone()), reader.call(&g, "GET", "/webhooks", Value::Null)].map(|it| it.status),
        [403; 2]
    );
    accepted(all.call(&g, "PATCH", &of_shop(""), json!({"status": "paused"})));
    assert_eq!(all.send(&g, letter).status, 403);
}
