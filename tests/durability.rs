//! Accepted means kept, and answered once.

use std::fs;

use rusqlite::Connection;
use serde_json::Value;

use crate::support::*;

#[test]
fn a_kill_loses_nothing_and_doubles_nothing() {
    let g = Gateway::started();
    g.model.stall(true);
    let senders: Vec<_> = (0..20).map(|n| format!("c{n}@example.org")).collect();
    for sender in &senders {
        assert_eq!(g.send(&Letter::new(sender, "Hello")), 250);
    }
    let g = g.kill();
    g.model.stall(false);
    let g = g.start();
    g.settle();
    assert!(senders.iter().all(|sender| g.mailbox.to(sender).len() == 1));
}

#[test]
fn a_committed_reply_is_only_resent() {
    let g = Gateway::new().with("owner", Value::Null).start();
    g.mailbox.set_down(true);
    g.send(&Letter::new(ANN, "Hello"));
    until("a failed attempt", || holds(g.mailbox.refused() > 0));
    let g = g.kill();
    g.mailbox.set_down(false);
    let g = g.start();
    g.settle();
    assert_eq!((g.mailbox.to(ANN).len(), g.model.requests().len(), g.last_thread().len()), (1, 1, 2));
}

#[test]
fn a_rerun_resumes_from_the_journal() {
    let g = Gateway::new().with("retry.first_delay", "1h").start();
    g.model.script(|request| Model::prompt(request).contains("Error").then(|| serde_json::json!({"content": ""})));
    g.send(&Letter::new(ANN, "CALL launch {}"));
    let waiting = g.queued("inbound", "waiting");
    g.model.script(|_| None);
    let g = g.kill().start();
    g.run(&["queue", "retry", &waiting]);
    g.mailbox.wait_for(ANN, 1);
    let requests = g.model.requests();
    let last_turn = |n: usize| requests[n]["messages"].as_array().unwrap().last().unwrap().clone();
    assert_eq!((requests.len(), last_turn(2)), (3, last_turn(1)));
}

#[test]
fn a_model_outage_delays_mail_and_only_the_owner_hears() {
    let g = Gateway::started();
    g.model.fail_with(&[402, 429, 503]);
    assert!(!g.ask(&Letter::new(ANN, "Hello")).text().contains("credit"));
    g.settle();
    let notices = g.notices("delayed");
    assert!(notices.len() == 1 && notices[0].text().contains("out of credit"));
    assert_eq!(g.mailbox.to(ANN).len(), 1);
}

#[test]
fn what_fails_for_good_can_be_retried_or_dropped() {
    let g = Gateway::started();
    g.mailbox.refuse(BOB, 550);
    g.ask(&Letter::new(ANN, "Hello").header("Cc", BOB));
    let id = g.queued("outbound", "failed");
    assert!(until("the owner to hear", || g.notices("not be delivered").pop()).text().contains(BOB));
    let refused = g.mailbox.refused();
    g.run(&["queue", "retry", &id]);
    until("another attempt", || holds(g.mailbox.refused() > refused));
    g.settle();
    assert_eq!(g.queued("outbound", "failed"), id);
    assert_eq!(g.mailbox.to(ANN).len(), 1, "a retry went to someone who had their copy");
    g.run(&["queue", "drop", &id]);
    assert!(g.list(&["queue", "list"]).is_empty());
    assert!(g.fail(&["queue", "drop", &id]).contains("not in the queue"));
}

#[test]
fn a_waiting_message_can_be_dropped_and_stays_in_its_thread() {
    let g = Gateway::new().with("retry.first_delay", "1h").start();
    g.model.fail_with(&[500]);
    g.send(&Letter::new(ANN, "Hello"));
    g.run(&["queue", "drop", &g.queued("inbound", "waiting")]);
    g.settle();
    assert_eq!(g.last_thread()[0]["setAside"], "dropped by the operator");
    assert!(g.mailbox.to(ANN).is_empty());
}

