//! Commands and webhooks on events.

use std::collections::VecDeque;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use data_encoding::BASE64;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::http::Served;
use crate::support::*;

const KEY: &str = "a key of more than twenty-four bytes";
const ALL: [&str; 6] =
    ["message.received", "run.finished", "run.failed", "reply.sent", "reply.failed", "thread.handed_off"];

/// Answers with `statuses`, and then with 204.
struct Receiver {
    url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, String)>>>,
    _served: Served,
}

impl Receiver {
    fn start(statuses: &[u16]) -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let (seen, statuses) = (requests.clone(), Arc::new(Mutex::new(VecDeque::from(statuses.to_vec()))));
        let routes = axum::Router::new().fallback(async move |headers: HeaderMap, body: String| {
            seen.lock().push((headers, body));
            (StatusCode::from_u16(statuses.lock().pop_front().unwrap_or(204)).unwrap(), [("location", "/moved")])
        });
        let served = Served::start(routes);
        Self { url: format!("{}/in", served.url()), requests, _served: served }
    }

    fn hooked(&self) -> Gateway {
        let g = Gateway::new()
            .with("hooks.crm", json!({"events": ["message.received"], "url": self.url, "secret_env": "CRM"}));
        let secrets = format!("CRM=whsec_{} whsec_{}", BASE64.encode(&[7; 32]), BASE64.encode(KEY.as_bytes()));
        postal::files::write_secret(&g.dir.join(".secrets"), secrets.as_bytes()).unwrap();
        g
    }

    fn wait_for(&self, count: usize) -> Vec<(HeaderMap, String)> {
        until("the webhook", || Some(self.requests.lock().clone()).filter(|requests| requests.len() >= count))
    }
}

fn with_script(g: Gateway, name: &str, events: &[&str], script: &str) -> Gateway {
    g.with(&format!("hooks.{name}"), json!({"events": events, "command": ["sh", "-c", script]}))
}

/// A gateway whose hook appends every event to a file.
fn recording() -> Gateway {
    with_script(Gateway::new(), "log", &ALL, "cat >> events")
}

