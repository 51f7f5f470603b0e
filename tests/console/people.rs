//! Finding people, deciding who is who, and correcting what is remembered of them.

use serde_json::json;

use super::Session;
use super::browser::{Browser, Key};
use crate::memory::remembering;
use crate::support::*;

fn query(path: &str, key: &str, text: &str) -> String {
    format!("{path}{}", url::form_urlencoded::Serializer::new(String::new()).append_pair(key, text).finish())
}

#[test]
fn people_and_the_inbox_find_a_name_however_it_is_typed() {
    let g = Gateway::started();
    let writers = [("Émile Zola", ANN, "lamp"), ("Ольга Петрова", BOB, "chair"), ("José Ruiz", EVE, "lamp")];
    for (name, address, text) in writers {
        g.ask(&Letter::new(&format!("{name} <{address}>"), text));
    }
    let session = Session::of(&g);
    let found = |path, text: &str| {
        let page = session.get(&query(path, "q", text)).text;
        writers.map(|(name, ..)| page.contains(&format!(">{name}</b>")))
    };
    for path in ["/people?", "/?"] {
        for (text, who) in [("Émile", 0), ("zola, emile", 0), ("Ольга", 1), ("Jose", 2), ("J. R. <EVE@example.org>", 2)]
        {
            assert_eq!(found(path, text), [0, 1, 2].map(|n| n == who), "{path}{text}");
        }
        assert_eq!(found(path, "mail"), [false; 3]);
    }
    assert_eq!(found("/?", &format!("{EVE} lamp")), [false, false, true]);
    assert_eq!(found("/?", "lamp zola"), [true, false, false]);
    assert_eq!(found("/?", &format!("{EVE} chair")), [false; 3]);
}

#[test]
fn a_claim_is_shown_at_once_and_a_typo_leads_to_a_picker() {
    let g = Gateway::started();
    let ann = g.json(&["identity", "add", "Ann Archer", "--role", "customer", "--channel", ANN])["id"].clone();
    for address in [BOB, EVE] {
        g.ask(&Letter::new(&format!("Ann Archer <{address}>"), "Hello"));
    }
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go("/conflicts");
    browser.click("Reject");
    browser.sees("They stay two people");
    until("one claim to be left", || holds(!browser.text().contains(BOB)));
    assert!(g.json(&["identity", "show", BOB])["channels"][0]["claims"].is_null());
    browser.click("Confirm");
    browser.click("Merge");
    browser.sees("Merged.");
    assert_eq!(g.json(&["identity", "show", EVE])["id"], ann);

    browser.press("#absorb", &format!("bbo{}", Key::Enter));
    browser.sees("Nobody else matches");
    browser.replace("[name=absorb]", &format!("bob{}", Key::Enter));
    browser.click(BOB);
    browser.sees("Nothing has changed yet");
}

#[test]
fn a_conflict_shows_its_sources_and_ends_with_either_fact() {
    let g = remembering().start();
    let ann = g.json(&["identity", "add", "Ann", "--channel", ANN])["id"].to_string();
    let file = g.scratch.path().join("facts.jsonl");
    let fact = |town| json!({"text": format!("In {town}"), "predicate": "lives_in", "object": town, "confidence": 0.3});
    std::fs::write(&file, format!("{}\n{}", fact("Oslo"), fact("Rome"))).unwrap();
    g.run(&["memory", "import", file.to_str().unwrap(), "--identity", &ann]);
    g.run(&["identity", "conflicts"]);
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go("/conflicts");
    browser.sees("Stored by import");
    browser.click("Correct");
    browser.click("Forget it");
    browser.sees("Nothing has changed yet");
    browser.click("Forget it");
    browser.sees("No conflicts");
    assert_eq!(g.list(&["memory", "list"])[0]["text"], "In Rome");
}

#[test]
fn a_summary_is_edited_in_its_thread_and_a_personas_own_fact_reaches_anyone() {
    let (g, own, public) = (remembering().start(), word(), word());
    g.ask(&Letter::new(ANN, "Hello"));
    g.synthesised();
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go(&g.thread_path());
    browser.click("Edit");
    browser.replace("details[open] textarea", &own);
    browser.press("details[open] button.primary", &Key::Enter);
    browser.sees("edited by you");
    browser.go(&format!("/people/{}", g.json(&["identity", "show", "support"])["id"]));
    browser.press("#public [name=text]", &format!("Opening hours {public}{}", Key::Enter));
    browser.sees("Anyone who writes");
    let reply = g.ask(&Letter::new(ANN, "Opening hours?")).text();
    assert!(reply.contains(&own) && reply.contains(&public), "{reply}");
}

#[test]
fn a_list_that_is_cut_says_so() {
    let g = Gateway::started();
    for n in 0..12 {
        g.ask(&Letter::new(ANN, "Hello"));
        g.run(&[
            "memory",
            "add",
            &format!("Likes {n}"),
            "--identity",
            ANN,
            "--predicate",
            "likes",
            "--object",
            &n.to_string(),
        ]);
    }
    let page = Session::of(&g).get(&format!("/people/{}", g.json(&["identity", "show", ANN])["id"])).text;
    assert!(page.contains("There are more than these 10") && page.contains("All threads with"), "{page}");
}
