use postal::frame::control::Status::{Deferred, Failed, Queued, Sent};
use postal::frame::letter::Content;
use postal::key::Passport;
use serde_json::Value;
use testkit::until;

use super::{Peer, World, address_of};
use crate::support::{ANN, BOB, Letter, SUPPORT, holds, word};

const SALES: &str = "sales@example.test";

#[test]
fn a_key_sends_only_as_itself() {
    let (w, sales) = (World::new(), Passport::generate());
    let (mut peer, _sales) = (w.peer(), Peer::logged_in(&w.relay, &sales, &["sales"]));
    let own = || Letter::new(SUPPORT, "Hello").to(&[ANN]);
    for other in [SALES, &address_of(&sales), "nobody@example.test", "postmaster@example.test", "support@example.org"] {
        let smuggled = format!("Hello\rFrom: {other}");
        let forgeries = [
            own().envelope_from(other),
            own().header("From", other),
            own().header("from", other),
            own().header("Sender", other),
            own().header("From", &format!("{SUPPORT}, {other}")),
            own().header("Subject", &smuggled),
        ];
        for (n, forgery) in forgeries.iter().enumerate() {
            assert_eq!(peer.offer(forgery), Failed, "{other}, case {n}");
        }
    }
    assert_eq!(peer.offer(&own().without("From")), Failed);
    assert_eq!(
        peer.offer(&own().header("From", "Help <Support+x@example.test>").envelope_from(&address_of(&w.support))),
        Queued
    );
    peer.passport = sales;
    assert_eq!(peer.offer(&Letter::new(SALES, "Hello").to(&[ANN])), Failed, "that key is on another socket");
    w.until_status("queued", 0);
    assert_eq!(w.mailbox.all().len(), 1);
}

#[test]
fn mail_leaves_signed_and_once_however_often_it_is_submitted() {
    let (w, text) = (World::new(), word());
    w.mailbox.set_down(true);
    let mail = Letter::new(SUPPORT, &text).to(&[ANN]);
    assert_eq!(w.peer().submit("m1", &mail)[0].status, Queued);
    let w = w.restarted();
    let mut peer = w.peer();
    assert_eq!(peer.submit("m1", &mail)[0].status, Queued);
    w.mailbox.set_down(false);
    assert!(
        matches!(peer.take().content, Content::Report { submission, results } if submission == "m1" && results[0].status == Sent)
    );
    assert_eq!(peer.submit("m1", &mail)[0].status, Sent);
    until("the delivered mail to leave the disk", || holds(!w.disk_shows(&text)));

    let [sent] = w.mailbox.all().try_into().ok().unwrap();
    if testkit::dkim::installed() {
        let signer = relay::keys::signer(w.relay.dir.path(), &relay::Config::load(w.relay.dir.path()).unwrap());
        assert_eq!(testkit::dkim::verify(&sent.raw, &signer.unwrap().dns_records()), [true]);
    }
}

#[test]
fn each_recipient_has_its_own_final_result() {
    let w = World::new();
    w.mailbox.refuse(ANN, 550);
    w.mailbox.refuse(BOB, 450);
    let mut peer = w.peer();
    peer.offer(&Letter::new(SUPPORT, "Hello").to(&[ANN, BOB]));
    let [ann] = peer.report().try_into().unwrap();
    assert!(ann.recipient.as_str() == ANN && ann.status == Failed && ann.detail.contains("550"), "{ann:?}");
    w.mailbox.refuse(BOB, 250);
    let [bob] = peer.report().try_into().unwrap();
    assert_eq!((bob.recipient.as_str(), bob.status), (BOB, Sent));
}

#[test]
fn an_mx_at_a_private_address_is_used_only_if_the_operator_allows_it() {
    let mut w = World::new();
    w.dns.set_mx("example.org", &[(10, "mx.example.org")]);
    w.dns.set_addresses("mx.example.org", &["127.0.0.1"]);
    for (allowed, status) in [(false, Failed), (true, Sent)] {
        let by_mx = w.relay.kill().with("outbound.smtp", Value::Null).with("mx.port", w.mailbox.port);
        w.relay = by_mx.with("mx.allow_private", allowed).start();
        let mut peer = w.peer();
        peer.write_to(ANN);
        assert_eq!((peer.report()[0].status, w.mailbox.all().len()), (status, usize::from(allowed)));
        w.until_status("spooled", 0);
    }
}

#[test]
fn mail_for_another_key_stays_inside_and_is_proven() {
    let w = World::new();
    let (mut peer, mut sales) = (w.peer(), Peer::logged_in(&w.relay, &Passport::generate(), &["sales"]));
    peer.offer(&Letter::new(SUPPORT, "Hello").to(&[SALES, "nobody@example.test"]));
    let Content::Mail { proof, .. } = sales.take().content else { panic!("not a mail") };
    assert!(proof.proven && proof.author.unwrap().as_str() == SUPPORT);
    assert_eq!(peer.report().iter().map(|result| result.status).collect::<Vec<_>>(), [Sent, Failed]);
    assert!(w.mailbox.all().is_empty());
}

#[test]
fn size_limits_refuse_one_mail_and_keep_the_socket() {
    let w = World::with(|relay| relay.with("smtp.max_message_size", 100_000).with("limits.bytes_per_key", 50_000));
    w.mailbox.set_down(true);
    let mut peer = w.peer();
    let statuses =
        [20_000, 10_000, 1].map(|lines| peer.offer(&Letter::new(SUPPORT, "Hello\r\n".repeat(lines)).to(&[ANN])));
    assert_eq!(statuses, [Failed, Queued, Deferred]);
}
