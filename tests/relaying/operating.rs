use std::io::{Read, Write};
use std::net::TcpStream;

use postal::frame::control::Status;

use super::World;
use crate::support::{ANN, BOB, Letter, OWNER, holds, until, word};

/// The whole response.
fn get(w: &World, path: &str, headers: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(("127.0.0.1", w.relay.http_port)).unwrap(), String::new());
    let _ = stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: example.test\r\n{headers}\r\n").as_bytes());
    let _ = stream.read_to_string(&mut response);
    response
}

#[test]
fn health_is_public_and_metrics_are_not() {
    let w = World::new();
    let _peer = w.peer();
    assert_eq!(w.relay.send(&Letter::new(ANN, "Hello")), 250);
    let proxied = "X-Forwarded-For: 192.0.2.1\r\n";
    assert!(get(&w, "/health", proxied).ends_with(r#"{"status":"ok"}"#));
    assert!(get(&w, "/metrics", proxied).starts_with("HTTP/1.1 401"));
    let metrics = get(&w, "/metrics", "");
    for sample in ["inbound_total 1", "keys_online 1", "spool_letters 1"] {
        assert!(metrics.contains(&format!("\nprotege_relay_{sample}\n")), "{metrics}");
    }

    std::fs::write(w.relay.dir.path().join(".secrets"), "RELAY_METRICS=sesame\n").unwrap();
    let w = World { relay: w.relay.with("http.metrics_token_env", "RELAY_METRICS"), ..w }.restarted();
    assert!(get(&w, "/metrics", "Authorization: Bearer other\r\n").starts_with("HTTP/1.1 401"));
    assert!(get(&w, "/metrics", "Authorization: Bearer sesame\r\n").starts_with("HTTP/1.1 200"));
}

#[test]
fn one_address_holds_only_so_many_sockets() {
    let w = World::with(|relay| relay.with("limits.sockets_per_address", 1));
    let peer = w.peer();
    assert_eq!(get(&w, "/health", ""), "");
    drop(peer);
    until("the seat to be free", || holds(get(&w, "/health", "").contains("ok")));
}

#[test]
fn role_mail_is_kept_or_sent_to_the_operator() {
    let (w, text) = (World::new(), word());
    assert_eq!(w.relay.send(&Letter::new(ANN, &text).to(&["Postmaster"])), 250);
    assert!(w.disk_shows(&text));

    let relay = w.relay.kill().with("operator", OWNER).start();
    assert_eq!(relay.send(&Letter::new(ANN, &text).to(&["Abuse@example.test"])), 250);
    let forwarded = w.mailbox.wait_for(OWNER, 1);
    assert_eq!(forwarded.header("Subject").unwrap(), format!("For abuse, from {ANN}"));
    assert!(forwarded.message().attachment(0).unwrap().contents().ends_with(format!("{text}\r\n").as_bytes()));
}

#[test]
fn the_operator_sees_retries_and_drops_what_is_queued() {
    let w = World::with(|relay| relay.with("retry.first_delay", "1h"));
    w.mailbox.set_down(true);
    let mut peer = w.peer();
    assert_eq!([ANN, BOB].map(|to| peer.write_to(to)), [Status::Queued; 2]);
    let rows = until("both attempts", || {
        Some(w.relay.json(&["queue"])).filter(|rows| [0, 1].iter().all(|n| rows[n]["lastError"].is_string()))
    });
    assert_eq!((&rows[0]["recipients"][0], &rows[0]["attempts"]), (&ANN.into(), &1.into()));
    w.mailbox.set_down(false);
    w.relay.json(&["queue", "drop", &rows[0]["id"].to_string()]);
    assert_eq!(peer.report()[0].status, Status::Failed);
    w.relay.json(&["queue", "retry"]);
    assert_eq!(peer.report()[0].status, Status::Sent);
    assert_eq!(w.relay.json(&["keys"])[0]["sentToday"], 2);
}

#[test]
fn one_relay_runs_in_a_workspace_and_stops_cleanly() {
    let mut w = World::new();
    let mut peer = w.peer();
    let second = w.relay.command(&["serve"]).output().unwrap();
    assert!(String::from_utf8(second.stderr).unwrap().contains("already running"));
    assert_eq!(w.relay.json(&["status"])["running"], true);
    assert!(w.relay.process.take().unwrap().terminate().success());
    assert_eq!(peer.close_code(), 1001);
    assert_eq!(w.relay.json(&["status"])["running"], false);
}
