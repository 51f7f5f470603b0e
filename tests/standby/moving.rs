//! `persona export` and `persona import`.

use super::*;

fn role_of(g: &Gateway, address: &str) -> Value {
    g.json(&["identity", "show", address])["role"].take()
}

#[test]
fn a_persona_moves_with_its_history_memories_and_waiting_work_while_mail_waits_at_the_relay() {
    let g = Gateway::new();
    let relay = Relay::new(&g.mailbox, &g.dns).start();
    let ([told, fact, waiting, meanwhile, other], file) = ([(); 5].map(|()| word()), beside(&g, "support.tgz"));
    g.create("Sales", "sales");
    let g = join(g, &relay.url());
    let to_sales = Letter::new("carl@example.org", &other).to(&["sales@example.test"]);
    ask(&g, &relay, &to_sales);
    let reply = ask(&g, &relay, &Letter::new(ANN, &told));
    g.run(&["memory", "add", &format!("Her kettle is {fact}"), "--identity", ANN]);
    g.run(&["identity", "set-role", ANN, "admin"]);
    come_to_rest(&g, &relay);
    g.model.stall(true);
    assert_eq!(relay.send(&Letter::new(BOB, &waiting)), 250);
    until("its run", || g.model.prompt_with(&waiting));

    assert!(g.fail(&["persona", "export", "support", &file]).contains("add --yes"));
    assert!(g.fail(&["persona", "export", "support", &file, "--yes"]).contains("gateway stop"));
    let g = g.kill();
    assert_eq!(g.json(&["persona", "export", "support", &file, "--yes"])["waiting"], 1);
    g.model.stall(false);
    let g = join(g, &relay.url());
    assert_eq!(relay.send(&Letter::new("dora@example.org", &meanwhile)), 250);
    ask(&g, &relay, &Letter::new("carl@example.org", "Again").to(&["sales@example.test"]));
    assert_eq!(g.list(&["persona", "list"]).len(), 1);

    // The other gateway has people and mail of its own, whose numbers are the same.
    let new = Gateway::empty();
    new.create("Billing", "billing");
    let new = new.start();
    new.ask(&Letter::new("erin@example.org", "Hello").to(&["billing@example.test"]));
    new.run(&["memory", "add", "Her kettle is private", "--identity", "erin@example.org"]);
    new.settle();
    let new = new.kill();
    let imported = new.json(&["persona", "import", &file]);
    assert_eq!(imported["rolesToConfirm"], json!([{"contact": format!("email:{ANN}"), "role": "admin"}]));
    assert!(new.fail(&["persona", "import", &file]).contains("here already"));
    assert_eq!((role_of(&new, ANN), new.files_holding(&other)), (json!("unknown"), Vec::new()));

    let hub = rusqlite::Connection::open(new.dir.join("memory/hub.db")).unwrap();
    let unreadable = "SELECT 1 FROM run_traces WHERE json_type(trace, '$.memories') != 'array'";
    assert!(!hub.prepare(unreadable).unwrap().exists([]).unwrap());

    let new = join(new, &relay.url());
    assert!(g.mailbox.wait_for(BOB, 1).text().contains(&waiting));
    assert!(g.mailbox.wait_for("dora@example.org", 1).text().contains(&meanwhile));
    let answer = ask(&g, &relay, &Letter::new(ANN, "Which kettle?").answering(&reply)).text();
    assert!(answer.contains(&told) && answer.contains(&fact), "{answer}");
    assert!(!new.model.prompt_with("Which kettle?").unwrap().contains("is private"));
    assert!(new.run(&["memory", "search", "kettle", "--persona", "support"]).contains(&fact));
    come_to_rest(&new, &relay);
    assert_eq!([ANN, BOB].map(|reader| g.mailbox.to(reader).len()), [2, 1]);
}

#[test]
fn an_import_links_no_address_to_somebody_who_is_known_and_a_draft_still_waits() {
    let (g, new) = (Gateway::new(), Gateway::empty());
    g.set_profile("approval", json!("all"));
    let (g, file) = (g.start(), beside(&new, "support.tgz"));
    g.send(&Letter::new(BOB, "Hello"));
    let draft = until("the draft", || g.list(&["draft", "list"]).pop());
    g.run(&["identity", "merge", OWNER, BOB]);
    g.settle();
    g.kill().run(&["persona", "export", "support", &file, "--yes"]);

    new.create("Billing", "billing");
    assert_eq!(new.json(&["persona", "import", &file])["rolesToConfirm"], json!([]));
    assert!(!new.run(&["identity", "show", OWNER]).contains(BOB));
    let new = new.start();
    new.run(&["draft", "approve", draft["id"].as_str().unwrap()]);
    new.mailbox.wait_for(BOB, 1);
}
