//! Encrypted and scheduled backups, and the relay's copies that fill the gap after one.

use testkit::Postgres;

use super::*;

/// The path of a new secret key, and its public key.
fn age_key(g: &Gateway, name: &str) -> Option<(String, String)> {
    testkit::installed("age", &["--version"]).then_some(())?;
    let (file, made) = (beside(g, name), std::process::Command::new("age-keygen").output().unwrap());
    fs::write(&file, &made.stdout).unwrap();
    let public = String::from_utf8(made.stdout).unwrap().split_whitespace().find(|it| it.starts_with("age1"))?.into();
    Some((file, public))
}

#[test]
fn an_encrypted_backup_opens_only_with_its_key() {
    let g = Gateway::started();
    let (Some((key, public)), Some((other, _))) = (age_key(&g, "key"), age_key(&g, "other")) else { return };
    let (file, secret) = (beside(&g, "backup.age"), word());
    g.ask(&Letter::new(ANN, &secret));
    g.settle();
    assert!(g.fail(&["backup", &file, "--encrypt-to", "age1wrong"]).contains("age1wrong"));
    assert!(!g.fail(&["backup", &file, "--encrypt-to", "AGE-SECRET-KEY-1ABC"]).contains("1ABC"));
    for _ in 0..2 {
        assert!(g.run(&["backup", &file, "--encrypt-to", &public]).contains("encrypted with age"));
    }
    assert!(fs::read(&file).unwrap().starts_with(b"age-encryption.org/v1"));

    let g = lose(g);
    assert!(g.fail(&["restore", &file]).contains("give --identity"));
    assert!(g.fail(&["restore", &file, "--identity", &other]).contains("no identity matched"));
    g.run(&["restore", &file, "--identity", &key]);
    assert!(json!(g.last_thread()).to_string().contains(&secret));
}

#[test]
fn scheduled_backups_replace_the_oldest_and_a_failure_reaches_the_owner() {
    let g = Gateway::new();
    let folder = beside(&g, "backups");
    fs::create_dir(&folder).unwrap();
    for name in ["protege-20200101T000000Z.tgz", "protege-20200102T000000Z.tgz.age", "notes.txt"] {
        fs::write(Path::new(&folder).join(name), "").unwrap();
    }
    let g = g.with("backup.folder", &*folder).with("backup.keep", 2).start();
    until("the oldest to go", || holds(!Path::new(&folder).join("protege-20200101T000000Z.tgz").exists()));
    let mut files: Vec<_> = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    assert_eq!(files.len(), 3, "{files:?}");
    assert!(g.json(&["status"])["standby"]["backups"]["latest"].as_str().unwrap() > "2025");

    let g = lose(g);
    g.run(&["restore", files[2].to_str().unwrap()]);
    let not_a_folder = format!("{folder}/notes.txt");
    let g = g.with("backup.folder", not_a_folder).start();
    until("the notice", || g.notices("backup failed").pop());
}

#[test]
fn a_new_backup_outlives_those_that_are_dated_in_the_future() {
    let g = Gateway::new();
    let folder = beside(&g, "backups");
    let future = Path::new(&folder).join("protege-29990101T000000Z.tgz");
    postal::files::write_atomic(&future, b"").unwrap();
    let g = g.with("backup.folder", &*folder).with("backup.keep", 1).start();
    until("the misdated backup to go", || holds(!future.exists()));
    assert!(g.json(&["status"])["standby"]["backups"]["latest"].is_string());
}

fn keeping(relay: impl FnOnce(Relay) -> Relay) -> (Gateway, Relay) {
    let g = Gateway::new().with("standby.relay_keeps", "6h");
    let relay = relay(Relay::new(&g.mailbox, &g.dns)).start();
    (join(g, &relay.url()), relay)
}

#[test]
fn a_draft_that_the_lost_gateway_had_sent_is_not_offered_again() {
    let (g, relay) = keeping(|relay| relay);
    g.set_profile("approval", json!("all"));
    let (file, mut g) = (beside(&g, "backup.tgz"), g);
    assert!(g.process.take().unwrap().terminate().success());
    let g = g.start();
    assert_eq!(relay.send(&Letter::new(ANN, word())), 250);
    let draft = until("the draft", || g.list(&["draft", "list"]).pop());
    g.run(&["backup", &file]);
    g.run(&["draft", "approve", draft["id"].as_str().unwrap()]);
    g.mailbox.wait_for(ANN, 1);
    come_to_rest(&g, &relay);

    let g = lose(g);
    g.run(&["restore", &file]);
    let g = g.start();
    come_to_rest(&g, &relay);
    assert_eq!((g.list(&["draft", "list"]).len(), g.mailbox.to(ANN).len()), (0, 1));
}

