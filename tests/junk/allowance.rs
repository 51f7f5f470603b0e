//! The relay's allowance is for cold mail.

use super::*;

fn behind_relay(g: Gateway, configure: impl FnOnce(Relay) -> Relay) -> (Gateway, Relay) {
    let relay = configure(Relay::new(&g.mailbox, &g.dns).with("limits.unsolicited_per_key", 1)).start();
    (crate::uplink::join(g, &relay.url()), relay)
}

#[test]
fn a_spent_allowance_shows_and_stops_neither_the_owners_mail_nor_a_visitors_reply() {
    spend_the_allowance(Value::Null);
}

#[test]
fn nor_does_it_on_postgresql() {
    let Some(database) = testkit::Postgres::start() else { return };
    spend_the_allowance(database.url().into());
}

fn spend_the_allowance(database: Value) {
    let g = Gateway::new().with("senders.forwarders", json!(["forms@example.org"]));
    let (g, relay) =
        behind_relay(g, |relay| relay.with("known_recipients", json!([BOB])).with("database.url", database));
    assert_eq!(relay.send(&Letter::new(EVE, "One").forged()), 250);
    g.mailbox.wait_for(EVE, 1);
    assert_eq!(relay.send(&Letter::new(EVE, "Two").forged()), 250);
    until("the problem", || holds(g.troubles().contains("allowance")));
    until("the notice", || g.notices("allowance").pop());

    assert_eq!(relay.send(&Letter::new("forms@example.org", "Hello").header("Reply-To", "vera@example.net")), 250);
    g.mailbox.wait_for("vera@example.net", 1);
    assert_eq!(relay.send(&Letter::new(BOB, "Hello").forged()), 250);
    g.mailbox.wait_for(BOB, 1);
    assert_eq!(g.mailbox.to(EVE).len(), 1);
}

#[test]
fn drafts_do_not_draw_on_it() {
    let g = Gateway::new();
    g.set_profile("approval", json!("all"));
    let (g, relay) = behind_relay(g, |relay| relay);
    for sender in [ANN, BOB, EVE] {
        assert_eq!(relay.send(&Letter::new(sender, "Hello")), 250);
    }
    g.mailbox.wait_for(OWNER, 3);
    assert_eq!(g.troubles(), "[]");
}
