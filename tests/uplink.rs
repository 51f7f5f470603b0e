//! A gateway and a relay together.

mod acme;
mod agents;
mod claims;
mod commands;
mod customers;
mod failover;
mod faults;
mod postfix;
mod smarthosts;
mod trust;
mod tunnel;
mod verified_tls;

use serde_json::{Value, json};
use testkit::{Client, Delivery};

use self::tunnel::{Mode, Tunnel};
use crate::support::*;

fn relay_for(gateway: &Gateway) -> Relay {
    Relay::new(&gateway.mailbox, &gateway.dns)
}

/// Starts the gateway with the relay as its only way out, and waits for its login.
pub fn join(gateway: Gateway, url: &str) -> Gateway {
    let gateway = gateway.with("outbound.smtp", Value::Null).with("relay.url", url).start();
    until("the gateway to log in", || holds(link(&gateway)["connected"] == true));
    gateway
}

fn linked() -> (Gateway, Relay) {
    let gateway = Gateway::new();
    let relay = relay_for(&gateway).start();
    (join(gateway, &relay.url()), relay)
}

fn link(gateway: &Gateway) -> Value {
    gateway.json(&["status"])["relay"].take()
}

/// Of the oldest persona.
fn key_address(gateway: &Gateway) -> String {
    gateway.list(&["persona", "list"])[0]["emailAddress"].as_str().unwrap().into()
}

fn answer_to_rcpt(relay: &Relay, address: &str) -> u16 {
    let mut client = Client::connect(relay.port);
    client.command("EHLO client.example.org");
    client.command(&format!("MAIL FROM:<{ANN}>"));
    client.command(&format!("RCPT TO:<{address}>"))
}

#[track_caller]
fn ask(gateway: &Gateway, relay: &Relay, letter: &Letter) -> Delivery {
    let before = gateway.mailbox.to(&letter.mail_from).len();
    assert_eq!(relay.send(letter), 250);
    gateway.mailbox.wait_for(&letter.mail_from, before + 1)
}

#[test]
fn final_results_show_in_the_thread_and_a_failed_reply_can_be_sent_again() {
    let (gateway, relay) = linked();
    let delivery = || gateway.last_thread()[1]["deliveries"][0].clone();
    gateway.mailbox.refuse(ANN, 550);
    assert_eq!(relay.send(&Letter::new(ANN, "Hello")), 250);
    assert!(until("the notice", || gateway.notices("could not be delivered").pop()).text().contains("550"));
    gateway.settle();
    assert_eq!(delivery()["state"], "failed");

    gateway.mailbox.refuse(ANN, 250);
    gateway.run(&["queue", "retry", gateway.list(&["queue", "list"])[0]["id"].as_str().unwrap()]);
    gateway.mailbox.wait_for(ANN, 1);
    gateway.settle();
    assert_eq!(delivery()["state"], "sent");
}

#[test]
fn a_mail_of_several_megabytes_passes_whole() {
    let (gateway, relay) = linked();
    let word = word();
    let body = format!("{word}\r\n{}", "A line of filler, and then another one.\r\n".repeat(100_000));
    assert!(ask(&gateway, &relay, &Letter::new(ANN, body)).text().contains(&word));
}
