use postal::frame::control::Control;
use postal::frame::letter::Content;
use postal::frame::{FIRST_WINDOW, WINDOW};
use postal::key::Passport;
use testkit::Client;

use super::{World, address_of};
use crate::support::{ANN, BOB, Letter, SUPPORT, word};

#[test]
fn only_known_addresses_are_taken() {
    let w = World::new();
    drop(w.peer());
    for to in [BOB, "support@example.org", "nobody@example.test", &address_of(&Passport::generate())] {
        assert_eq!(Client::connect(w.relay.port).begin(ANN, &[to]), 550, "{to}");
    }
}

#[test]
fn mail_waits_sealed_and_is_offered_until_it_is_acknowledged() {
    let (w, text, subject) = (World::new(), word(), word());
    drop(w.peer());
    let mail = Letter::new(ANN, &text).header("Subject", &subject);
    assert_eq!(w.relay.send(&mail), 250);
    assert!(w.disk_shows("support") && !w.disk_shows(&text) && !w.disk_shows(&subject));

    let first = w.peer().stream();
    let w = w.restarted();
    let mut peer = w.peer();
    assert!(peer.stream() == first);
    peer.say(&Control::Nack { id: first.id, permanent: false });
    assert!(peer.take().raw.ends_with(&mail.raw()));
    w.until_status("spooledBytes", 0);
}

#[test]
fn the_relay_attests_to_what_it_could_prove() {
    let w = World::new();
    let mut peer = w.peer();
    for (mail, proven) in [(Letter::new(ANN, "Hello"), true), (Letter::new(ANN, "Hello").forged(), false)] {
        assert_eq!(w.relay.send(&mail.to(&[SUPPORT, "support+a@example.test"])), 250);
        let Content::Mail { proof, recipients, .. } = peer.take().content else { panic!("not a mail") };
        assert_eq!((proof.proven, proof.author.unwrap().as_str(), recipients.len()), (proven, ANN, 2));
    }
    w.dns.set_txt("_dmarc.strict.example", &["v=DMARC1; p=reject"]);
    assert_eq!(w.relay.send(&Letter::new("ceo@strict.example", "Hello").forged()), 550);
    w.dns.set_failing("down.example");
    assert_eq!(w.relay.send(&Letter::new("ann@down.example", "Hello")), 451);
}

#[test]
fn the_window_starts_small_and_widens_to_its_limit() {
    let w = World::new();
    drop(w.peer());
    let mut smtp = Client::connect(w.relay.port);
    (0..2 * WINDOW + 2).for_each(|_| assert_eq!(smtp.mail(ANN, &[SUPPORT], Letter::new(ANN, "Hello").raw()), 250));
    let mut peer = w.peer();
    let mut ids: Vec<_> = (0..FIRST_WINDOW).map(|_| peer.stream().id).collect();
    // A round trip, in which any more would have come.
    assert_eq!((peer.log_in(&["support"]).as_str(), peer.streams.len()), ("", 0));
    for answered in 0..WINDOW {
        peer.say(&Control::Ack { id: ids.remove(0) });
        while ids.len() < WINDOW.min(FIRST_WINDOW + answered + 1) {
            ids.push(peer.stream().id);
        }
    }
    assert_eq!((peer.log_in(&["support"]).as_str(), peer.streams.len()), ("", 0));
}

#[test]
fn a_full_spool_answers_452_until_it_is_collected() {
    for limit in ["limits.bytes_per_key", "limits.total_bytes"] {
        let w = World::with(|relay| relay.with(limit, 3000));
        let (mut peer, mail) = (w.peer(), Letter::new(ANN, "Hello\r\n".repeat(500)));
        assert_eq!((w.relay.send(&mail), w.relay.send(&mail)), (250, 452));
        peer.take();
        w.until_status("spooled", 0);
        assert_eq!(w.relay.send(&mail), 250);
    }
}

#[test]
fn expiry_bounces_only_to_a_sender_that_spf_vouches_for() {
    let w = World::with(|relay| relay.with("spool.expiry", "200ms"));
    drop(w.peer());
    assert_eq!(w.relay.send(&Letter::new(BOB, "Hello").forged()), 250);
    assert_eq!(w.relay.send(&Letter::new(ANN, "Hello")), 250);
    let bounce = w.mailbox.wait_for(ANN, 1);
    assert_eq!(bounce.sender, "");
    assert!(bounce.text().contains(SUPPORT) && bounce.header("DKIM-Signature").is_some());
    assert_eq!(protege::mail::read(&bounce.raw).unwrap().kind, protege::mail::Kind::Bounce);
    w.until_status("spooled", 0);
    w.until_status("queued", 0);
    assert_eq!(w.mailbox.all().len(), 1);
}

#[test]
fn what_a_gateway_refuses_for_good_is_bounced() {
    let w = World::new();
    let mut peer = w.peer();
    assert_eq!(w.relay.send(&Letter::new(ANN, "Hello")), 250);
    let id = peer.stream().id;
    peer.say(&Control::Nack { id, permanent: true });
    assert!(w.mailbox.wait_for(ANN, 1).text().contains("refused"));
}

#[test]
fn one_gateway_cannot_acknowledge_the_mail_of_another() {
    let w = World::new();
    assert_eq!((w.peer().log_in(&["support"]).as_str(), w.relay.send(&Letter::new(ANN, "Hello"))), ("", 250));
    let id = w.peer().stream().id;
    let mut other = super::Peer::logged_in(&w.relay, &Passport::generate(), &[]);
    other.say(&Control::Ack { id: id.clone() });
    other.log_in(&[]);
    assert_eq!(w.peer().stream().id, id);
}
