use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use parking_lot::Mutex;

use super::*;
use crate::support::http::Served;

/// Keeps the events that it has answered with 204.
struct Receiver {
    served: Served,
    is_down: Arc<AtomicBool>,
    events: Arc<Mutex<Vec<Value>>>,
}

impl Receiver {
    fn start() -> Self {
        let (is_down, events) = (Arc::<AtomicBool>::default(), Arc::<Mutex<Vec<Value>>>::default());
        let (refuses, taken) = (is_down.clone(), events.clone());
        let served = Served::start(axum::Router::new().fallback(async move |axum::Json(event)| {
            if refuses.load(Ordering::SeqCst) {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            taken.lock().push(event);
            StatusCode::NO_CONTENT
        }));
        Self { served, is_down, events }
    }

    fn webhook(&self, types: &[&str]) -> Value {
        json!({"url": self.served.url(), "event_types": types})
    }

    fn of_type(&self, name: &str) -> Vec<Value> {
        self.events.lock().iter().filter(|event| event["event_type"] == name).cloned().collect()
    }
}

#[test]
fn kills_lose_no_event_and_double_no_send() {
    const ROUNDS: usize = 6;
    let ((mut g, key), receiver) = (shop(Gateway::empty()), Receiver::start());
    key.post(&g, "/webhooks", receiver.webhook(&["message.received", "message.sent"]));
    receiver.is_down.store(true, Ordering::SeqCst);
    g.mailbox.set_down(true);
    let send = |g: &Gateway, round: usize| {
        let (url, name) = (g.url(&format!("/v0{}", of_shop("/messages/send"))), round.to_string());
        accepted(key.request("POST", &url, &[("Idempotency-Key", &name)], &json!({"to": BOB, "text": name})))
    };
    for round in 0..ROUNDS {
        let first = send(&g, round);
        assert_eq!(g.send(&to_shop("Hello")), 250);
        g = g.kill().start();
        assert_eq!(send(&g, round), first);
    }
    receiver.is_down.store(false, Ordering::SeqCst);
    g.mailbox.set_down(false);
    for (name, part) in [("message.received", "message"), ("message.sent", "send")] {
        let distinct = |id: &dyn Fn(&Value) -> String| BTreeSet::from_iter(receiver.of_type(name).iter().map(id)).len();
        until(name, || holds(distinct(&|event| text(&event[part]["message_id"])) == ROUNDS));
        assert_eq!(distinct(&|event| text(&event["event_id"])), ROUNDS);
    }
    g.settle();
    assert_eq!(g.mailbox.to(BOB).len(), ROUNDS);
}

#[test]
fn a_bounce_is_an_event_and_its_address_is_skipped_from_then_on() {
    let ((g, key), receiver) = (shop(Gateway::empty()), Receiver::start());
    key.post(&g, "/webhooks", receiver.webhook(&["message.bounced"]));
    g.mailbox.refuse(BOB, 550);
    let sent = accepted(key.send(&g, json!({"to": BOB, "text": "Hello"})));
    let bounce = until("the bounce", || receiver.of_type("message.bounced").pop())["bounce"].take();
    assert_eq!((&bounce["message_id"], &bounce["recipients"][0]["address"]), (&sent["message_id"], &json!(BOB)));
    assert_eq!(key.send(&g, json!({"to": BOB, "text": "Again"})).json()["name"], "MessageRejectedError");
    assert_eq!(accepted(key.send(&g, json!({"to": [ANN, BOB], "text": "Again"})))["skipped"], json!([BOB]));
}

#[test]
fn a_limited_keys_webhook_hears_only_its_inbox_and_reaches_only_what_the_operator_allows() {
    let (allowed, other) = (Receiver::start(), Receiver::start());
    let (g, all) = shop(Gateway::empty().with("inboxes.allow_private", json!([allowed.served.url()])));
    let key = all.for_shop(&g);
    all.post(&g, "/inboxes", json!({"username": "other"}));
    assert_eq!(key.call(&g, "POST", "/webhooks", other.webhook(&["message.received"])).status, 403);
    key.post(&g, "/webhooks", allowed.webhook(&["message.received"]));
    g.send(&Letter::new(ANN, "Not for the shop").to(&[&address("other")]));
    g.send(&to_shop("For the shop"));
    let first = until("the event", || allowed.of_type("message.received").into_iter().next());
    assert_eq!(first["message"]["text"], "For the shop");

    let id = text(&key.get(&g, "/auth/me")["api_key_id"]);
    g.run(&["token", "revoke", &id]);
    assert_eq!(all.get(&g, "/webhooks")["count"], 0);
}

#[test]
fn a_long_poll_waits_for_the_mail_that_matches_and_says_how_its_sender_was_proven() {
    let (g, key) = shop(Gateway::empty());
    assert_eq!(key.get(&g, &of_shop("/messages?wait=1"))["count"], 0);
    let page = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| key.get(&g, &of_shop("/messages?wait=80&text=code&proven_from=Example.org")));
        g.dns.set_txt("notexample.org", &["v=spf1 +all"]);
        let similar = Letter::new("\"example.org\" <ann@notexample.org>", "Your code is 1").to(&[&address("shop")]);
        for letter in
            [to_shop("An advert"), similar, to_shop("Your code is 666").forged(), to_shop("Your code is 4711")]
        {
            assert_eq!(g.send(&letter), 250);
        }
        waiting.join().unwrap()
    });
    assert_eq!((&page["count"], &page["messages"][0]["preview"]), (&json!(1), &json!("Your code is 4711")));
    assert_eq!(page["messages"][0]["proof"]["trust"], "proven");
    assert_eq!(key.get(&g, &of_shop("/messages?text=666"))["messages"][0]["proof"]["trust"], "unproven");
}

#[test]
fn unproven_mail_that_is_held_is_listed_only_by_its_label() {
    let (g, key) = shop(Gateway::empty().with("senders.unproven", "hold"));
    assert_eq!(g.send(&to_shop("Hello").forged()), 250);
    assert_eq!(
        ["", "?labels=unauthenticated"].map(|it| key.get(&g, &of_shop(&format!("/messages{it}")))["count"].take()),
        [0, 1]
    );
}

#[test]
fn mail_that_is_cleared_of_being_spam_is_announced() {
    let ((g, key), receiver) = (shop(Gateway::empty()), Receiver::start());
    key.post(&g, "/webhooks", receiver.webhook(&["message.received"]));
    g.send(&to_shop("Hello").header("X-Spam-Flag", "YES"));
    g.settle();
    assert!(receiver.of_type("message.received").is_empty());
    g.run(&["thread", "not-spam", &text(&key.get(&g, "/threads?labels=spam")["threads"][0]["thread_id"])]);
    assert_eq!(until("the event", || receiver.of_type("message.received").pop())["message"]["text"], "Hello");
}
