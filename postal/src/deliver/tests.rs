//! Deliveries to real servers on loopback.

use std::time::Duration;

use lettre::transport::smtp::client::{Certificate, TlsParameters};
use testkit::{Dns, Mailbox};

use super::smarthost::Security;
use super::*;
use crate::address::Address;
use crate::dns::Resolver;
use crate::smtp::Settings;
use crate::smtp::tests::Running;
use crate::tls::{CERTIFICATE_FILE, Certificates};

const MAIL: &[u8] = b"Subject: hi\n\n.\n..\rend";

fn addresses(list: &str) -> Vec<Address> {
    list.split(' ').map(|address| address.parse().unwrap()).collect()
}

fn verdicts(outcomes: Vec<Outcome>) -> String {
    let word = |outcome: &Outcome| {
        outcome.as_ref().map_or_else(|f| if f.is_permanent() { "never" } else { "later" }, |()| "sent")
    };
    outcomes.iter().map(word).collect::<Vec<_>>().join(" ")
}

async fn send(smarthost: &Smarthost, to: &str) -> String {
    verdicts(smarthost.send(None, &addresses(to), MAIL).await)
}

fn smarthost(url: &str) -> Smarthost {
    Smarthost::new(url, "gateway.test", None).unwrap()
}

fn trusting(certs: &std::path::Path) -> TlsParameters {
    let root = Certificate::from_pem(&std::fs::read(certs.join(CERTIFICATE_FILE)).unwrap()).unwrap();
    TlsParameters::builder("127.0.0.1".into()).add_root_certificate(root).build().unwrap()
}

#[tokio::test]
async fn each_recipient_has_its_own_outcome() {
    let mailbox = Mailbox::start();
    mailbox.refuse("gone@b.test", 550);
    mailbox.refuse("full@b.test", 452);
    let smarthost = smarthost(&mailbox.url());
    assert_eq!(send(&smarthost, "gone@b.test").await, "never");
    assert_eq!(send(&smarthost, "gone@b.test zoë@b.test full@b.test").await, "never sent later");
    assert_eq!(mailbox.wait_for("zoë@b.test", 1).raw, b"Subject: hi\r\n\r\n.\r\n..\r\nend\r\n");
    assert_eq!(mailbox.commands()[1..5], ["MAIL FROM:<>", "RCPT TO:<gone@b.test>", "RSET", "MAIL FROM:<> SMTPUTF8"]);
}

#[tokio::test]
async fn a_kept_connection_is_reused_and_replaced_when_closed() {
    let mailbox = Mailbox::start();
    let smarthost = smarthost(&mailbox.url());
    for round in 1..=2 {
        assert_eq!([send(&smarthost, "a@b.test").await, send(&smarthost, "a@b.test").await], ["sent"; 2]);
        assert_eq!(mailbox.commands().iter().filter(|line| line.starts_with("EHLO")).count(), round);
        mailbox.hang_up();
    }
    assert_eq!(mailbox.all().len(), 4);
}

#[tokio::test]
async fn a_refused_login_only_delays() {
    let mailbox = Mailbox::start();
    let smarthost = Smarthost::new(&mailbox.url(), "gateway.test", Some(("me".into(), "pw".into()))).unwrap();
    mailbox.set_down(true);
    assert_eq!(send(&smarthost, "a@b.test").await, "later");
    mailbox.set_down(false);
    assert_eq!(send(&smarthost, "a@b.test").await, "sent");
    assert!(mailbox.commands().contains(&"AUTH PLAIN AG1lAHB3".into()));
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut smarthost = smarthost(&format!("smtp://{}", silent.local_addr().unwrap()));
    smarthost.patience = Duration::from_millis(20);
    assert_eq!(send(&smarthost, "a@b.test").await, "later");
}

