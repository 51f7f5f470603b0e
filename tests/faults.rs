//! A short slice of the fault campaign (docs/reliability.md).

use rig::faults::{Plan, Stage};
use testkit::installed;

#[track_caller]
fn holds_up(stage: Stage) {
    let outcome = Plan::slice(env!("CARGO_BIN_EXE_protege")).run(stage);
    assert!(outcome.is_ok(), "{outcome:?}");
}

/// Only root may attach to a process that is not its child.
fn may_trace() -> bool {
    installed("sh", &["-c", "strace -V && test $(id -u) = 0"])
}

#[test]
fn the_ledger_notices_a_loss_a_second_reply_and_a_doubled_effect() {
    holds_up(Stage::Ledger);
}

#[test]
fn kills_under_load() {
    holds_up(Stage::Kills);
}

#[test]
#[cfg(debug_assertions)]
fn a_crash_at_every_commit_boundary() {
    holds_up(Stage::CommitBoundaries);
}

#[test]
fn a_workspace_that_is_deleted_under_load() {
    if installed("litestream", &["version"]) {
        holds_up(Stage::Losses);
    }
}

#[test]
fn a_mail_that_crashes_its_run() {
    holds_up(Stage::Poison);
}

#[test]
fn fsync_comes_before_250() {
    if may_trace() {
        holds_up(Stage::FsyncOrder);
    }
}

#[test]
fn a_failing_fsync() {
    if may_trace() {
        holds_up(Stage::FailingFsync);
    }
}

#[test]
fn a_clock_that_jumps() {
    if installed("sh", &["-c", "ls /usr/lib/*/faketime/libfaketimeMT.so.1"]) {
        holds_up(Stage::ClockJump);
    }
}

#[test]
fn a_smarthost_that_hangs_resets_and_talks_nonsense() {
    holds_up(Stage::Smarthost);
}

#[test]
fn a_thousand_idle_connections() {
    if installed("sh", &["-c", "test $(uname) = Linux && ulimit -n 8192"]) {
        holds_up(Stage::Crowd);
    }
}

#[test]
fn a_cluster_whose_nodes_and_database_fail() {
    if testkit::Postgres::is_installed() {
        holds_up(Stage::Cluster);
    }
}
