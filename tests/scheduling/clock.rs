//! The scheduler on a clock that the test sets. The real binary runs what it queues.

use chrono::{DateTime, TimeDelta, Utc};
use protege::scheduler::Scheduler;
use protege::workspace::Workspace;

use super::{statuses, write};
use crate::support::*;

/// One life of a scheduler, which looks at the clock at each of `times`.
pub fn live(g: &Gateway, times: impl IntoIterator<Item = DateTime<Utc>>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let gateway = protege::gateway::Gateway::open(Workspace::at(&g.dir).unwrap()).unwrap();
        let mut scheduler = Scheduler::new(gateway);
        for now in times {
            assert!(scheduler.reload(now).await);
            scheduler.advance(now).await;
        }
    });
}

fn at(time: &str) -> DateTime<Utc> {
    format!("2021-{time}:00Z").parse().unwrap()
}

fn daily(more: &str) -> Gateway {
    let g = Gateway::new();
    write(&g, "digest", &format!("schedule: 0 8 * * *\ntimezone: UTC\ndeliver_to: {ANN}\n{more}"), "Report.");
    g
}

fn due_times(g: &Gateway) -> Vec<DateTime<Utc>> {
    g.list(&["scheduler", "history"]).iter().rev().map(|run| run["dueAt"].as_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn once_on_each_night_that_the_clocks_change_even_with_restarts() {
    for (night, due) in [("03-27T22:00", "03-28T01:00"), ("10-30T22:00", "10-31T00:30")] {
        let g = Gateway::new();
        write(&g, "digest", "schedule: 30 2 * * *\ntimezone: Europe/Berlin", "Report.");
        for hour in 0..6 {
            live(&g, (0..6).map(|step| at(night) + TimeDelta::minutes(hour * 60 + step * 10)));
        }
        assert_eq!((due_times(&g), statuses(&g)), (vec![at(due)], vec!["queued".into()]));
    }
}

#[test]
fn after_downtime_the_latest_run_catches_up_and_the_rest_are_skipped() {
    let g = daily("");
    live(&g, [at("06-01T07:00")]);
    live(&g, [at("06-03T11:00")]);
    live(&g, [at("06-03T11:01")]);
    assert_eq!(due_times(&g), ["06-01T08:00", "06-02T08:00", "06-03T08:00"].map(at));
    assert_eq!(statuses(&g), ["skipped_missed", "skipped_missed", "queued"]);
}

#[test]
fn a_run_later_than_its_window_is_skipped() {
    for (window, back, status) in [
        ("catch_up: 2h", "06-01T10:00", "queued"),
        ("catch_up: 2h", "06-01T10:01", "skipped_missed"),
        ("catch_up: false", "06-01T08:01", "queued"),
        ("catch_up: false", "06-01T08:05", "skipped_missed"),
    ] {
        let g = daily(window);
        live(&g, [at("06-01T07:00"), at(back)]);
        assert_eq!(statuses(&g), [status], "{window} at {back}");
    }
}

#[test]
fn a_long_absence_is_counted_rather_than_listed() {
    let g = Gateway::new();
    write(&g, "often", "schedule: * * * * *", "Look.");
    live(&g, [at("06-01T00:00"), at("06-02T00:00")]);
    let runs = g.list(&["scheduler", "history", "often", "--limit", "2000"]);
    assert_eq!((runs.len(), &runs[0]["status"]), (100, &"queued".into()));
    assert_eq!(runs[99]["detail"], "missed, as were 1340 before it");
}

#[test]
fn a_run_is_skipped_while_the_last_has_not_ended_and_a_clock_set_back_repeats_nothing() {
    let g = daily("");
    live(&g, ["06-01T07:00", "06-01T08:00", "06-02T08:00"].map(at));
    live(&g, ["06-01T07:00", "06-01T08:00", "06-02T08:00"].map(at));
    assert_eq!(statuses(&g), ["queued", "skipped_overlap"]);
}

#[test]
fn time_spent_disabled_is_not_caught_up_but_time_spent_broken_is() {
    for (interlude, runs) in [("enabled: false", 0), ("enabled: flase", 1)] {
        let g = daily("");
        let file = g.file("responsibilities/digest.md");
        let good = std::fs::read(&file).unwrap();
        live(&g, [at("06-01T06:00")]);
        write(&g, "digest", &format!("schedule: 0 8 * * *\ntimezone: UTC\n{interlude}"), "Report.");
        live(&g, [at("06-01T07:00"), at("06-01T08:00")]);
        std::fs::write(&file, good).unwrap();
        live(&g, [at("06-01T09:00")]);
        assert_eq!(statuses(&g).len(), runs, "{interlude}");
    }
}

#[test]
fn a_crash_between_the_two_databases_neither_loses_a_run_nor_repeats_it() {
    for was_accepted in [true, false] {
        let g = daily("");
        live(&g, [at("06-01T07:00"), at("06-01T08:00")]);
        let change = |file: &str, sql| {
            rusqlite::Connection::open(g.dir.join("memory").join(file)).unwrap().execute_batch(sql).unwrap()
        };
        change(&format!("{}/temporal.db", g.persona), "UPDATE responsibility_runs SET message = NULL");
        if !was_accepted {
            change("hub.db", "PRAGMA foreign_keys = ON; DELETE FROM messages");
        }
        live(&g, [at("06-01T08:01")]);
        assert_eq!((g.list(&["queue", "list"]).len(), statuses(&g)), (1, vec!["queued".into()]));
    }
}

#[test]
fn the_gateway_catches_up_when_it_starts_and_not_again() {
    let g = Gateway::new();
    let due = Utc::now() - TimeDelta::hours(1);
    write(
        &g,
        "digest",
        &format!("schedule: {} * * *\ntimezone: UTC\ndeliver_to: {ANN}", due.format("%M %H")),
        "Report.",
    );
    live(&g, [due - TimeDelta::hours(25)]);
    let g = g.start();
    g.mailbox.wait_for(ANN, 1);
    g.settle();
    let g = g.kill().start();
    g.ask(&Letter::new(BOB, "Are you up?"));
    g.settle();
    assert_eq!(statuses(&g), ["skipped_missed", "succeeded"]);
    assert_eq!(g.mailbox.to(ANN).len(), 1);
}
