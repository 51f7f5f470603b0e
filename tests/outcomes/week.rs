//! A desk's week, whose report must agree with what the script has done.

use std::collections::BTreeMap;

use testkit::Delivery;

use super::*;
use crate::team::{BEA, with_team};

const CUSTOMERS: usize = 120;
const RULES: &str = "[[rule]]\nwords = 'delivery'\nlabel = '=delivery'\napproval = true\n";

fn desk() -> Gateway {
    let g = with_team(Gateway::new()).with("limits.enabled", false).with("memory.vectors", false);
    let g = g.with("reports.prices.mock", json!({"input": 1000.0, "output": 2000.0}));
    g.set_profile("ratings", json!(true));
    postal::files::write_atomic(&g.file("rules.toml"), RULES.as_bytes()).unwrap();
    g
}

/// The mail that a click on the nth link below the reply writes.
fn rating(from: &str, reply: &Delivery, nth: usize) -> Letter {
    Letter::new(from, "").header("Subject", &rating_subject(reply, nth))
}

fn rating_subject(reply: &Delivery, nth: usize) -> String {
    let link: url::Url =
        reply.html().split('"').filter(|part| part.starts_with("mailto:")).nth(nth).unwrap().parse().unwrap();
    assert_eq!(link.path(), SUPPORT);
    link.query_pairs().next().unwrap().1.into()
}

#[test]
fn every_figure_agrees_with_the_script_and_a_gap_is_closed() {
    let (g, mut counts) = (desk().start(), BTreeMap::<&str, usize>::new());
    let mut count =
        |figures: &'static str| figures.split(' ').for_each(|figure| *counts.entry(figure).or_default() += 1);
    let latest = || g.latest_thread()["id"].as_str().unwrap().to_owned();
    let resolve = || drop(g.run(&["thread", "resolve", &latest()]));
    for n in 0..CUSTOMERS {
        let from = &format!("c{n}@example.org");
        let settle = |decision: &[&str]| {
            let request = g.ask_for(BEA, &Letter::new(from, "When is the delivery?"));
            g.send(&Letter::new(BEA, decision.join("\r\n")).answering(&request));
            g.settle();
        };
        let ask = || g.ask(&Letter::new(from, "Hello"));
        count("conversations messages");
        match n % 10 {
            0 => (ask(), resolve(), count("resolvedByPersona silent")).2,
            1 => {
                (
                    g.ask(&Letter::new(from, "Thanks!").answering(&ask())),
                    resolve(),
                    count("messages resolvedByPersona confirmed"),
                )
                    .2
            }
            2 => (g.send(&rating(from, &ask(), 0)), count("resolvedByPersona confirmed ratedGood")).1,
            3 => (g.send(&rating(from, &ask(), 1)), count("stillOpen ratedBad")).1,
            4 => {
                let (reply, ()) = (ask(), resolve());
                g.ask(&Letter::new(from, "It is broken again.").answering(&reply));
                count("messages stillOpen reopened");
            }
            5 => (settle(&["approve"]), resolve(), count("draftsAsWritten resolvedByPersona silent")).2,
            6 => (settle(&["edit", "Tomorrow."]), count("draftsEdited stillOpen")).1,
            7 => (settle(&["reject"]), count("draftsRejected stillOpen")).1,
            8 => {
                let question =
                    ["Do you sell child seats?", "Are child seats sold?", "Is there a warranty?"][n / 10 % 3];
                g.ask(&Letter::new(from, format!("CALL note_gap {}", json!({"question": question}))));
                g.run(&["thread", "reply", &latest(), &format!("Yes, we do, {from}.")]);
                g.settle();
                resolve();
                count("resolvedByPerson");
            }
            _ => {
                // Neither a stranger's rating nor a machine's mail counts.
                let forged = rating(EVE, &ask(), 1).header("Auto-Submitted", "auto-replied");
                g.send(&forged);
                count("stillOpen");
            }
        }
    }
    g.settle();
    let (report, calls) = (g.json(&["report", "--by", "member"]), g.model.requests().len());
    counts.extend([("inputTokens", 11 * calls), ("outputTokens", 7 * calls)]);
    for (figure, count) in &counts {
        assert_eq!(report["all"][figure], *count, "{figure}");
    }
    assert_eq!(counts.len() + 4, report["all"].as_object().unwrap().len(), "its name, two times and the cost");
    assert!((report["all"]["cost"].as_f64().unwrap() - 0.025 * calls as f64).abs() < 1e-6);
    assert!(
        report["all"]["firstReplyMillis"].as_u64().unwrap() > 0
            && report["all"]["resolutionMillis"].as_u64().unwrap() > 0
    );
    let members: Vec<_> =
        report["groups"].as_array().unwrap().iter().map(|it| json!([it["name"], it["conversations"]])).collect();
    assert_eq!(json!(members), json!([["No member", 72], [BEA, 36], [OWNER, 12]]));
    assert!(g.run(&["report", "--by", "label", "--csv"]).contains("\n'=delivery,36,"));
    let reopened = g.list(&["report", "--threads", "reopened"]);
    assert_eq!(reopened.len(), counts["reopened"]);
    assert!(g.run(&["thread", "show", reopened[0].as_str().unwrap()]).contains("broken again"));
    assert!(!g.model.requests().iter().any(|request| Model::prompt(request).contains("Did this help")));

    let gaps = g.list(&["gap", "list"]);
    assert_eq!(json!(gaps.iter().map(|gap| &gap["asked"]).collect::<Vec<_>>()), json!([8, 4]));
    let (gap, answer) = (gaps[0]["id"].to_string(), word());
    g.run(&["gap", "test", &gap, "--contains", &answer]);
    assert!(g.fail(&["test"]).contains("1 test failed"));
    let article = json!({"articles": [{"title": "Child seats", "text": answer}]}).to_string();
    g.model.script(move |request| {
        last_turn(request).contains("Team:\nYes, we do, customer@example.org.").then(|| saying(&article)).flatten()
    });
    std::fs::write(g.dir.join("article.md"), g.run(&["gap", "draft", &gap])).unwrap();
    assert!(!g.ask(&Letter::new(ANN, "Child seats?")).text().contains(&answer), "a draft is not public");
    g.run(&["gap", "close", &gap, g.dir.join("article.md").to_str().unwrap()]);
    assert!(g.run(&["test"]).contains("1 of 1 passed"));
    assert_eq!(g.list(&["gap", "list"]).len(), 1);

    assert!(g.run(&["identity", "forget", "c8@example.org", "--yes"]).contains("1 saved test"));
    assert!(g.fail(&["test"]).contains("no such tests"));
    assert_eq!(g.json(&["report"])["all"]["conversations"], CUSTOMERS);
}

