//! Two gateways on one relay.

use postal::key::Passport;

use super::*;

const HOPS: usize = 4;

fn second_gateway(relay: &Relay) -> Gateway {
    join(strict(Gateway::new()), &relay.url())
}

fn strict(gateway: Gateway) -> Gateway {
    gateway.with("limits.agent_hops", HOPS).with("senders.unproven", "hold")
}

/// A mail from the first gateway's persona, signed as the gateway signs.
fn opening(first: &Gateway, from: &str, to: &str) -> Vec<u8> {
    let letter = Letter::new(from, "Hello").to(&[to]).header("Auto-Submitted", "auto-generated");
    postal::agent::sign(&letter.raw(), &Passport::load(&first.file("passport.key")).unwrap(), 0)
}

fn assert_they_talk_to_the_budget(first: &Gateway, second: &Gateway) {
    let spent = || {
        second.list(&["thread", "list"]).first().and_then(|_| {
            holds(second.last_thread().iter().any(|message| message.to_string().contains("the hop budget is spent")))
        })
    };
    until("the hop budget to end it", spent);
    [first, second].into_iter().for_each(Gateway::settle);
    assert_eq!([first, second].map(|gateway| gateway.model.requests().len()), [HOPS / 2; 2]);
    assert!(Value::from(first.last_thread()).to_string().contains("passport=pass"));
}

#[test]
fn a_passport_alone_is_proof_and_the_talk_ends_at_the_hop_budget() {
    let first = strict(Gateway::new());
    let relay = relay_for(&first).start();
    let (first, second) = (join(first, &relay.url()), second_gateway(&relay));
    let (from, to) = (key_address(&first), key_address(&second));
    // SPF does not allow this source, so nothing but the passport speaks for the sender.
    let send = |raw: &[u8]| assert_eq!(testkit::submit_from(testkit::FORGER, relay.port, ANN, &to, raw), 250);

    send(String::from_utf8(opening(&first, &from, &to)).unwrap().replace("Hello", "Altered").as_bytes());
    until("the altered mail to be set aside", || second.list(&["thread", "list"]).pop());
    assert_eq!(second.model.requests().len(), 0);

    send(&opening(&first, &from, &to));
    assert_they_talk_to_the_budget(&first, &second);
}

/// Every new workspace starts with a persona called `support`, and only one of them gets that alias.
#[test]
fn an_agent_is_answered_under_an_alias_that_the_other_also_wanted() {
    let first = strict(Gateway::new());
    let relay = relay_for(&first).start();
    let (first, second) = (join(first, &relay.url()), second_gateway(&relay));
    let to = key_address(&second);
    assert_eq!(testkit::submit(relay.port, SUPPORT, &to, opening(&first, SUPPORT, &to)), 250);
    assert_they_talk_to_the_budget(&first, &second);
}