#[test]
fn a_job_that_keeps_crashing_alone_is_quarantined_and_the_rest_flow() {
    let (mut g, poison) = (Gateway::started(), word());
    g.model.stall(true);
    g.ask_stalled(&Letter::new(EVE, &poison));
    g.ask_stalled(&Letter::new(ANN, "Hello"));
    // Both are in flight at two crashes; then the first runs alone at three more.
    for calls in [4, 5, 6, 7] {
        g = g.kill().start();
        until("the reruns", || holds(g.model.requests().len() == calls));
    }
    let g = g.kill();
    g.model.stall(false);
    let g = g.start();
    g.settle();
    assert_eq!((g.mailbox.to(ANN).len(), g.mailbox.to(EVE).len(), g.notices("quarantined").len()), (1, 0, 1));
    g.run(&["queue", "retry", &g.queued("inbound", "quarantined")]);
    assert!(g.mailbox.wait_for(EVE, 1).text().contains(&poison));
}

#[test]
fn a_flood_at_one_persona_does_not_starve_another() {
    let g = Gateway::new().with("limits.concurrent_runs", 4).start();
    g.create("Sales", "sales");
    g.model.stall(true);
    for n in 0..20 {
        g.send(&Letter::new(&format!("c{n}@example.org"), "Flood"));
    }
    g.ask_stalled(&Letter::new(ANN, "Hello").to(&["sales@example.test"]));
    assert!(g.model.requests().len() <= 4);
}

#[test]
fn a_store_that_cannot_commit_means_451_until_it_can() {
    let g = Gateway::started();
    let hub = Connection::open(g.dir.join("memory/hub.db")).unwrap();
    let refuse = |table| {
        format!("CREATE TRIGGER no_{table} BEFORE INSERT ON {table} BEGIN SELECT raise(ROLLBACK, 'full'); END;")
    };
    hub.execute_batch(&(refuse("originals") + &refuse("state"))).unwrap();
    assert_eq!((g.send(&Letter::new(ANN, "Hello")), g.get("/health").0), (451, 503));
    hub.execute_batch("DROP TRIGGER no_originals; DROP TRIGGER no_state").unwrap();
    assert_eq!(g.get("/health").0, 200);
    g.ask(&Letter::new(ANN, "Hello"));
}

#[test]
fn a_database_of_a_newer_release_is_refused_untouched() {
    let g = Gateway::new();
    let path = g.dir.join("memory/hub.db");
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(&path).unwrap();
    assert!(g.fail(&["serve"]).contains("newer release"));
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[test]
fn sigterm_lets_a_run_finish_and_exits_0() {
    let mut g = Gateway::started();
    g.model.stall(true);
    g.ask_stalled(&Letter::new(ANN, "Hello"));
    let process = g.process.take().unwrap();
    let stopping = std::thread::spawn(|| process.terminate());
    until("the stop to begin", || holds(g.log().contains("stopping")));
    g.model.stall(false);
    assert!(stopping.join().unwrap().success());
    assert_eq!(g.mailbox.to(ANN).len(), 1);
}

#[test]
fn a_reply_stays_ahead_of_its_answer_while_history_is_slow_to_open() {
    let g = Gateway::started();
    let folder = g.dir.join("memory").join(&g.persona);
    fs::create_dir_all(&folder).unwrap();
    let history = Connection::open(folder.join("temporal.db")).unwrap();
    history.execute_batch("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE").unwrap();
    let reply = g.ask(&Letter::new(ANN, "Hello"));
    assert_eq!(g.send(&Letter::new(ANN, "Noted").answering(&reply).header("Precedence", "bulk")), 250);
    drop(history);
    g.settle();
    let directions: Vec<_> = g.last_thread().iter().map(|message| message["direction"].clone()).collect();
    assert_eq!(directions, ["inbound", "outbound", "inbound"]);
}
