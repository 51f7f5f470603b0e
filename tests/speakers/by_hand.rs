//! What a person sends, and what they see before they do.

use super::*;

const ROOT: &str = "<root@example.org>";

fn opening(text: &str) -> Letter {
    Letter::new(ANN, text).header("Message-ID", ROOT)
}

fn next(from: &str, text: &str) -> Letter {
    Letter::new(from, text).header("In-Reply-To", ROOT)
}

fn id(value: &Value) -> &str {
    value["id"].as_str().unwrap()
}

fn states(thread: &Value) -> Vec<&str> {
    thread["messages"].as_array().unwrap().iter().filter_map(|message| message["state"].as_str()).collect()
}

#[test]
fn a_reply_goes_to_the_customer_and_not_to_a_forger_or_a_blocked_sender() {
    let (g, asked) = (Gateway::new().with("senders.unproven", "hold").start(), word());
    g.ask(&opening(&asked).header("Cc", BOB));
    g.run(&["identity", "add", "Bob", "--role", "blocked", "--channel", BOB]);
    g.send(&next(ANN, "Well?").header("Reply-To", EVE).forged());
    g.send(&next(ANN, "Well?").forged());
    g.send(&next(BOB, "Let me in"));
    g.settle();
    let thread = g.thread_with(&asked);
    assert_eq!(
        thread["reply"],
        json!({"message": id(&thread), "to": [format!("email:{ANN}"), format!("email:{BOB}")]})
    );
    assert_eq!(g.run(&["thread", "reply", id(&thread), "The code is 7."]).trim(), format!("Queued for {ANN}, {BOB}."));
    assert_eq!(g.mailbox.wait_for(ANN, 2).header("In-Reply-To").unwrap(), ROOT);
    g.settle();
    assert!(g.mailbox.to(EVE).is_empty());
    assert_eq!(states(&g.json(&["thread", "show", id(&thread)])), ["answered", "held", "set_aside"]);

    let blocked = id(&thread["messages"][3]);
    assert_eq!(
        g.json(&["thread", "reply", id(&thread), "No.", "--message", blocked])["to"],
        json!([format!("email:{BOB}")])
    );
    assert_eq!(g.mailbox.wait_for(BOB, 3).recipients, [BOB]);
    assert!(
        g.fail(&["thread", "reply", id(&thread), "No.", "--message", id(&thread["messages"][1])])
            .contains("sent from here")
    );
}

#[test]
fn while_the_model_is_down_mail_is_visible_and_a_reply_leaves_and_is_the_only_one() {
    let (g, later, answer) = (Gateway::new().with("retry.first_delay", "1h").start(), word(), word());
    g.model.fail_with(&[503]);
    g.send(&opening("Three chairs, please."));
    g.queued("inbound", "waiting");
    assert_eq!(g.send(&next(ANN, &later)), 250);
    let thread = g.thread_with(&later);
    assert_eq!(states(&thread), ["waiting", "queued"]);

    g.run(&["thread", "reply", id(&thread), &answer]);
    assert_eq!(g.mailbox.wait_for(ANN, 1).text().trim(), answer);
    g.settle();
    assert_eq!((g.mailbox.to(ANN).len(), g.model.requests().len()), (1, 1));
    let text = g.ask(&next(ANN, "Thanks")).text();
    assert!(text.contains(&later) && text.contains(&answer));
}

#[test]
fn a_model_that_hangs_in_every_slot_holds_up_no_person_and_its_late_answer_is_dropped() {
    let (g, asked) = (Gateway::new().with("limits.concurrent_runs", 1), word());
    g.set_profile("approval", json!("strangers"));
    let g = g.start();
    let request = g.ask_for(OWNER, &Letter::new(BOB, "A question for the draft"));
    g.model.stall(true);
    g.ask_stalled(&opening(&asked));
    g.ask_for(BOB, &Letter::new(OWNER, "approve").answering(&request));
    g.run(&["thread", "reply", id(&g.thread_with(&asked)), "By hand."]);
    g.mailbox.wait_for(ANN, 1);
    g.model.stall(false);
    g.settle();
    assert_eq!((g.mailbox.to(ANN).len(), g.list(&["draft", "list"]).len()), (1, 0));
}

#[test]
fn taking_over_ends_the_wait_for_tokens() {
    let (g, asked) = (Gateway::new().with("limits.stranger_tokens_per_day", 1).start(), word());
    g.ask(&opening("Hello"));
    g.send(&next(ANN, &asked));
    g.queued("inbound", "waiting");
    g.run(&["thread", "take-over", id(&g.thread_with(&asked))]);
    g.settle();
    assert_eq!(states(&g.thread_with(&asked)), ["answered", "unanswered"]);
}

