use std::io::Write;

use postal::frame::control::Control;
use postal::frame::login::{Claim, Login, Scope};
use postal::frame::stream::{LetterStart, Stream};
use postal::frame::{MAX_FRAME, Version};
use postal::key::{Passport, PublicKey};

use super::{Peer, World, address_of};
use crate::support::{ANN, Letter};

fn refusal_of(peer: &mut Peer, login: Login) -> String {
    peer.say(&Control::Login(login));
    let (code, close) = peer.refusal();
    assert_eq!(close, 4401);
    code
}

#[test]
fn a_login_is_good_once_and_on_its_own_socket() {
    let w = World::new();
    let connect = || Peer::connect(&w.relay, &w.support);
    let mut first = connect();
    let login = first.login(&[(&w.support, &[])]);
    assert_eq!(refusal_of(&mut connect(), login.clone()), "unknown_challenge");
    let mut other = connect();
    let challenge_id = other.challenge(Some(2)).challenge_id;
    assert_eq!(refusal_of(&mut other, Login { challenge_id, ..login.clone() }), "invalid_signature");
    assert_eq!(first.present(login.clone()), "");
    assert_eq!(refusal_of(&mut first, login), "unknown_challenge");
}

#[test]
fn a_login_signed_for_another_relay_is_refused() {
    let w = World::new();
    let attempt = |signed_host: &str, claimed_host: &str, signed_key: Option<PublicKey>| {
        let mut peer = Peer::connect(&w.relay, &w.support);
        let login = peer.login(&[]);
        let scope =
            Scope { host: signed_host, relay: signed_key.unwrap_or(peer.relay_key), challenge_id: &login.challenge_id };
        let keys = vec![Claim::sign(&w.support, Vec::new(), scope)];
        refusal_of(&mut peer, Login { keys, host: claimed_host.into(), ..login })
    };
    assert_eq!(attempt("other.test", "other.test", None), "wrong_relay");
    assert_eq!(attempt("other.test", "example.test", None), "invalid_signature");
    assert_eq!(attempt("example.test", "example.test", Some(Passport::generate().public_key())), "invalid_signature");
    assert_eq!(w.relay.json(&["status"])["keys"], 0);
}

#[test]
fn a_key_that_has_used_version_2_cannot_go_back() {
    let w = World::new();
    drop(w.peer());
    let w = w.restarted();
    let mut peer = Peer::connect(&w.relay, &w.support);
    peer.log_in_with_version_1();
    assert_eq!(peer.refusal(), ("downgrade_refused".into(), 4401));
    assert_eq!(Peer::connect(&w.relay, &w.support).challenge(Some(7)).protocol_version, Some(2));
}

#[test]
fn many_keys_share_a_socket() {
    let (w, sales) = (World::new(), Passport::generate());
    let mut peer = Peer::connect(&w.relay, &w.support);
    let login = peer.login(&[(&w.support, &["support"]), (&sales, &["sales"])]);
    assert_eq!(peer.present(login), "");
    for (to, passport) in [("Sales+eu@example.test", &sales), (&address_of(&w.support), &w.support)] {
        assert_eq!(w.relay.send(&Letter::new(ANN, "Hello").to(&[to])), 250);
        assert_eq!(peer.stream().start::<LetterStart>().unwrap().key, passport.public_key());
    }
}

#[test]
fn an_alias_has_one_holder_until_it_is_released() {
    let w = World::new();
    let (mut holder, mut rival) = (w.peer(), Peer::connect(&w.relay, &Passport::generate()));
    let key = w.support.public_key();
    assert_eq!(rival.log_in(&["support", "postmaster", &key.to_string(), "a+b"]), "taken reserved reserved invalid");
    let release = |peer: &mut Peer| {
        let login = Login { release: vec![key], ..peer.login(&[]) };
        peer.present(login)
    };
    release(&mut rival);
    assert_eq!(rival.log_in(&["support"]), "taken");
    release(&mut holder);
    assert_eq!(w.relay.send(&Letter::new(ANN, "Hello").to(&[&address_of(&w.support)])), 550);
    assert_eq!(rival.log_in(&["support"]), "");
    assert_eq!(rival.log_in(&[]), "");
    assert_eq!(w.relay.send(&Letter::new(ANN, "Hello")), 550);
}

#[test]
fn the_operator_may_approve_each_alias_or_allow_none() {
    let w = World::with(|relay| relay.with("aliases", "approved"));
    let mut peer = Peer::connect(&w.relay, &w.support);
    assert_eq!(peer.log_in(&["support"]), "not_approved");
    w.relay.json(&["alias", "approve", "Support@example.test", &w.support.public_key().to_string()]);
    assert_eq!(peer.close_code(), 1012);
    drop(w.peer());
    assert_eq!(w.relay.send(&Letter::new(ANN, "Hello")), 250);

    let relay = w.relay.kill().with("aliases", "none").start();
    assert_eq!(relay.send(&Letter::new(ANN, "Hello")), 550);
    assert_eq!(Peer::connect(&relay, &w.support).log_in(&["support"]), "aliases_disabled");
}

#[test]
fn an_oversized_frame_is_refused_at_its_header() {
    let w = World::new();
    let mut peer = w.peer();
    let header = [&[0x82, 0xff][..], &(MAX_FRAME as u64 + 1).to_be_bytes(), &[0; 4]].concat();
    peer.socket.get_mut().write_all(&header).unwrap();
    assert_eq!(peer.close_code(), 1009);
}

#[test]
fn nothing_is_streamed_before_a_login() {
    let w = World::new();
    let mut peer = Peer::connect(&w.relay, &w.support);
    let start = Stream::new("a", &(), Vec::new()).frames(Version::Two).next().unwrap().encode();
    peer.socket.send(start.into()).unwrap();
    assert_eq!(peer.close_code(), 4401);
}
