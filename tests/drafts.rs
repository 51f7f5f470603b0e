//! Replies that wait for the owner.

use serde_json::{Value, json};
use testkit::Delivery;

use crate::support::*;

fn holding(whom: &str) -> Gateway {
    let gateway = Gateway::new();
    gateway.set_profile("approval", json!(whom));
    gateway.start()
}

/// Sends a letter whose reply is held, and returns the mail that asks the owner.
fn drafted(gateway: &Gateway, letter: &Letter) -> Delivery {
    let earlier = gateway.notices("Draft to approve").len();
    assert_eq!(gateway.send(letter), 250);
    until("the request", || gateway.notices("Draft to approve").into_iter().nth(earlier))
}

fn drafts(gateway: &Gateway) -> Vec<Value> {
    gateway.list(&["draft", "list", "--all"])
}

fn id(draft: &Value) -> &str {
    draft["id"].as_str().unwrap()
}

#[test]
fn a_strangers_reply_waits_and_is_sent_once_when_the_owner_approves() {
    let (gateway, word) = (holding("strangers"), word());
    let letter = Letter::new(ANN, &word).header("Message-ID", "<question@example.org>");
    let request = drafted(&gateway, &letter);
    assert!(request.text().contains(&word) && request.text().contains(ANN));
    assert!(gateway.mailbox.to(ANN).is_empty());

    let reply = gateway.ask_for(ANN, &Letter::new(OWNER, "Approve.\r\n\r\nSent from my phone").answering(&request));
    assert!(reply.text().contains(&word));
    assert_eq!(reply.header("In-Reply-To").unwrap(), "<question@example.org>");

    gateway.send(&Letter::new(OWNER, "approve").answering(&request));
    until("the refusal", || {
        gateway.mailbox.to(OWNER).into_iter().find(|mail| mail.text().contains("approved already"))
    });
    gateway.settle();
    assert_eq!(gateway.mailbox.to(ANN).len(), 1);
    assert!(gateway.model.requests().iter().all(|request| !Model::prompt(request).contains("my phone")));
}

#[test]
fn replies_to_the_owner_are_not_held() {
    let (gateway, word) = (holding("all"), word());
    assert!(gateway.ask(&Letter::new(OWNER, &word)).text().contains(&word));
    assert!(drafts(&gateway).is_empty());
}

#[test]
fn an_edit_is_what_the_customer_and_the_history_get() {
    let (gateway, edited) = (holding("all"), word());
    let request = drafted(&gateway, &Letter::new(ANN, word()));
    let quote: String = request.text().lines().map(|line| format!("> {line}\r\n")).collect();
    let answer = format!("edit\r\n{edited}\r\n\r\nOn Monday, Support <{SUPPORT}> wrote:\r\n{quote}");
    let reply = gateway.ask_for(ANN, &Letter::new(OWNER, answer).answering(&request));
    assert_eq!(reply.text().trim(), edited);
    assert!(drafted(&gateway, &Letter::new(ANN, "And?").answering(&reply)).text().contains(&edited));
}

#[test]
fn an_unclear_answer_sends_nothing_and_says_why() {
    let gateway = holding("all");
    let request = drafted(&gateway, &Letter::new(ANN, word()));
    for (answer, why) in [
        ("approve, but drop the last line".to_owned(), "first line"),
        (format!("edit\r\nThanks\r\n{}\r\nBye", request.text()), "without the quote"),
    ] {
        gateway.send(&Letter::new(OWNER, answer).answering(&request));
        until("the refusal", || gateway.mailbox.to(OWNER).into_iter().find(|mail| mail.text().contains(why)));
    }
    gateway.settle();
    assert!(gateway.mailbox.to(ANN).is_empty());
}

#[test]
fn only_the_proven_owner_with_the_ticket_approves() {
    let gateway = holding("strangers");
    let request = drafted(&gateway, &Letter::new(ANN, word()));
    gateway.send(&Letter::new(OWNER, "approve").answering(&request).forged());
    gateway.send(&Letter::new(EVE, "approve").answering(&request));
    gateway.send(&Letter::new(OWNER, "approve").header("Subject", "Re: Draft [ticket-00000000000000000000]"));
    gateway.settle();
    assert_eq!(drafts(&gateway)[0]["state"], "pending");
    assert_eq!(gateway.notices("not acted on").len(), 1);
    assert!(gateway.mailbox.to(ANN).is_empty() && gateway.mailbox.to(EVE).is_empty());

    // As after a smarthost has replaced the Message-ID.
    gateway
        .send(&Letter::new(OWNER, "REJECT").header("Subject", &format!("Re: {}", request.header("Subject").unwrap())));
    gateway.settle();
    assert_eq!(drafts(&gateway)[0]["state"], "rejected");
    assert!(gateway.fail(&["draft", "approve", id(&drafts(&gateway)[0])]).contains("rejected already"));
}

