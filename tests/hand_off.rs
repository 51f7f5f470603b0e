//! Threads that a colleague takes over.

use serde_json::json;
use testkit::Delivery;

use crate::support::*;

const COLLEAGUE: &str = "bill@example.org";

fn with_colleague() -> Gateway {
    let gateway = Gateway::new();
    gateway.set_profile("handOff", json!({"Billing": COLLEAGUE}));
    gateway.start()
}

/// Ann's thread is handed off. Returns the persona's last reply to her, and the colleague's mail.
fn handed_off(gateway: &Gateway, earlier: &str) -> (Delivery, Delivery) {
    let first = gateway.ask(&Letter::new(ANN, earlier));
    let call = r#"CALL hand_off {"to": "billing", "note": "She wants a refund."}"#;
    let reply = gateway.ask(&Letter::new(ANN, call).answering(&first));
    (reply, gateway.mailbox.wait_for(COLLEAGUE, 1))
}

#[test]
fn the_colleague_gets_the_thread_and_answers_from_the_alias() {
    let (gateway, earlier, answer) = (with_colleague(), word(), word());
    let (_, handed) = handed_off(&gateway, &earlier);
    assert!(handed.text().contains(&earlier) && handed.text().contains("She wants a refund."));

    let quote: String = handed.text().lines().map(|line| format!("> {line}\r\n")).collect();
    let letter = Letter::new(COLLEAGUE, format!("{answer}\r\n\r\nOn Monday, Support <{SUPPORT}> wrote:\r\n{quote}"));
    let passed = gateway.ask_for(ANN, &letter.answering(&handed));
    assert_eq!((passed.sender.as_str(), passed.text().trim()), (SUPPORT, answer.as_str()));
    assert_eq!(passed.header("Auto-Submitted"), None);
    assert!(!String::from_utf8_lossy(&passed.raw).contains(COLLEAGUE));
}

#[test]
fn the_persona_is_silent_until_resumed_and_then_knows_what_was_said() {
    let (gateway, meanwhile, answer) = (with_colleague(), word(), word());
    let (reply, _) = handed_off(&gateway, &word());
    gateway.settle();
    let gateway = gateway.kill().start();
    let handed = gateway.ask_for(COLLEAGUE, &Letter::new(ANN, &meanwhile).answering(&reply));
    assert!(handed.text().contains(&meanwhile));
    assert_eq!(gateway.model.prompt_with(&meanwhile), None);
    let passed = gateway.ask_for(ANN, &Letter::new(COLLEAGUE, &answer).answering(&handed));

    gateway.send(&Letter::new(COLLEAGUE, "Resume").answering(&handed));
    gateway.settle();
    let text = gateway.ask(&Letter::new(ANN, "Thanks").answering(&passed)).text();
    assert!(text.contains(&meanwhile) && text.contains(&answer));
    assert_eq!(gateway.mailbox.to(ANN).len(), 4);
}

#[test]
fn the_operator_can_resume_a_thread() {
    let gateway = with_colleague();
    let (reply, _) = handed_off(&gateway, &word());
    gateway.settle();
    let thread = gateway.list(&["thread", "list"])[0]["id"].as_str().unwrap().to_owned();
    assert!(gateway.run(&["thread", "show", &thread]).contains("Handed off to bill@example.org"));
    gateway.run(&["thread", "resume", &thread]);
    gateway.ask(&Letter::new(ANN, "Hello again").answering(&reply));
    assert!(gateway.fail(&["thread", "resume", &thread]).contains("not been handed off"));
}

#[test]
fn nobody_else_speaks_for_the_colleague_or_diverts_their_answer() {
    let (gateway, forged, answer) = (with_colleague(), word(), word());
    let (reply, handed) = handed_off(&gateway, &word());
    gateway.send(&Letter::new(COLLEAGUE, &forged).answering(&handed).forged());
    gateway.send(&Letter::new(EVE, &forged).answering(&handed));
    let to_eve = gateway.ask(&Letter::new(EVE, "Me too").answering(&reply));
    gateway.send(&Letter::new(COLLEAGUE, &answer).answering(&handed));
    gateway.settle();
    assert_eq!(gateway.mailbox.to(ANN).pop().unwrap().text().trim(), answer);
    assert_eq!((gateway.mailbox.to(ANN).len(), gateway.mailbox.to(EVE).len()), (3, 1));
    assert!(!to_eve.text().contains(&answer));
}

#[test]
fn a_thread_goes_only_to_a_name_that_the_persona_lists() {
    let gateway = with_colleague();
    let reply = gateway.ask(&Letter::new(ANN, format!(r#"CALL hand_off {{"to": "{EVE}", "note": "x"}}"#)));
    gateway.ask(&Letter::new(ANN, "Still there?").answering(&reply));
    assert!(gateway.mailbox.to(EVE).is_empty());
}
