//! "Remind me on Friday".

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::clock::live;
use crate::support::*;

fn remind(from: &str, when: &str, note: &str) -> Letter {
    Letter::new(from, format!("CALL follow_up {}", json!({"when": when, "note": note})))
}

fn waiting(g: &Gateway) -> Vec<Value> {
    g.list(&["scheduler", "follow-ups"])
}

/// Stops the gateway, lets the time pass, and starts it again.
fn after_days(g: Gateway, days: i64) -> Gateway {
    g.settle();
    let g = g.kill();
    live(&g, [Utc::now() + TimeDelta::days(days)]);
    g.start()
}

#[test]
fn a_follow_up_comes_once_in_its_thread() {
    let (g, note) = (Gateway::started(), word());
    let answer = g.ask(&remind(ANN, "200ms", &note));
    let reminder = g.mailbox.wait_for(ANN, 2);
    assert!(reminder.text().contains(&note));
    assert_eq!(reminder.header("In-Reply-To"), answer.header("In-Reply-To"));
    let g = after_days(g, 1);
    g.settle();
    let directions: Vec<_> = g.last_thread().iter().map(|message| message["direction"].clone()).collect();
    assert_eq!(directions, ["inbound", "outbound", "synthetic", "outbound"]);
    assert!(waiting(&g).is_empty());
}

#[test]
fn a_follow_up_has_the_proof_that_its_speaker_had() {
    let g = Gateway::started();
    g.ask(&remind(OWNER, "2d", "the real note"));
    g.ask(&remind(OWNER, "2d", "the forged note").forged());
    let g = after_days(g, 3);
    g.mailbox.wait_for(OWNER, 4);
    let is_admins =
        |note| g.model.prompt_with(&format!("Your note: the {note} note")).unwrap().contains("from your admin");
    assert_eq!((is_admins("real"), is_admins("forged")), (true, false));
}

#[test]
fn the_quota_is_each_speakers_own_and_the_operator_can_cancel() {
    let g = Gateway::new().with("limits.follow_ups", 2).start();
    for note in ["forged", "forged again"] {
        g.ask(&remind(ANN, "5d", note).forged());
    }
    for (from, when, note) in [(ANN, "1d", "one"), (ANN, "2d", "two"), (ANN, "3d", "three"), (BOB, "4d", "four")] {
        g.ask(&remind(from, when, note));
    }
    for when in ["2001-01-01", "2y", "Friday"] {
        g.ask(&remind(BOB, when, "never"));
    }
    let rows = waiting(&g);
    assert_eq!(rows.iter().map(|row| &row["note"]).collect::<Vec<_>>(), ["one", "two", "four", "forged"]);
    let id = rows[2]["id"].as_str().unwrap();
    g.run(&["scheduler", "cancel", id]);
    assert!(g.fail(&["scheduler", "cancel", id]).contains("no follow-up"));
    let g = after_days(g, 6);
    g.settle();
    assert_eq!((g.mailbox.to(ANN).len(), g.mailbox.to(BOB).len()), (5 + 3, 4));
}

#[test]
fn a_call_that_is_made_again_after_a_crash_sets_nothing_new() {
    let g = Gateway::started();
    // The run never gets past the call: each attempt to answer fails.
    g.model.script(|request| {
        let is_after_call = request["messages"].as_array().unwrap().last().unwrap()["role"] == "tool";
        is_after_call.then(|| json!("not a message"))
    });
    g.send(&remind(ANN, "1d", "once"));
    until("the run to be postponed", || holds(g.log().contains("postponed")));
    let (set, g) = (waiting(&g), g.kill());
    let hub = rusqlite::Connection::open(g.dir.join("memory/hub.db")).unwrap();
    assert_eq!(hub.execute("DELETE FROM journal WHERE step = 1", []).unwrap(), 1);
    g.model.script(|_| None);
    let g = g.start();
    g.mailbox.wait_for(ANN, 1);
    assert_eq!((set.len(), waiting(&g)), (1, set));
}

#[test]
fn a_follow_up_cannot_set_another() {
    let g = Gateway::started();
    g.ask(&remind(ANN, "1d", "first"));
    g.model.script(|request| {
        let function = json!({"name": "follow_up", "arguments": r#"{"when": "1d", "note": "again"}"#});
        let is_asked = request["messages"].as_array().unwrap().last().unwrap()["role"] == "user";
        is_asked.then(
            || json!({"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]}),
        )
    });
    let g = after_days(g, 2);
    g.mailbox.wait_for(ANN, 2);
    assert!(waiting(&g).is_empty() && g.model.prompt_with("cannot set a follow-up").is_some());
}
