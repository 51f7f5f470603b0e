use postal::frame::Version;
use postal::frame::control::{Control, Status};
use postal::frame::stream::{PlainStart, Stream};

use super::{Peer, World, address_of};
use crate::support::{ANN, Letter, SUPPORT, holds, until};

fn logged_in(w: &World) -> Peer {
    let mut peer = Peer::connect(&w.relay, &w.support);
    peer.log_in_with_version_1();
    assert!(matches!(peer.control(), Control::AuthOk { .. }));
    peer
}

fn submit(peer: &mut Peer, from: &str) -> Status {
    let start = PlainStart { mail_from: from.into(), rcpt_to: ANN.into(), auth_attestation: None };
    peer.send(Version::One, &Stream::new("same", &start, format!("From: {from}\nSubject: Hi\n\n.Hello\n").into()));
    let Control::RelayDeliveryResult { status, .. } = peer.control() else { panic!("no result") };
    status
}

#[test]
fn a_present_key_gets_its_mail_and_an_absent_one_451() {
    let w = World::new();
    let (mut peer, mail) = (logged_in(&w), Letter::new(ANN, "Hello").to(&[&address_of(&w.support)]));
    assert_eq!(w.relay.send(&mail), 250);
    let stream = peer.stream();
    let (start, key) = (stream.start::<PlainStart>().unwrap(), relay::keys::passport(w.relay.dir.path()).unwrap());
    assert_eq!((start.mail_from.as_str(), &start.rcpt_to), (ANN, &mail.recipients[0]));
    assert_eq!(start.signals(&stream.id, key.public_key()).unwrap().dmarc, "pass");
    assert!(stream.body.ends_with(&mail.raw()));
    // The ping that follows it, whose pong is the only acknowledgement.
    peer.read().unwrap();
    w.until_status("spooled", 0);
    drop(peer);
    until("the key to be absent", || holds(w.relay.send(&mail) == 451));
}

#[test]
fn it_sends_as_itself_and_hears_of_a_failure_by_a_bounce() {
    let w = World::new();
    let (mut peer, own) = (logged_in(&w), address_of(&w.support));
    assert_eq!([SUPPORT, &own].map(|from| submit(&mut peer, from)), [Status::Failed, Status::Sent]);
    assert_eq!(w.mailbox.wait_for(ANN, 1).text().trim(), ".Hello");
    w.mailbox.refuse(ANN, 550);
    assert_eq!(submit(&mut peer, &own), Status::Sent);
    let bounce = String::from_utf8(peer.stream().body).unwrap();
    assert!(bounce.contains("Action: failed") && bounce.contains("Subject: Hi"), "{bounce}");
}

#[test]
fn a_newer_socket_replaces_it_and_gets_what_it_had_not_read() {
    let w = World::new();
    let (mut oldest, mut older) = (logged_in(&w), logged_in(&w));
    assert_eq!(oldest.close_code(), 4400);
    let mail = Letter::new(ANN, "Hello").to(&[&address_of(&w.support)]);
    assert_eq!(w.relay.send(&mail), 250);
    assert!(w.peer().take().raw.ends_with(&mail.raw()));
    assert_eq!(older.close_code(), 4400);
}
