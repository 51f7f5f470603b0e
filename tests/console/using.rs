//! A day at the console.

use serde_json::json;

use super::browser::{Browser, Key};
use super::html_with_file;
use crate::support::*;

#[test]
fn a_thread_appears_is_read_taken_over_answered_and_resumed() {
    let (g, asked, answer) = (Gateway::started(), word(), word());
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.sees("No conversations yet");
    assert_eq!(browser.evaluate("document.cookie + location.search"), "");

    let reply = g.ask(&Letter::new("Ann Archer <ann@example.org>", &asked).header("Subject", "A late parcel"));
    browser.sees("A late parcel");
    browser.press("body", "/");
    assert_eq!(browser.evaluate("document.activeElement.name"), "q");
    browser.press("[name=q]", &format!("nothing{}", Key::Enter));
    browser.sees("Nothing matches");
    browser.replace("[name=q]", &format!("parcel{}", Key::Enter));
    browser.click("Ann Archer");
    for shown in ["Proven", "spf=pass", &format!("Seen: {asked}"), "Sent to ann@example.org"] {
        browser.sees(shown);
    }

    browser.click("Take over");
    browser.sees("You have taken over");
    browser.press("#reply", &answer);
    assert_eq!(g.send(&Letter::new(ANN, "Are you still there?").header("Cc", EVE).answering(&reply)), 250);
    browser.sees("Are you still there?");
    browser.click("Send");
    assert_eq!(g.mailbox.wait_for(ANN, 2).text().trim(), answer);
    assert!(g.mailbox.to(EVE).is_empty(), "the reply went to someone whom the composer had not shown");
    browser.click("Resume");
    browser.sees("Take over");
    assert!(g.ask(&Letter::new(ANN, "Thanks").answering(&reply)).text().contains("Seen:"));
}

#[test]
fn a_form_is_pointed_out_and_mail_that_was_set_aside_is_answered_anyway() {
    let g = Gateway::started();
    let Some(browser) = Browser::logged_in(&g) else { return };
    for visitor in [ANN, BOB] {
        g.ask_for(visitor, &Letter::new("forms@shop.example.net", "Hello").header("Reply-To", visitor));
    }
    g.send(&Letter::new(&format!("Eve Evans <{EVE}>"), "A real question").header("Precedence", "bulk"));
    browser.go("/");
    browser.sees("forms@shop.example.net looks like a form");
    assert!(!browser.text().contains("Eve Evans"));
    browser.go("/?state=machines");
    browser.click("Eve Evans");
    browser.sees("Not answered: bulk");
    browser.click("Answer anyway");
    browser.sees(&format!("Sent to {EVE}"));
    assert!(!browser.text().contains("Not answered"));
}

#[test]
fn a_draft_is_edited_and_approved_and_another_rejected() {
    let (g, edited) = (Gateway::new(), word());
    g.set_profile("approval", json!("all"));
    let g = g.start();
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go("/drafts");
    browser.sees("No drafts wait");
    g.send(&Letter::new(ANN, "May I have a refund?"));
    browser.replace("textarea", &edited);
    g.send(&Letter::new(BOB, "And may I?"));
    browser.sees("And may I?");

    browser.click("Approve and send");
    assert_eq!(g.mailbox.wait_for(ANN, 1).text().trim(), edited);
    browser.sees("Settled.");
    browser.click("Reject");
    browser.sees("No drafts wait");
    g.settle();
    assert!(g.mailbox.to(BOB).is_empty() && g.mailbox.to(ANN).len() == 1);
}

#[test]
fn a_wrong_memory_is_found_from_the_reply_and_corrected_there() {
    let (g, wrong, right) = (Gateway::started(), word(), word());
    g.run(&["identity", "add", "Ann Archer", "--role", "customer", "--channel", ANN]);
    g.run(&["memory", "add", &format!("Her locker is {wrong}"), "--identity", ANN]);
    g.ask(&Letter::new(ANN, "CALL search_email {\"query\": \"locker\"}"));
    g.settle();
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go(&g.thread_path());
    browser.click("Why this reply");
    for shown in ["openai mock", "search_email", "Entered by you", "Directives", "Situation"] {
        browser.sees(shown);
    }
    browser.click("Speaker");
    browser.sees("You know the sender as \"Ann Archer\"");

    browser.click("Correct");
    browser.replace("details[open] textarea", &format!("Her locker is {right}"));
    browser.click("Save");
    browser.sees("1 memory has been corrected or forgotten since");
    let known = g.run(&["memory", "list", "--identity", ANN]);
    assert!(known.contains(&right) && !known.contains(&format!("is {wrong}")), "{known}");
}

