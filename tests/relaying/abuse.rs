use postal::frame::control::Status::{Deferred, Failed, Queued};
use postal::frame::login::Login;
use postal::key::Passport;

use super::{Peer, World, address_of};
use crate::support::{ANN, BOB, EVE, Letter};

#[test]
fn an_invitation_admits_one_key_or_a_codes_worth() {
    let w = World::with(|relay| relay.with("enrolment", "invite"));
    let enrol = |passport: &Passport, invite: Option<&str>| {
        let mut peer = Peer::connect(&w.relay, passport);
        let login = Login { invite: invite.map(Into::into), ..peer.login(&[(passport, &[])]) };
        peer.present(login)
    };
    let code = w.relay.json(&["invite", "--keys", "1"])["code"].clone();
    assert_eq!([None, Some("guess")].map(|invite| enrol(&w.support, invite)), ["invite_required"; 2]);
    assert_eq!([code.as_str(), None].map(|invite| enrol(&w.support, invite)), [""; 2]);
    let second = Passport::generate();
    assert_eq!(enrol(&second, code.as_str()), "invite_required");
    w.relay.json(&["invite", &second.public_key().to_string()]);
    assert_eq!(enrol(&second, None), "");
}

#[test]
fn one_address_gets_so_many_logins_and_new_keys() {
    let w = World::with(|relay| relay.with("limits.new_keys_per_address", 1).with("limits.logins_per_minute", 3));
    drop(w.peer());
    assert_eq!(Peer::connect(&w.relay, &Passport::generate()).log_in(&[]), "too_many_new_keys");
    drop(w.peer());
    let relay = w.relay.kill().with("limits.logins_per_minute", 1).start();
    let mut peer = Peer::logged_in(&relay, &w.support, &[]);
    peer.ask_for_challenge(Some(2));
    assert_eq!(peer.refusal(), ("rate_limited".into(), 4408));
}

#[test]
fn past_the_allowance_a_key_may_only_answer_proven_senders() {
    let w = World::with(|relay| relay.with("limits.unsolicited_per_key", 1).with("limits.mail_per_key", 3));
    assert_eq!(w.peer().write_to(BOB), Queued);
    assert_eq!(
        (w.relay.send(&Letter::new(ANN, "Hello")), w.relay.send(&Letter::new(EVE, "Hello").forged())),
        (250, 250)
    );
    let w = w.restarted();
    let mut peer = w.peer();
    assert_eq!([BOB, EVE, ANN, ANN, ANN].map(|to| peer.write_to(to)), [Deferred, Deferred, Queued, Queued, Deferred]);

    let relay = w.relay.kill().with("limits.enabled", false).start();
    assert_eq!(Peer::logged_in(&relay, &w.support, &["support"]).write_to(EVE), Queued);
}

#[test]
fn a_new_key_does_not_renew_the_allowance_of_an_address() {
    let w = World::with(|relay| relay.with("limits.unsolicited_per_address", 1));
    let statuses = [Passport::generate(), Passport::generate()]
        .map(|key| Peer::logged_in(&w.relay, &key, &[]).offer(&Letter::new(&address_of(&key), "Hello").to(&[ANN])));
    assert_eq!(statuses, [Queued, Deferred]);
}

#[test]
fn a_block_acts_at_once_on_the_socket_the_queue_and_the_address() {
    let w = World::with(|relay| relay.with("retry.first_delay", "1h"));
    w.mailbox.set_down(true);
    let mut peer = w.peer();
    assert_eq!(peer.write_to(ANN), Queued);
    let key = w.support.public_key().to_string();
    assert_eq!(w.relay.json(&["block", "support", "--reason", "spam"])["blocked"], key);
    assert_eq!(w.relay.send(&Letter::new(ANN, "Hello")), 550);
    assert_eq!(peer.refusal(), ("blocked".into(), 4401));
    assert_eq!(Peer::connect(&w.relay, &w.support).log_in(&[]), "blocked");
    w.until_status("queued", 0);

    w.relay.json(&["unblock", &key]);
    assert_eq!(w.peer().report()[0].status, Failed);
    assert!(w.mailbox.all().is_empty());
}

#[test]
fn a_blocked_key_cannot_send_through_a_socket_that_it_shares() {
    let w = World::new();
    let mut peer = w.peer();
    let login = peer.login(&[(&Passport::generate(), &[])]);
    peer.present(login);
    w.relay.json(&["block", "Support@example.test"]);
    assert_eq!(peer.write_to(ANN), Failed);
}

#[test]
fn outside_addresses_domains_and_networks_can_be_blocked() {
    let w = World::new();
    let mut peer = w.peer();
    for target in ["Eve@example.org", "spam.example", testkit::FORGER] {
        w.relay.json(&["block", target]);
    }
    for address in [EVE, "eve+x@example.org", "a@spam.example"] {
        assert_eq!((w.relay.send(&Letter::new(address, "Hello")), peer.write_to(address)), (550, Failed));
    }
    assert_eq!(w.relay.send(&Letter::new(EVE, "Hello").envelope_from(BOB)), 550);
    assert_eq!(w.relay.send(&Letter::new(ANN, "Hello").forged()), 550);
    assert_eq!(w.relay.send(&Letter::new(ANN, "Hello")), 250);
    assert_eq!(w.relay.send(&Letter::new(EVE, "Why?").to(&["postmaster@example.test"])), 250);
    let with_operator =
        Letter::new(EVE, "Hello").envelope_from(BOB).to(&["postmaster@example.test", "support@example.test"]);
    assert_eq!(w.relay.send(&with_operator), 550);
}
