//! What the overview, "Why this reply" and the queue claim has happened.

use serde_json::json;

use super::browser::Browser;
use super::{Session, between};
use crate::memory::remembering;
use crate::support::http::fetch;
use crate::support::*;

impl Session<'_> {
    fn figure(&self, title: &str) -> String {
        between(&self.get("/overview").text, &format!("<h3>{title}</h3><b>"), "<")
    }

    fn model_health(&self) -> String {
        between(&self.get("/overview").text, "<b>Model</b>", "</span>").split_once('>').unwrap().1.into()
    }
}

fn draft_for(g: &Gateway, letter: &Letter) -> (String, String) {
    let before = g.list(&["draft", "list", "--all"]).len();
    g.send(letter);
    let draft = until("the draft", || g.list(&["draft", "list", "--all"]).into_iter().nth(before));
    g.settle();
    let id = draft["id"].as_str().unwrap();
    (id.into(), format!("/messages/{}/{}/why", g.persona, id.strip_suffix('d').unwrap()))
}

#[test]
fn tokens_count_every_call_and_a_reply_counts_from_its_approval() {
    let g = remembering();
    g.set_profile("approval", json!("all"));
    let g = g.start();
    let (draft, _) = draft_for(&g, &Letter::new(ANN, "Hello"));
    g.synthesised();
    let session = Session::of(&g);
    assert_eq!([session.figure("Tokens"), session.figure("Mean time to reply")], ["54", "–"]);
    let hub = rusqlite::Connection::open(g.dir.join("memory/hub.db")).unwrap();
    hub.execute("UPDATE messages SET received_at = received_at - 600000", []).unwrap();
    g.run(&["draft", "approve", &draft]);
    g.mailbox.wait_for(ANN, 1);
    assert_eq!(session.figure("Mean time to reply"), "10 min");
}

#[test]
fn the_models_health_comes_from_its_calls() {
    let g = Gateway::new().with("model.timeout", "20s").with("retry.first_delay", "1h");
    let g = g.with("limits.stranger_tokens_per_day", 10).start();
    let session = Session::of(&g);
    assert_eq!(session.model_health(), "Not called yet");
    g.model.stall(true);
    g.ask_stalled(&Letter::new(ANN, "Hello"));
    until("the hang to show on any page", || holds(session.get("/people").text.contains("is not answering")));
    assert_eq!(session.model_health(), "Trouble");
    g.model.stall(false);
    g.mailbox.wait_for(ANN, 1);
    g.send(&Letter::new(ANN, "Again"));
    g.await_failed_attempt();
    assert_eq!(session.model_health(), "OK");
    assert!(session.get("/").text.contains("1 message waits for an answer: the daily budget"));

    g.model.fail_with(&[500]);
    g.send(&Letter::new(BOB, "Hello"));
    until("the failure to show", || holds(session.model_health() == "Trouble"));
    until("status to show it", || holds(g.run(&["status"]).contains("2 messages wait for an answer")));
}

#[test]
fn why_this_reply_and_replay_say_what_became_of_a_draft() {
    let g = Gateway::new();
    g.set_profile("approval", json!("all"));
    let g = g.start();
    let (session, first) = (Session::of(&g), Letter::new(ANN, word()).header("Message-ID", "<root@example.org>"));
    let (stale, its_run) = draft_for(&g, &first);
    let (rejected, why_rejected) = draft_for(&g, &Letter::new(ANN, "And").header("In-Reply-To", "<root@example.org>"));
    assert!(session.get(&why_rejected).text.contains("Waits for approval"));
    session.post(&format!("/drafts/{rejected}/reject"), &[]);
    assert!(session.get(&why_rejected).text.contains("Rejected, and never sent"));
    session.post(&format!("/drafts/{stale}/approve"), &[("stale", "true"), ("text", "In my own words")]);
    g.mailbox.wait_for(ANN, 1);
    g.settle();
    assert!(session.get(&g.thread_path()).text.contains(&format!("{its_run}\">Why this reply")));
    let page = session.get(&its_run).text;
    assert!(page.contains("A person changed it to") && page.contains("In my own words") && page.contains("Seen: "));

    draft_for(&g, &Letter::new(BOB, "CALL hand_off {}"));
    let replayed = g.run(&["replay"]);
    assert!(replayed.contains("0 of 3 answers differ") && !replayed.contains("(no reply)"), "{replayed}");
}

