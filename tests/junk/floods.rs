//! Lanes, backscatter, bursts and what a run costs.

use super::*;

fn forgery(nth: usize) -> Letter {
    Letter::new(&format!("victim{nth}@example.org"), "Buy").forged()
}

fn replies_to_victims(g: &Gateway) -> usize {
    (0..20).map(|nth| g.mailbox.to(&forgery(nth).mail_from).len()).sum()
}

fn in_state(g: &Gateway, state: &str) -> usize {
    g.list(&["queue", "list"]).iter().filter(|it| it["direction"] == "inbound" && it["state"] == state).count()
}

#[test]
fn one_network_causes_few_replies_and_the_rest_is_released_or_dropped_in_bulk() {
    let g = Gateway::new().with("limits.unproven_replies_per_hour", 2).start();
    (0..6).for_each(|nth| assert_eq!(g.send(&forgery(nth)), 250));
    until("the rest to be held", || holds(in_state(&g, "held") == 4 && replies_to_victims(&g) == 2));
    g.ask(&Letter::new(ANN, "Hello"));
    until("the notice", || g.notices("unproven mail").pop());

    g.run(&["queue", "retry", "--held", "victim5@"]);
    g.mailbox.wait_for("victim5@example.org", 1);
    g.run(&["queue", "drop", "--held"]);
    g.settle();
    assert_eq!((in_state(&g, "held"), replies_to_victims(&g)), (0, 3));
}

#[test]
fn concurrent_runs_for_unproven_mail_spend_only_their_share() {
    // A run costs 18, and one network may have three quarters of a tenth: 45.
    let g = Gateway::new().with("limits.persona_tokens_per_day", 600).start();
    (0..8).for_each(|nth| assert_eq!(g.send(&forgery(nth)), 250));
    let is_spent = |it: &&Value| it["detail"].as_str().is_some_and(|why| why.contains("is spent"));
    until("the rest to wait", || holds(g.list(&["queue", "list"]).iter().filter(is_spent).count() == 5));
    assert_eq!(g.model.requests().len(), 3);
    g.ask(&Letter::new(ANN, "Hello"));
}

#[test]
fn the_owner_and_proven_senders_go_before_unproven_mail() {
    let (g, words) = (Gateway::new().with("limits.concurrent_runs", 1).start(), [word(), word()]);
    g.model.stall(true);
    g.ask_stalled(&forgery(0));
    (1..8).for_each(|nth| assert_eq!(g.send(&forgery(nth)), 250));
    assert_eq!((g.send(&Letter::new(ANN, &words[0])), g.send(&Letter::new(OWNER, &words[1]))), (250, 250));
    g.model.stall(false);
    g.settle();
    let turn = |word: &String| g.model.requests().iter().position(|it| it.to_string().contains(word)).unwrap();
    let (owner, ann) = (turn(&words[1]), turn(&words[0]));
    assert!(owner < ann && ann <= 3, "{owner}, {ann}");
    assert_eq!(replies_to_victims(&g), 8);
}

#[test]
fn mails_that_wait_together_get_one_reply_that_each_of_them_names() {
    let g = Gateway::new();
    g.set_profile("answerTogether", json!(true));
    let (g, words) = (g.start(), [word(), word(), word()]);
    g.model.stall(true);
    g.ask_stalled(&Letter::new(ANN, "Hello").header("Message-ID", "<first@a>"));
    for word in &words {
        assert_eq!(g.send(&Letter::new(ANN, word).header("In-Reply-To", "<first@a>")), 250);
    }
    g.model.stall(false);
    g.settle();
    let replies = g.mailbox.to(ANN);
    assert!(replies.len() == 2 && words.iter().all(|word| replies[1].text().contains(word)));
    let thread = g.last_thread();
    let last = &thread.iter().rfind(|it| it["direction"] == "outbound").unwrap()["id"];
    assert_eq!(thread.iter().filter(|it| it["answeredBy"] == *last).count(), 3);
}

#[test]
fn the_cheaper_model_learns_and_only_from_proven_mail() {
    let g = Gateway::new().with("memory.synthesis", true).with("memory.vectors", false).with("memory.quiet", "20ms");
    let (g, forged, proven) = (g.with("memory.model", "cheap").start(), word(), word());
    g.ask(&Letter::new(EVE, &forged).forged());
    g.ask(&Letter::new(ANN, &proven));
    let models_given = |word: &str| -> Vec<Value> {
        g.model.requests().iter().filter(|it| it.to_string().contains(word)).map(|it| it["model"].clone()).collect()
    };
    until("the learner", || holds(models_given(&proven).len() == 3));
    assert_eq!(models_given(&proven), ["mock", "cheap", "cheap"]);
    assert_eq!(models_given(&forged), ["mock"]);
}

#[test]
fn mail_that_is_larger_than_the_memory_budget_is_answered_alone() {
    let g = Gateway::new().with("limits.memory_bytes", 1_000_000).start();
    let large = |from| {
        let body = format!("R0lGODlhAQABAAAA\r\n{}", format!("{}\r\n", "QUJD".repeat(19)).repeat(10_000));
        let kind = "image/gif; name=a.gif";
        Letter::new(from, body).header("Content-Type", kind).header("Content-Transfer-Encoding", "base64")
    };
    g.model.stall(true);
    g.ask_stalled(&large(ANN));
    assert_eq!((g.send(&large(BOB)), g.send(&Letter::new(EVE, "Hello"))), (250, 250));
    until("it to wait", || holds(g.json(&["queue", "list"]).to_string().contains("limits.memory_bytes")));
    until("the small mail's run", || holds(g.model.requests().len() == 2));
    g.model.stall(false);
    [ANN, BOB, EVE].into_iter().for_each(|sender| drop(g.mailbox.wait_for(sender, 1)));
}