#[test]
fn two_people_are_merged_after_a_preview_and_then_forgotten() {
    let (g, secret) = (Gateway::started(), word());
    g.run(&["identity", "add", "Ann Archer", "--role", "customer", "--channel", ANN]);
    g.run(&["identity", "add", "Archer, Ann", "--channel", "telegram:4242"]);
    g.run(&["memory", "add", &secret, "--identity", "telegram:4242", "--predicate", "lives_in", "--object", "Leeds"]);
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go("/people");
    browser.click("Conflicts");
    browser.click("Look again");
    browser.click("Preview the merge");
    browser.sees("1 memory moves over");
    assert!(!g.run(&["memory", "list", "--identity", ANN]).contains(&secret));

    browser.click("Merge");
    browser.sees(&secret);
    browser.sees("4242");
    assert!(g.run(&["memory", "list", "--identity", ANN]).contains(&secret));
    let drawn = browser.evaluate("document.querySelector('.graph').textContent");
    assert!(drawn.as_str().unwrap().contains("Ann Archer lives in Leeds"), "{drawn}");

    browser.click("Forget");
    browser.sees("1 memory of theirs");
    browser.click("Erase for good");
    browser.sees("Erased Ann Archer");
    assert_eq!(g.files_holding(&secret), [""; 0]);
}

#[test]
fn a_failed_run_shows_in_the_queue_and_the_overview_and_is_retried() {
    let g = Gateway::new().with("retry.first_delay", "1h").start();
    g.model.fail_with(&[500]);
    g.send(&Letter::new(ANN, "Hello"));
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go("/overview");
    browser.sees("out of credit");
    browser.go("/queue");
    browser.sees("From ann@example.org");
    browser.click("Retry");
    g.mailbox.wait_for(ANN, 1);
    browser.sees("All caught up");
    browser.go("/overview");
    assert_eq!(browser.evaluate("document.querySelectorAll('.plot rect').length"), 3);
    assert!(!browser.text().contains("Trouble"));
}

#[test]
fn markup_from_senders_and_models_stays_text_on_every_page() {
    let markup = |name: &str| format!("<u class={name}><img src=x onerror=document.title=1>");
    let g = Gateway::started();
    let answer = format!("{} [link](javascript:alert(1)) ![pixel](http://127.0.0.1:9/x.png)", markup("answer"));
    g.model.script(move |_| Some(json!({"role": "assistant", "content": answer})));
    let html = "<h2 class=sender id=toast style=color:red onclick=alert(1)>Laid out</h2>\
                <img src=http://127.0.0.1:9/p.gif>\
                <script>document.title=1</script><form action=/logout><button>Go</button></form>\
                <a href=javascript:alert(1)>one</a><a href=/logout>two</a><link rel=stylesheet href=/x>";
    let letter = html_with_file(ANN, html, &markup("file")).header("Subject", &markup("subject"));
    let letter = letter.header("From", &format!("\"{}\" <{ANN}>", markup("name")));
    g.ask(&letter);
    g.set_profile("approval", json!("all"));
    g.run(&["memory", "add", &markup("fact"), "--identity", ANN, "--predicate", "likes", "--object", &markup("node")]);
    let thread = g.thread_path();
    g.send(&letter.header("Message-ID", "<second@example.org>"));
    until("the draft", || g.list(&["draft", "list"]).pop());
    let Some(browser) = Browser::logged_in(&g) else { return };
    let is_text = |names: &[&str]| {
        names.iter().for_each(|name| browser.sees(&markup(name)));
        let planted = "main :is(u, img, script, link, [style], [onclick], .sender, #toast, [href^=javascript], \
                       [href='/logout'], [action='/logout'])";
        assert_eq!(browser.evaluate(&format!("document.querySelector({planted:?})?.outerHTML ?? 'none'")), "none");
        assert_ne!(browser.evaluate("document.title"), "1");
    };

    is_text(&["subject", "name", "answer"]);
    browser.go("/drafts");
    is_text(&["subject"]);
    assert!(browser.value("textarea").contains(&markup("answer")));
    browser.go(&thread);
    is_text(&["subject", "name", "file", "answer"]);
    browser.click("Original");
    is_text(&["subject"]);
    assert_eq!(browser.evaluate("document.querySelector('.foreign h2').textContent"), "Laid out");
    browser.go(&thread);
    browser.click("Why this reply");
    browser.sees("The prompt, by layer");
    is_text(&["subject", "answer"]);
    browser.go(&format!("/person?at=email:{ANN}"));
    is_text(&["fact", "subject"]);
    browser.go(&format!("/personas/{}", g.persona));
    browser.press("#trial-text", &markup("asked"));
    browser.click("Ask");
    is_text(&["asked", "answer"]);
}

#[test]
fn mail_that_was_taken_for_spam_is_cleared_and_answered() {
    let g = Gateway::started();
    let Some(browser) = Browser::logged_in(&g) else { return };
    g.send(&Letter::new(&format!("Eve Evans <{EVE}>"), "A real question").header("X-Spam-Flag", "YES"));
    browser.go("/?state=spam");
    browser.click("Eve Evans");
    browser.click("Not spam");
    browser.sees(&format!("Sent to {EVE}"));
}