#[test]
fn mail_is_in_its_thread_even_if_the_gateway_dies_before_its_job_begins() {
    let (g, asked) = (Gateway::new().with("limits.concurrent_runs", 1).start(), word());
    g.model.stall(true);
    g.ask_stalled(&Letter::new(BOB, "First"));
    assert_eq!(g.send(&opening(&asked)), 250);
    let g = g.kill();
    assert_eq!(states(&g.thread_with(&asked)), ["queued"]);
    g.model.stall(false);
    let g = g.start();
    g.settle();
    assert_eq!((states(&g.thread_with(&asked)), g.mailbox.to(ANN).len()), (vec!["answered"], 1));
}

#[test]
fn a_message_that_waits_its_turn_enters_no_earlier_prompt() {
    let (g, later) = (Gateway::new().with("retry.first_delay", "1h").start(), word());
    g.model.fail_with(&[503]);
    g.send(&opening("First"));
    let waiting = g.queued("inbound", "waiting");
    g.send(&next(ANN, &later));
    g.thread_with(&later);
    g.run(&["queue", "retry", &waiting]);
    assert_eq!([1, 2].map(|nth| g.mailbox.wait_for(ANN, nth).text().contains(&later)), [false, true]);
}

#[test]
fn an_answer_by_a_person_or_a_colleague_makes_the_draft_stale() {
    let g = with_colleague();
    g.set_profile("approval", json!("all"));
    let g = g.start();
    let by_operator = |asked: &str| drop(g.run(&["thread", "reply", id(&g.thread_with(asked)), "By hand."]));
    let by_ticket =
        |_: &str| drop(g.ask_for(ANN, &Letter::new(COLLEAGUE, "Mine.").answering(&g.mailbox.wait_for(COLLEAGUE, 1))));
    let to_all = |_: &str| {
        assert_eq!(g.send(&Letter::new(COLLEAGUE, "Mine.").header("Cc", ANN).header("In-Reply-To", "<2@a>")), 250)
    };
    let ways = [("", &by_operator as &dyn Fn(&str)), (HAND_OFF, &by_ticket), ("", &to_all)];
    for (n, (order, answer)) in ways.into_iter().enumerate() {
        let asked = word();
        g.send(&Letter::new(ANN, format!("{asked}\r\n{order}")).header("Message-ID", &format!("<{n}@a>")));
        let draft =
            until("the draft", || g.list(&["draft", "list"]).into_iter().find(|it| it.to_string().contains(&asked)));
        answer(&asked);
        g.settle();
        assert!(g.fail(&["draft", "approve", id(&draft)]).contains("stale"), "way {n}");
    }
}

#[test]
fn mail_that_was_held_or_taken_for_a_machines_is_answered_anyway_once() {
    let g = Gateway::new().with("senders.unproven", "hold").start();
    g.run(&["identity", "add", "Eve", "--role", "blocked", "--channel", EVE]);
    for (n, reader) in [ANN, BOB, EVE, "carl@example.org"].into_iter().enumerate() {
        let asked = word();
        let letter = match n {
            0 => through(SUPPORT, reader, &asked),
            1 => Letter::new(reader, &asked).forged(),
            2 => Letter::new(reader, &asked),
            _ => Letter::new(reader, &asked).header("Precedence", "bulk"),
        };
        g.send(&letter);
        g.settle();
        let thread = g.thread_with(&asked);
        assert!(g.run(&["thread", "answer", id(&thread)]).contains(reader));
        assert!(g.mailbox.wait_for(reader, 1).text().contains(&asked));
        g.settle();
        assert!(g.fail(&["thread", "answer", id(&thread), "--message", id(&thread)]).contains("answered already"));
        assert_eq!((states(&g.thread_with(&asked)), g.mailbox.to(reader).len()), (vec!["answered"], 1));
    }
}

#[test]
fn a_dropped_reply_is_not_sent_and_leaves_no_copy_of_the_question() {
    let (g, asked) = (Gateway::started(), word());
    g.ask(&opening(&asked));
    g.settle();
    let g = g.kill();
    let queued = g.json(&["thread", "reply", id(&g.thread_with(&asked)), "Never mind."]);
    assert_eq!(g.list(&["queue", "list"])[0]["contact"], "local:operator");
    g.run(&["queue", "drop", queued["queued"].as_str().unwrap()]);
    let g = g.start();
    g.settle();
    assert_eq!((g.thread_with(&asked)["messageCount"].as_u64(), g.mailbox.all().len()), (Some(2), 1));
}