#[test]
fn only_a_partys_newer_mail_makes_a_draft_stale() {
    let gateway = holding("all");
    drafted(&gateway, &Letter::new(ANN, word()).header("Message-ID", "<first@example.org>"));
    drafted(&gateway, &Letter::new(EVE, word()).header("In-Reply-To", "<first@example.org>"));
    assert_eq!(drafts(&gateway)[0]["state"], "pending");
    drafted(&gateway, &Letter::new(ANN, word()).header("In-Reply-To", "<first@example.org>"));
    let all = drafts(&gateway);
    assert_eq!(all.iter().map(|draft| &draft["state"]).collect::<Vec<_>>(), ["stale", "pending", "pending"]);
    assert!(gateway.fail(&["draft", "approve", id(&all[0])]).contains("stale"));
    gateway.run(&["draft", "approve", id(&all[0]), "--stale", "--text", "One moment."]);
    assert!(gateway.mailbox.wait_for(ANN, 1).text().contains("One moment."));
}

#[test]
fn a_kill_between_approval_and_delivery_ends_in_one_mail() {
    let gateway = holding("all");
    drafted(&gateway, &Letter::new(ANN, word()));
    gateway.settle();
    let gateway = gateway.kill();
    let draft = drafts(&gateway).remove(0);
    gateway.run(&["draft", "approve", id(&draft)]);
    // Retrying must not turn the approved text back into a run.
    gateway.run(&["queue", "retry", id(&gateway.list(&["queue", "list"])[0])]);
    let gateway = gateway.with("outbound.smtp", format!("smtp://127.0.0.1:{}", testkit::free_port())).start();
    gateway.await_failed_attempt();

    let smarthost = gateway.mailbox.url();
    let gateway = gateway.kill().with("outbound.smtp", smarthost).start();
    gateway.settle();
    assert_eq!(gateway.mailbox.to(ANN).len(), 1);
    assert_eq!(drafts(&gateway).len(), 1);
    assert!(gateway.fail(&["draft", "approve", id(&draft)]).contains("approved already"));
}

#[test]
fn past_a_strangers_token_budget_mail_waits_and_the_owner_hears_once() {
    let gateway = Gateway::new().with("limits.stranger_tokens_per_day", 1).start();
    gateway.ask(&Letter::new(ANN, word()));
    gateway.send(&Letter::new(ANN, word()));
    gateway.send(&Letter::new(ANN, word()));
    let waits = |entry: &&Value| entry["direction"] == "inbound" && entry["state"] == "waiting";
    until("both to wait", || holds(gateway.list(&["queue", "list"]).iter().filter(waits).count() == 2));
    gateway.ask(&Letter::new(BOB, word()));
    assert_eq!(until("the notice", || Some(gateway.notices("token budget").len()).filter(|count| *count > 0)), 1);
    assert_eq!(gateway.mailbox.to(ANN).len(), 1);

    let gateway = gateway.kill().with("limits.stranger_tokens_per_day", 1_000_000).start();
    gateway.run(&["queue", "retry", "--all"]);
    gateway.mailbox.wait_for(ANN, 3);
}

#[test]
fn a_personas_token_budget_covers_all_its_senders() {
    let gateway = Gateway::new();
    gateway.set_profile("tokensPerDay", json!(1));
    let gateway = gateway.start();
    gateway.ask(&Letter::new(ANN, word()));
    gateway.send(&Letter::new(BOB, word()));
    assert!(until("the notice", || gateway.notices("token budget").pop()).text().contains(&gateway.persona));
    assert!(gateway.mailbox.to(BOB).is_empty());
}

#[test]
fn what_the_demo_model_writes_for_the_outside_is_held() {
    let gateway = Gateway::new();
    gateway.set_profile("model", json!({"provider": "embedded", "name": "HuggingFaceTB/SmolLM2-135M-Instruct"}));
    let gateway = gateway.start();
    gateway.ask_for(OWNER, &Letter::new(ANN, "Hello"));
    assert_eq!((gateway.list(&["draft", "list"]).len(), gateway.mailbox.to(ANN).len()), (1, 0));
}
