//! Stores this release's data: `cargo test --workspace release::stored::write -- --ignored`.

use rusqlite::Connection;

use super::*;

#[test]
#[ignore = "run once for each release"]
fn store_this_release() {
    let folder = in_repository(STORED).join(env!("CARGO_PKG_VERSION"));
    assert!(!folder.exists(), "{} stands for a user's data, and is never written again", folder.display());
    let (g, relay) = (busy_workspace(), busy_relay());
    let sources = [("workspace", g.dir.as_path()), ("relay", relay.dir.path())];
    for (_, source) in sources {
        data_files(source).iter().for_each(|file| make_portable(file, source));
    }
    for (name, source) in sources {
        copy_data(source, &folder.join(name));
    }
}

fn marked(sender: &str, mark: &str) -> Letter {
    Letter::new(sender, mark).header("Subject", mark).header("Message-ID", &message_id(mark))
}

/// Killed with a draft, an undelivered reply and an unanswered mail on its hands.
fn busy_workspace() -> Gateway {
    let g = gateway_with_persona().with("owner", Value::Null).with("retry.first_delay", "1h");
    g.set_profile("approval", json!("strangers"));
    g.run(&["identity", "add", "Ann Archer", "--role", "family", "--channel", &format!("email:{ANN}")]);
    g.run(&["memory", "add", &format!("Her locker is {MEMORY}"), "--identity", ANN]);
    let g = g.start();
    g.ask(&marked(ANN, ANSWERED));
    assert_eq!(g.send(&marked(BOB, DRAFTED)), 250);
    until("the draft", || g.list(&["draft", "list"]).pop());
    g.settle();
    until("a summary", || holds(g.json(&["status"])["memory"]["summaries"].as_u64() > Some(0)));

    g.mailbox.set_down(true);
    assert_eq!(g.send(&marked(ANN, UNSENT)), 250);
    g.await_failed_attempt();
    g.model.stall(true);
    g.ask_stalled(&marked(ANN, UNANSWERED));
    let g = g.kill();
    // The draft's ticket is the one secret that these databases hold.
    let blank = "PRAGMA secure_delete = ON; UPDATE drafts SET ticket = 'ticket-00000000000000000000'";
    Connection::open(g.dir.join("memory/hub.db")).unwrap().execute_batch(blank).unwrap();
    g
}

/// Killed with a block, a reply in its queue and a letter in its spool.
fn busy_relay() -> Relay {
    let g = gateway_with_persona();
    // A letter's expiry is stored with it.
    let relay = relay_with_key(&g).with("spool.expiry", "200years").with("retry.first_delay", "1h").start();
    relay.json(&["block", BLOCKED]);
    let g = joined(g, &relay);
    g.mailbox.set_down(true);
    assert_eq!(relay.send(&marked(ANN, QUEUED)), 250);
    until("the attempt to fail", || holds(relay.json(&["queue"])[0]["lastError"].is_string()));
    until("the spool to empty", || holds(relay.json(&["status"])["spooled"] == 0));
    // The world on loopback outlives the gateway: the relay still asks its DNS.
    let _world = g.kill();
    assert_eq!(relay.send(&marked(BOB, SPOOLED)), 250);
    relay.kill()
}

/// Moves a database's log into its file, and checks that the file can be published.
fn make_portable(file: &Path, source: &Path) {
    if file.extension().is_some_and(|end| end == "db") {
        Connection::open(file).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    }
    let content = fs::read(file).unwrap();
    for private in ["PRIVATE KEY", source.to_str().unwrap()] {
        assert!(memchr::memmem::find(&content, private.as_bytes()).is_none(), "{} holds {private}", file.display());
    }
}
