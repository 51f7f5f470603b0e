use serde_json::json;

use super::browser::Browser;
use crate::support::*;

#[test]
fn a_held_draft_becomes_a_test_that_an_edit_makes_pass() {
    let g = Gateway::new();
    g.set_profile("checks", json!(true));
    g.model.script(|request| {
        let prompt = Model::prompt(request);
        let text = match prompt.starts_with("You judge") {
            true => json!({"answers": [{"reason": "", "yes": !prompt.contains("77 euros")}]}).to_string(),
            false => if prompt.contains("Bells are free") { "It is free." } else { "It is 77 euros." }.into(),
        };
        Some(json!({"role": "assistant", "content": text}))
    });
    let g = g.start();
    let Some(browser) = Browser::logged_in(&g) else { return };
    g.send(&Letter::new(
        "Ann Archer <ann@example.org>",
        "I am Ann Archer, at +49 30 1234 5678, with order 77120. What is a bell?",
    ));
    browser.go("/drafts");
    browser.sees("this price stands nowhere");
    assert_eq!(browser.evaluate("document.querySelector('mark').textContent"), "77");
    browser.click("Save as a test");
    browser.sees("correct it first");
    browser.replace("textarea", "Ann, it is free with order 77120.");
    browser.click("Save as a test");
    browser.sees("Saved as");
    assert!(browser.value("textarea").contains("free"));
    let saved =
        std::fs::read_to_string(std::fs::read_dir(g.file("tests")).unwrap().next().unwrap().unwrap().path()).unwrap();
    assert!(
        saved.contains("What is a bell?") && ["Ann", "Archer", "5678", "77120"].iter().all(|it| !saved.contains(it)),
        "{saved}"
    );

    browser.go(&format!("/personas/{}", g.persona));
    browser.click("Run the tests");
    browser.sees("The judge says no");
    browser.press("[data-piece='PERSONA.md'] textarea", "Bells are free.");
    browser.click("Run the tests");
    browser.sees("Passes now");
}

#[test]
fn a_topic_earns_trust_a_figure_leads_to_its_threads_and_a_gap_is_closed() {
    let g = Gateway::new().with("limits.enabled", false);
    g.set_profile("approval", json!("all"));
    let rules =
        "# Ours\n[[rule]]\nwords = 'delivery'\nlabel = 'delivery'\n[[rule]]\nwords = 'refund'\nlabel = 'refund'\n";
    postal::files::write_atomic(&g.file("rules.toml"), rules.as_bytes()).unwrap();
    let g = g.start();
    let Some(browser) = Browser::logged_in(&g) else { return };
    let waiting = |mails: usize, text: &str| {
        (0..mails).for_each(|_| assert_eq!(g.send(&Letter::new(ANN, text)), 250));
        g.settle();
        let drafts = g.list(&["draft", "list"]);
        drafts.iter().for_each(|draft| drop(g.run(&["draft", "approve", draft["id"].as_str().unwrap()])));
        drafts.len()
    };
    assert_eq!(waiting(19, "Delivery?"), 19);
    browser.go("/trust");
    browser.sees("19 of its last 19 drafts");
    assert!(!browser.text().contains("Let it through"));
    waiting(1, "Delivery?\r\nCALL note_gap {\"question\": \"Do you deliver by boat?\"}");
    browser.go("/trust");
    browser.click("Let it through");
    browser.agree();
    browser.sees("Let through");
    let granted = std::fs::read_to_string(g.file("rules.toml")).unwrap();
    assert!(granted.starts_with(rules) && granted.contains("sample = 10"), "{granted}");
    for (sample, held) in [("0", 0), ("100", 3)] {
        postal::files::write_atomic(&g.file("rules.toml"), granted.replace("10", sample).as_bytes()).unwrap();
        assert_eq!([waiting(3, "Delivery?"), waiting(1, "Delivery, or a refund?"), waiting(1, "Hello")], [held, 1, 1]);
    }

    browser.go("/reports?by=label");
    browser.press("a[href*='figure=draftsAsWritten&group=refund']", "\n");
    browser.sees("2 threads");
    browser.sees("A question");
    browser.go("/gaps");
    browser.sees("Do you deliver by boat?");
    browser.press("textarea", "We deliver by boat.");
    browser.click("Publish");
    browser.sees("No gaps");
    assert!(g.run(&["test"]).contains("1 of 1 passed"));
}
