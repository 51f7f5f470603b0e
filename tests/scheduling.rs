//! Responsibilities as their author and their readers meet them.

mod clock;
mod follow_ups;

use std::fs;

use serde_json::Value;

use crate::support::*;

const YEARLY: &str = "schedule: 0 0 1 1 *";

fn write(g: &Gateway, name: &str, front: &str, prompt: &str) {
    let text = format!("---\n{front}\n---\n\n{prompt}\n");
    postal::files::write_atomic(&g.file(format!("responsibilities/{name}.md")), text.as_bytes()).unwrap();
}

/// Oldest first.
fn statuses(g: &Gateway) -> Vec<String> {
    g.list(&["scheduler", "history"]).iter().rev().map(|run| run["status"].as_str().unwrap().into()).collect()
}

/// Reads the table itself, which no command has brought up to date.
#[track_caller]
fn wait_for_row(g: &Gateway, query: &str, expected: &str) {
    let path = g.dir.join("memory").join(&g.persona).join("temporal.db");
    until(query, || {
        let db = rusqlite::Connection::open_with_flags(&path, rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
        holds(db.query_row(query, [], |row| row.get::<_, String>(0)).ok()? == expected)
    });
}

#[test]
fn a_digest_is_delivered_and_a_reply_to_it_continues_its_thread() {
    let (g, item) = (Gateway::started(), word());
    write(&g, "digest", &format!("{YEARLY}\ndeliver_to: {ANN}\nsubject: News of {{date}}"), &format!("Report {item}."));
    g.run(&["scheduler", "run", "Digest", "--persona", "support"]);
    let digest = g.mailbox.wait_for(ANN, 1);
    assert!(digest.text().contains(&item) && digest.header("Subject").unwrap().starts_with("News of "));
    assert_eq!(digest.header("Auto-Submitted").unwrap(), "auto-generated");
    wait_for_row(&g, "SELECT status FROM responsibility_runs", "succeeded");

    assert!(g.ask(&Letter::new(ANN, "More on item 2").answering(&digest)).text().contains(&item));
    g.settle();
    assert_eq!(g.last_thread()[0]["direction"], "synthetic");
    assert!(!g.ask(&Letter::new(EVE, "And for me?").answering(&digest)).text().contains(&item));
}

#[test]
fn a_running_gateway_notices_files_and_reports_a_bad_one_while_the_others_run() {
    let g = Gateway::started();
    write(&g, "bad", "name: bad\nschedule: 0 25 * * *", "Never.");
    write(&g, "good", &format!("{YEARLY}\ndeliver_to: {ANN}"), "Greet.");
    wait_for_row(&g, "SELECT name FROM responsibilities", "good");
    let place = "bad.md, line 3";
    assert!(until("the notice", || g.notices("cannot be read").pop()).text().contains(place));
    for said in [g.fail(&["scheduler", "sync"]), g.fail(&["doctor"]), g.run(&["status"]), g.log()] {
        assert!(said.contains(place), "{said}");
    }
    g.run(&["scheduler", "run", "good"]);
    g.mailbox.wait_for(ANN, 1);

    write(&g, "bad", "schedule: 0 23 1 1 *", "Mended.");
    fs::remove_file(g.file("responsibilities/good.md")).unwrap();
    wait_for_row(&g, "SELECT group_concat(name) FROM responsibilities", "bad");
    assert_eq!(g.notices("cannot be read").len(), 1);
}

#[test]
fn an_answer_for_nobody_is_kept_in_its_thread() {
    let (g, item) = (Gateway::started(), word());
    write(&g, "tidy", YEARLY, &item);
    g.run(&["scheduler", "run", "tidy"]);
    g.settle();
    assert!(g.last_thread()[1]["text"].as_str().unwrap().contains(&item) && g.mailbox.all().is_empty());
}

#[test]
fn a_digest_leaves_out_an_address_that_has_bounced_for_good() {
    let g = Gateway::started();
    let hub = rusqlite::Connection::open(g.dir.join("memory/hub.db")).unwrap();
    hub.execute("INSERT INTO suppressions VALUES (?, 'no such user', 0)", [format!("email:{BOB}")]).unwrap();
    write(&g, "both", &format!("{YEARLY}\ndeliver_to: {ANN}, {BOB}"), "Report.");
    write(&g, "bob", &format!("{YEARLY}\ndeliver_to: {BOB}"), "Report.");
    for name in ["both", "bob"] {
        g.run(&["scheduler", "run", name]);
    }
    assert_eq!(g.mailbox.wait_for(ANN, 1).recipients, [ANN]);
    assert!(until("the notice", || g.notices("bob failed").pop()).text().contains("bounced for good"));
    assert!(g.mailbox.to(BOB).is_empty());
}

#[test]
fn list_says_when_and_to_whom() {
    let g = Gateway::new();
    let text = format!(
        "\u{feff}---\r\nschedule: 0 8 * * *\r\ntimezone: Asia/Tokyo\r\n---\r\nMail {BOB} what {SUPPORT} got.\r\n"
    );
    fs::write(g.file("responsibilities/Daily.MD"), text).unwrap();
    write(&g, "off", &format!("{YEARLY}\nenabled: false"), "Rest.");
    let rows = g.list(&["scheduler", "list"]);
    assert!(
        ["today", "tomorrow"].map(|day| format!("{day} at 08:00 (Asia/Tokyo)").into()).contains(&rows[0]["nextRun"])
    );
    assert!(rows[0]["nextRunAt"].as_str().unwrap().ends_with("T23:00:00Z"));
    assert_eq!(rows[0]["recipients"], serde_json::json!([format!("email:{BOB}")]));
    assert_eq!((&rows[1]["nextRun"], &rows[1]["nextRunAt"]), (&"disabled".into(), &Value::Null));
    assert!(g.fail(&["scheduler", "run", "weekly"]).contains("no responsibility is named"));

    write(&g, "twin", &format!("name: daily\n{YEARLY}"), "Again.");
    assert!(g.fail(&["scheduler", "sync"]).contains("twin.md, line 2: the name Daily is taken"));
}

#[test]
fn a_failure_reaches_the_owner_and_a_retry_mends_the_record() {
    let g = Gateway::started();
    write(&g, "digest", YEARLY, "Report.");
    g.model.fail_with(&[413; 5]);
    let run = g.json(&["scheduler", "run", "digest"]);
    until("the notice", || g.notices("The responsibility digest failed").pop());
    wait_for_row(&g, "SELECT status FROM responsibility_runs", "failed");
    g.run(&["queue", "retry", run["message"].as_str().unwrap()]);
    wait_for_row(&g, "SELECT status FROM responsibility_runs", "succeeded");
}

#[test]
fn a_run_that_a_crash_cuts_short_ends_once_and_is_not_overlapped() {
    let (g, item) = (Gateway::started(), word());
    write(&g, "digest", &format!("{YEARLY}\ndeliver_to: {ANN}"), &item);
    g.model.stall(true);
    g.run(&["scheduler", "run", "digest"]);
    until("the model to be asked", || g.model.prompt_with(&item));
    assert_eq!(statuses(&g), ["running"]);
    assert!(g.fail(&["scheduler", "run", "digest"]).contains("has not ended"));
    let g = g.kill();
    g.model.stall(false);
    let g = g.start();
    g.settle();
    assert_eq!((statuses(&g), g.mailbox.to(ANN).len()), (vec!["succeeded".into()], 1));
}

#[test]
fn personas_without_responsibilities_keep_their_databases_closed() {
    let g = Gateway::new();
    let idle = g.create("Idle", "idle");
    write(&g, "digest", YEARLY, "Report.");
    let g = g.start();
    wait_for_row(&g, "SELECT name FROM responsibilities", "digest");
    g.run(&["scheduler", "sync"]);
    g.run(&["scheduler", "history"]);
    assert!(!g.dir.join("memory").join(idle).join("temporal.db").exists());
}