fn events(g: &Gateway) -> Vec<Value> {
    let lines = fs::read_to_string(g.dir.join("events")).unwrap_or_default();
    lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[track_caller]
fn event(g: &Gateway, kind: &str) -> Value {
    until(kind, || events(g).into_iter().find(|event| event["type"] == kind))["data"].take()
}

#[test]
fn a_command_gets_each_event_in_order_and_as_text() {
    let (g, text) = (recording().start(), format!("{} $(touch made) `touch made`; \"'", word()));
    g.ask(&Letter::new(ANN, &text).header("Subject", "$(touch made)"));
    let (received, finished, sent) = (event(&g, ALL[0]), event(&g, ALL[1]), event(&g, "reply.sent"));
    assert_eq!(events(&g).iter().map(|event| &event["type"]).collect::<Vec<_>>(), [ALL[0], ALL[1], "reply.sent"]);
    assert_eq!((&received["text"], &received["trust"]), (&text.into(), &"proven".into()));
    assert_eq!((&finished["id"], &finished["replies"][0]["id"]), (&received["id"], &sent["id"]));
    assert_eq!((&sent["thread"], &sent["to"]), (&received["thread"], &format!("email:{ANN}").into()));
    assert!(!g.dir.join("made").exists());
}

#[test]
fn failed_runs_and_replies_are_events_and_notices_are_not() {
    let g = recording().start();
    g.mailbox.refuse(ANN, 550);
    g.send(&Letter::new(ANN, "Hello"));
    assert!(event(&g, "reply.failed")["error"].as_str().unwrap().contains("550"));
    g.mailbox.wait_for(OWNER, 1);
    g.settle();
    g.model.fail_with(&[413; 5]);
    g.send(&Letter::new(BOB, "Hello"));
    assert!(event(&g, "run.failed")["error"].as_str().unwrap().contains("out of credit"));
    assert!(events(&g).iter().all(|event| event["type"] != "reply.sent"));
}

#[test]
fn a_hand_off_is_an_event() {
    let g = recording().start();
    g.ask(&Letter::new(ANN, "CALL hand_off {}"));
    assert_eq!(event(&g, "thread.handed_off")["to"], format!("email:{OWNER}"));
}

#[test]
fn a_forgotten_person_leaves_no_event_or_follow_up_waiting() {
    let g = with_script(Gateway::new(), "log", &ALL, "exit 1").with("retry.first_delay", "1h").start();
    g.ask(&Letter::new(ANN, r#"CALL follow_up {"when": "1d", "note": "Ask again"}"#));
    until("three events to wait", || holds(g.run(&["queue", "list"]).matches("exit status").count() == 3));
    assert_eq!(g.json(&["identity", "export", ANN])["followUps"][0]["note"], "Ask again");
    g.run(&["identity", "forget", ANN, "--yes"]);
    assert!(g.list(&["queue", "list"]).is_empty() && g.list(&["scheduler", "follow-ups"]).is_empty());
}

#[test]
fn a_webhook_is_signed_and_retried_under_one_id_without_following_redirects() {
    let receiver = Receiver::start(&[500, 307]);
    let g = receiver.hooked().start();
    g.ask(&Letter::new(ANN, "Grüße"));
    let requests = receiver.wait_for(3);
    assert!(g.log().contains("HTTP 307"));
    let (headers, body) = &requests[2];
    assert!(requests.iter().all(|(first, same)| first["webhook-id"] == headers["webhook-id"] && same == body));
    assert_eq!((requests.len(), &serde_json::from_str::<Value>(body).unwrap()["data"]["text"]), (3, &"Grüße".into()));
    if testkit::installed("openssl", &["version"]) {
        let header = |name: &str| headers[name].to_str().unwrap();
        let mut openssl = Command::new("openssl");
        openssl.args(["dgst", "-sha256", "-binary", "-hmac", KEY]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut openssl = openssl.spawn().unwrap();
        write!(openssl.stdin.take().unwrap(), "{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"))
            .unwrap();
        let expected = format!("v1,{}", BASE64.encode(&openssl.wait_with_output().unwrap().stdout));
        assert_eq!(header("webhook-signature").split(' ').nth(1).unwrap(), expected);
    }
}

#[test]
fn a_refused_event_waits_in_the_queue_for_the_operator() {
    let receiver = Receiver::start(&[410, 410]);
    let g = receiver.hooked().start();
    g.ask(&Letter::new(ANN, "One"));
    g.ask(&Letter::new(BOB, "Two"));
    until("two failures", || holds(g.json(&["status"])["queue"]["failed"] == 2));
    g.settle();
    let stuck = g.list(&["queue", "list"]);
    assert_eq!((&stuck[0]["contact"], g.notices("The hook crm is failing").len()), (&"hook:crm".into(), 1));
    g.run(&["queue", "drop", stuck[0]["id"].as_str().unwrap()]);
    g.run(&["queue", "retry", "--all"]);
    assert!(receiver.wait_for(3)[2].1.contains("Two"));
    until("the queue to empty", || holds(g.list(&["queue", "list"]).is_empty()));
}

#[test]
fn a_hanging_command_is_ended_with_its_children_and_holds_up_nothing() {
    let slow = json!({"events": [ALL[0]], "command": ["sh", "-c", "sleep 600 & echo $! >> children; wait"], "timeout": "300ms"});
    let mut g = recording().with("hooks.slow", slow).start();
    g.ask(&Letter::new(ANN, "Hello"));
    event(&g, "reply.sent");
    until("the time limit", || holds(g.run(&["queue", "list"]).contains("not finished within 300ms")));
    let child = until("a child", || fs::read_to_string(g.dir.join("children")).ok()?.lines().next().map(String::from));
    until("the child to end", || holds(fs::read(format!("/proc/{child}/cmdline")).unwrap_or_default().is_empty()));
    assert!(g.process.take().unwrap().terminate().success());
}

#[test]
fn an_event_outlives_a_crash() {
    let g = with_script(
        Gateway::new(),
        "log",
        &ALL[..1],
        "test -e ready || { echo not ready >&2; exit 3; }; cat >> events",
    );
    let g = g.start();
    g.ask(&Letter::new(ANN, "Hello"));
    until("the failure", || holds(g.run(&["queue", "list"]).contains("3 not ready")));
    let g = g.kill();
    fs::write(g.dir.join("ready"), "").unwrap();
    assert_eq!(event(&g.start(), ALL[0])["text"], "Hello");
}

#[test]
fn a_hook_that_cannot_work_is_named_before_the_gateway_starts() {
    for (hook, cause) in [
        (json!({"events": ["message.recieved"], "command": ["true"]}), "message.received"),
        (json!({"events": [ALL[0]], "url": "http://127.0.0.1:1/"}), "secret_env"),
        (json!({"events": [ALL[0]], "url": "http://127.0.0.1:1/", "secret_env": "UNSET_KEY"}), "UNSET_KEY must hold"),
        (json!({"events": [ALL[0]], "command": ["./missing"]}), "cannot run"),
    ] {
        let g = Gateway::new().with("hooks.crm", hook);
        assert!(g.fail(&["doctor"]).contains(cause) && g.fail(&["serve"]).contains(cause), "{cause}");
    }
}