#[tokio::test]
async fn required_tls_needs_an_offer_and_a_trusted_certificate() {
    let (plain, server) = (Mailbox::start(), Running::start(Settings::default()));
    assert_eq!(send(&smarthost(&format!("{}?tls=required", plain.url())), "a@b.test").await, "later");
    let mut smarthost = smarthost(&format!("smtp://127.0.0.1:{}?tls=required", server.port));
    assert_eq!(send(&smarthost, "a@b.test").await, "later");
    smarthost.security = Security::StartTls(trusting(server.certs()));
    assert_eq!(send(&smarthost, "a@b.test").await, "sent");
    assert!(plain.all().is_empty() && server.mails()[0].0.tls);
}

#[tokio::test]
async fn smtps_starts_inside_tls() {
    let (mailbox, certs) = (Mailbox::start(), tempfile::tempdir().unwrap());
    let acceptor = Certificates::load_or_generate(certs.path(), "127.0.0.1", None).unwrap().acceptor();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (mut smarthost, port) = (smarthost(&format!("smtps://{}", listener.local_addr().unwrap())), mailbox.port);
    tokio::spawn(async move {
        let mut outside = acceptor.accept(listener.accept().await?.0).await?;
        tokio::io::copy_bidirectional(&mut outside, &mut tokio::net::TcpStream::connect(("127.0.0.1", port)).await?)
            .await
    });
    assert!(matches!(smarthost.security, Security::Implicit(_)));
    smarthost.security = Security::Implicit(trusting(certs.path()));
    assert_eq!(send(&smarthost, "a@b.test").await, "sent");
}

#[test]
fn a_doubtful_url_is_refused_without_being_repeated() {
    for url in ["b.test:25", "http://b.test", "smtp://", "smtp://b.test?tls=maybe", "smtps://me:secret@b.test"] {
        assert!(!Smarthost::new(url, "a.test", None).err().unwrap().to_string().contains("secret"), "{url}");
    }
    assert!(Smarthost::new("smtp://b.test", "a.test", Some(("me".into(), "pw".into()))).is_err());
    assert!(Smarthost::new(" SMTP://B.test:587/?TLS=Required ", "a.test", None).is_ok());
}

fn mx(dns: &Dns, port: u16, allow_private: bool) -> Mx {
    Mx::new(Resolver::new(&[dns.address()]).unwrap(), "relay.test", MxSettings { port, allow_private })
}

#[tokio::test]
async fn each_domain_is_reached_as_its_records_say() {
    let (dns, mailbox) = (Dns::start(), Mailbox::start());
    dns.set_mx("backup.test", &[(20, "up.test"), (10, "down.test")]);
    dns.set_addresses("down.test", &["127.0.0.9"]);
    dns.set_addresses("up.test", &["127.0.0.1"]);
    dns.set_mx("null.test", &[(0, ".")]);
    dns.set_addresses("null.test", &["127.0.0.1"]);
    dns.set_nxdomain("gone.test");
    dns.set_failing("broken.test");
    let to = addresses("a@backup.test a@up.test a@null.test b@backup.test a@gone.test a@broken.test a@down.test");
    let outcomes = mx(&dns, mailbox.port, true).send(None, &to, MAIL).await;
    assert_eq!(verdicts(outcomes), "sent sent never sent never later later");
    assert_eq!(mailbox.wait_for("b@backup.test", 1).recipients, ["a@backup.test", "b@backup.test"]);
    assert_eq!(mailbox.all().len(), 2);
}

#[tokio::test]
async fn a_private_server_is_never_contacted() {
    let (dns, mailbox) = (Dns::start(), Mailbox::start());
    dns.set_addresses("b.test", &["127.0.0.1", "::ffff:127.0.0.1"]);
    let outcomes = mx(&dns, mailbox.port, false).send(None, &addresses("a@b.test a@[127.0.0.1]"), MAIL).await;
    assert_eq!((verdicts(outcomes), mailbox.commands()), ("never never".into(), vec![]));
}

#[tokio::test]
async fn an_mx_that_offers_tls_gets_it_whatever_its_certificate() {
    let (dns, server) = (Dns::start(), Running::start(Settings::default()));
    dns.set_addresses("b.test", &["127.0.0.1"]);
    assert_eq!(verdicts(mx(&dns, server.port, true).send(None, &addresses("a@b.test"), MAIL).await), "sent");
    assert!(server.mails()[0].0.tls);
}