fn no_mail_is_lost_or_answered_twice((g, relay): (Gateway, Relay)) {
    let (file, [first, second, third]) = (beside(&g, "backup.tgz"), [(); 3].map(|()| word()));
    // The backup has the first mail but not its reply, and knows nothing of the other two.
    g.model.stall(true);
    assert_eq!(relay.send(&Letter::new(ANN, &first)), 250);
    until("its run", || g.model.prompt_with(&first));
    g.run(&["backup", &file]);
    g.model.stall(false);
    let reply = g.mailbox.wait_for(ANN, 1);
    let large = format!("{second}\r\n{}", "> Tea\r\n".repeat(600_000));
    let reply = ask(&g, &relay, &Letter::new(ANN, large).answering(&reply));
    come_to_rest(&g, &relay);
    g.model.stall(true);
    assert_eq!(relay.send(&Letter::new(BOB, &third)), 250);
    until("its run", || g.model.prompt_with(&third));

    let (asked_before, g) = (g.model.requests().len(), lose(g));
    g.model.stall(false);
    assert!(g.run(&["restore", &file]).contains("takes over"));
    let g = g.start();
    assert!(g.mailbox.wait_for(BOB, 1).text().contains(&third));
    come_to_rest(&g, &relay);
    assert_eq!((g.mailbox.to(ANN).len(), g.mailbox.to(BOB).len(), g.model.requests().len()), (2, 1, asked_before + 1));
    assert!(g.notices("has taken over")[0].text().contains("in their threads: 2"));

    assert!(ask(&g, &relay, &Letter::new(ANN, "And then?").answering(&reply)).text().contains(&first));
    g.settle();
    let directions: Vec<_> = g.last_thread().iter().map(|message| message["direction"].clone()).collect();
    assert_eq!(directions, ["inbound", "outbound"].repeat(3));
}

#[test]
fn the_relay_fills_the_gap_after_a_backup() {
    no_mail_is_lost_or_answered_twice(keeping(|relay| relay));
}

#[test]
fn a_relay_on_postgresql_fills_it_too() {
    let Some(database) = Postgres::start() else { return };
    no_mail_is_lost_or_answered_twice(keeping(|relay| relay.with("database.url", database.url())));
}

#[test]
fn erasure_reaches_the_relays_copies() {
    let (g, relay) = keeping(|relay| relay.with("accounts.longest_keep", "2h"));
    let file = beside(&g, "backup.tgz");
    g.run(&["backup", &file]);
    for sender in [ANN, BOB] {
        ask(&g, &relay, &Letter::new(sender, "Hello"));
    }
    come_to_rest(&g, &relay);
    assert_eq!(g.json(&["status"])["standby"]["relayKeepsSeconds"], 7200);
    let store = rusqlite::Connection::open(relay.dir.path().join("data/relay.db")).unwrap();
    let copies = || store.query_row("SELECT count(*) FROM copies", [], |row| row.get::<_, u32>(0)).unwrap();
    // Each has a mail, a reply and a report on that.
    assert_eq!(copies(), 6);
    g.run(&["identity", "forget", ANN, "--yes"]);
    until("the copies to go", || holds(copies() == 3));

    let g = lose(g);
    g.run(&["restore", &file]);
    let g = g.start();
    come_to_rest(&g, &relay);
    assert!(g.files_holding(ANN).is_empty() && !g.files_holding(BOB).is_empty());
}

#[test]
fn a_gateway_whose_standby_has_taken_over_stops_and_says_so() {
    let (mut old, relay) = keeping(|relay| relay);
    let (file, mut standby) = (beside(&old, "backup.tgz"), lose(Gateway::empty()));
    old.run(&["backup", &file]);
    standby.run(&["restore", &file]);
    standby = standby.start();
    assert!(!until("it to stop", || old.process.as_mut()?.0.try_wait().unwrap()).success());
    assert!(old.log().contains("a standby has taken over"));
    assert!(old.fail(&["serve"]).contains("a standby has taken over"));
    ask(&old, &relay, &Letter::new(ANN, "Hello"));
    come_to_rest(&standby, &relay);

    drop(standby);
    old.run(&["standby", "take-over"]);
    let old = old.start();
    come_to_rest(&old, &relay);
    assert_eq!((old.last_thread().len(), old.mailbox.to(ANN).len()), (2, 1));
}