#[test]
fn a_good_rating_with_a_request_is_answered_and_a_hand_off_stays_open() {
    let g = desk().start();
    let link = rating_subject(&g.ask(&Letter::new(ANN, "Hello")), 0);
    g.send(&Letter::new(ANN, "But where is the delivery? I want to speak to a human.").header("Subject", &link));
    g.settle();
    let [draft] = g.list(&["draft", "list"]).try_into().unwrap();
    g.run(&["draft", "approve", draft["id"].as_str().unwrap()]);
    g.settle();
    assert_eq!(g.json(&["report"])["all"]["ratedGood"], 0);
    g.send(&Letter::new(ANN, "").header("Subject", &link));
    g.settle();
    let report = g.json(&["report"]);
    assert_eq!(["conversations", "ratedGood", "stillOpen"].map(|figure| &report["all"][figure]), [1, 1, 1]);
}

#[test]
fn a_trusted_thread_that_turns_to_another_matter_waits_again() {
    let g = Gateway::new();
    g.set_profile("approval", json!("all"));
    let rules = "[[rule]]\nwords = 'delivery'\nlabel = 'delivery'\n[[rule]]\nhas_label = 'delivery'\napproval = false\nsample = 0";
    postal::files::write_atomic(&g.file("rules.toml"), rules.as_bytes()).unwrap();
    let g = g.start();
    let reply = g.ask(&Letter::new(ANN, "When is the delivery?"));
    let reply = g.ask(&Letter::new(ANN, "And a second delivery?").answering(&reply));
    g.send(&Letter::new(ANN, "Please close my account.").answering(&reply));
    g.settle();
    assert_eq!((g.list(&["draft", "list"]).len(), g.mailbox.to(ANN).len()), (1, 2));
}

#[test]
fn a_search_that_finds_nothing_is_a_gap() {
    let g = Gateway::new().with("memory.vectors", false).with("prompt.knowledge", 300);
    (0..5).for_each(|n| g.write_article(&format!("{n}.md"), "Saddles are made of leather. ".repeat(10)));
    let g = g.start();
    for question in ["What are the saddles made of?", "Do you sell any kayaks?"] {
        g.ask(&Letter::new(ANN, question).header("Subject", "Hi"));
    }
    let [gap] = g.list(&["gap", "list"]).try_into().unwrap();
    assert_eq!(gap["question"], "Do you sell any kayaks?");
}

#[test]
fn the_admins_get_last_week_s_report_once() {
    let g = desk().start();
    g.ask(&Letter::new(ANN, "Hello"));
    let mut g = g.kill();
    let hub = rusqlite::Connection::open(g.dir.join("memory/hub.db")).unwrap();
    hub.execute("UPDATE outcomes SET started_at = started_at - 7 * 86400000", []).unwrap();
    for _ in 0..2 {
        g = g.start();
        assert!(g.mail_about(OWNER, "The week from").text().contains("| Conversations | 1 |"));
        g.ask(&Letter::new(ANN, "Hello"));
        g.settle();
        g = g.kill();
    }
    assert_eq!((g.notices("The week from").len(), g.mailbox.to(BEA).len()), (1, 0));
}