#[test]
fn retry_all_leaves_hard_bounces_and_a_deleted_personas_draft_cannot_be_approved() {
    let g = Gateway::started();
    g.mailbox.refuse(ANN, 550);
    g.send(&Letter::new(ANN, "Hello"));
    let (bounced, session) = (g.queued("outbound", "failed"), Session::of(&g));
    g.settle();
    assert!(session.post("/queue/retry", &[]).text.contains("1 was refused for good"));
    assert_eq!(g.json(&["queue", "retry", "--all"])["retried"], json!([]));
    assert_eq!((g.queued("outbound", "failed"), g.mailbox.refused()), (bounced, 1));

    g.set_profile("approval", json!("all"));
    until("the setting", || holds(session.get(&format!("/personas/{}", g.persona)).text.contains("\"all\" selected")));
    g.run(&["persona", "create", "Other"]);
    until("both personas", || holds(session.get("/personas").text.contains("Other")));
    let (draft, _) = draft_for(&g, &Letter::new(BOB, "Hello"));
    assert_eq!(session.post(&format!("/personas/{}/delete", g.persona), &[]).status, 200);
    let refused = session.post(&format!("/drafts/{draft}/approve"), &[]).text;
    assert!(refused.starts_with("It was not approved: its persona has been deleted"), "{refused}");
}

#[test]
fn held_mail_is_let_through_or_dropped_all_at_once() {
    let g = Gateway::new().with("senders.unproven", "hold").start();
    let session = Session::of(&g);
    let hold_two = |from| {
        for _ in 0..2 {
            g.send(&Letter::new(from, "Hello").forged());
        }
        until("both to be held", || holds(g.json(&["status"])["queue"]["held"] == 2));
    };
    hold_two(ANN);
    assert!(session.post("/held/release", &[]).text.contains("2 let through"));
    g.mailbox.wait_for(ANN, 2);
    hold_two(BOB);
    assert!(session.post("/held/drop", &[]).text.contains("2 dropped"));
    assert!(session.get(&g.thread_path()).text.contains("then dropped by the operator"));
}

#[test]
fn a_head_request_keeps_the_link_and_any_wrong_path_gets_a_page() {
    let g = Gateway::started();
    let link = g.login_link();
    assert!(fetch("HEAD", &link, &[], String::new()).header("Set-Cookie").is_empty());
    assert!(!fetch("GET", &link, &[], String::new()).header("Set-Cookie").is_empty());
    let session = Session::of(&g);
    for path in ["/nowhere", "/people/ann", "/people/99", "/merge", "/drafts/x/approve"] {
        let page = session.get(path);
        assert!(page.status == 404 && page.text.contains("Back to the inbox"), "{path}: {page:?}");
    }
}

#[test]
fn a_page_tells_its_readers_time_fits_a_phone_and_notices_that_the_gateway_is_gone() {
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, "Hello"));
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.emulate("Pacific/Kiritimati", 320);
    browser.go("/overview");
    let hour = (chrono::Utc::now() + chrono::TimeDelta::hours(14)).format("%-I:00").to_string();
    let earlier = (chrono::Utc::now() + chrono::TimeDelta::hours(13)).format("%-I:00").to_string();
    let tooltip = browser.evaluate("document.querySelector('.plot rect title').textContent").to_string();
    assert!(tooltip.contains(&format!(" {hour}")) || tooltip.contains(&format!(" {earlier}")), "{tooltip}");
    let lines = browser.evaluate("[...document.querySelectorAll('#sections span')].map((it) => it.offsetHeight < 20)");
    assert_eq!(lines, json!([true; 7].to_vec()));
    let _g = g.kill();
    browser.sees("this page may be out of date");
}
