//! The relay's addresses follow the personas.

use super::*;

const SALES: &str = "sales@example.test";

fn until_answer(relay: &Relay, address: &str, code: u16) {
    until(&format!("{code} for {address}"), || holds(answer_to_rcpt(relay, address) == code));
}

#[test]
fn personas_and_aliases_come_and_go_while_the_gateway_runs() {
    let (gateway, relay) = linked();
    let id = gateway.create("Sales", "sales");
    until_answer(&relay, SALES, 250);
    assert_eq!(ask(&gateway, &relay, &Letter::new(ANN, "Hello").to(&[SALES])).sender, SALES);

    gateway.run(&["persona", "alias", "remove", &id, "sales"]);
    until_answer(&relay, SALES, 550);
    gateway.run(&["persona", "alias", "add", "support", "sales"]);
    until_answer(&relay, SALES, 250);

    let address = gateway.json(&["persona", "delete", &id])["emailAddress"].clone();
    until_answer(&relay, address.as_str().unwrap(), 550);
    gateway.run(&["persona", "delete", "support"]);
    until_answer(&relay, SUPPORT, 550);
    gateway.create("Another", "support");
    until_answer(&relay, SUPPORT, 250);
}

#[test]
fn a_persona_deleted_while_stopped_is_released_and_a_broken_one_is_not() {
    let (gateway, relay) = linked();
    gateway.create("Sales", "sales");
    until_answer(&relay, SALES, 250);
    let gateway = gateway.kill();
    gateway.run(&["persona", "delete", "sales"]);
    std::fs::write(gateway.file("persona.json"), "{").unwrap();
    let _gateway = gateway.start();
    until_answer(&relay, SALES, 550);
    until_answer(&relay, SUPPORT, 250);
}

#[test]
fn mail_that_waited_for_an_alias_since_removed_is_still_answered() {
    let (gateway, relay) = linked();
    let gateway = gateway.kill();
    assert_eq!(relay.send(&Letter::new(ANN, "Hello")), 250);
    gateway.run(&["persona", "alias", "remove", "support", "support"]);
    let gateway = gateway.start();
    assert_eq!(gateway.mailbox.wait_for(ANN, 1).sender, key_address(&gateway));
}

#[test]
fn a_taken_alias_is_shown_and_told_and_claimed_once_it_is_free() {
    let (first, relay) = linked();
    let second = join(Gateway::new(), &relay.url());
    let refused = &link(&second)["refused"][0];
    assert_eq!((&refused["address"], &refused["code"]), (&SUPPORT.into(), &"taken".into()));
    for command in ["status", "doctor"] {
        assert!(second.run(&[command]).contains("support@example.test is refused by the relay: another key holds it"));
    }
    // Both gateways' mail leaves through the relay, whose smarthost is the first one's mailbox.
    assert_eq!(until("the notice", || first.notices("refused an address").pop()).sender, key_address(&second));

    first.run(&["persona", "delete", "support"]);
    until("the alias to pass on", || holds(link(&second)["refused"] == json!([])));
    assert_eq!(relay.send(&Letter::new(ANN, "Who has it now?")), 250);
    first.mailbox.wait_for(ANN, 1);
    assert!(first.model.requests().is_empty() && second.model.prompt_with("Who has it now?").is_some());
}
