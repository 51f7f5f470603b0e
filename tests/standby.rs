//! Losing a gateway, and moving a persona to another.

mod backups;
mod moving;
mod replica;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use testkit::Delivery;

use crate::support::*;
use crate::uplink::join;

#[track_caller]
fn ask(g: &Gateway, relay: &Relay, letter: &Letter) -> Delivery {
    let before = g.mailbox.to(&letter.mail_from).len();
    assert_eq!(relay.send(letter), 250);
    g.mailbox.wait_for(&letter.mail_from, before + 1)
}

fn beside(g: &Gateway, name: &str) -> String {
    g.scratch.path().join(name).display().to_string()
}

/// The gateway's machine is gone, and its next start is in an empty folder.
fn lose(g: Gateway) -> Gateway {
    let g = g.kill();
    // Its Litestream may write for a moment longer.
    until("the workspace to go", || fs::remove_dir_all(&g.dir).ok());
    g
}

/// Waits until the relay has nothing left to give the gateway, and the gateway nothing left to do.
fn come_to_rest(g: &Gateway, relay: &Relay) {
    for _ in 0..2 {
        g.settle();
        until("the relay to empty", || {
            let status = relay.json(&["status"]);
            holds(status["spooled"] == 0 && status["queued"] == 0)
        });
    }
}
