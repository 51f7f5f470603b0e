//! Dialogues with a real server on loopback.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use testkit::{Client, submit, submit_from};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::tls::Certificates;

const ANN: &str = "ann@example.org";
const SUPPORT: &str = "support@mail.test";

/// Refuses `nobody@`, panics on `panic@`, and holds mail for `slow@` until told to go on.
#[derive(Default)]
pub struct Inbox {
    pub mails: Mutex<Vec<(Transaction, String)>>,
    go_on: Notify,
}

impl Handler for Inbox {
    async fn recipient(&self, _: &Transaction, to: &Address) -> Result<(), Reply> {
        if to.name() == "nobody" { Err(Reply::new(550, "5.1.1", "No\r\n250 such user")) } else { Ok(()) }
    }

    async fn message(&self, t: Transaction, raw: Vec<u8>) -> Result<String, Reply> {
        let name = t.recipients[0].name().to_string();
        assert_ne!(name, "panic");
        self.mails.lock().unwrap().push((t, String::from_utf8_lossy(&raw).into()));
        if name == "slow" {
            self.go_on.notified().await;
        }
        Ok("Q1".into())
    }
}

pub struct Running {
    pub port: u16,
    pub inbox: Arc<Inbox>,
    stop: CancellationToken,
    certs: tempfile::TempDir,
}

impl Running {
    pub fn start(settings: Settings) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (port, certs) = (listener.local_addr().unwrap().port(), tempfile::tempdir().unwrap());
        let tls = Some(Certificates::load_or_generate(certs.path(), "127.0.0.1", None).unwrap().acceptor());
        let server = Server { settings, hostname: "mail.test".into(), tls, rate_limits: true };
        let running = Self { port, inbox: Arc::default(), stop: CancellationToken::new(), certs };
        let (inbox, stop) = (running.inbox.clone(), running.stop.clone());
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { server.serve(listener.try_into().unwrap(), inbox, stop).await });
        });
        running
    }

    pub fn certs(&self) -> &std::path::Path {
        self.certs.path()
    }

    pub fn mails(&self) -> Vec<(Transaction, String)> {
        self.inbox.mails.lock().unwrap().clone()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

#[track_caller]
fn expect(client: &mut Client, dialogue: &[(&str, u16)]) {
    for (line, code) in dialogue {
        assert_eq!(client.command(line), *code, "{line}: {}", client.last);
    }
}

#[test]
fn pipelined_mails_arrive_whole() {
    let server = Running::start(Settings::default());
    let mut client = Client::connect(server.port);
    client.command("EHLO (odd)\tname");
    for extension in ["PIPELINING", "SIZE 35000000", "8BITMIME", "SMTPUTF8", "STARTTLS", "ENHANCEDSTATUSCODES"] {
        assert!(client.last.contains(extension), "{extension}");
    }
    let long = "x".repeat(100_000);
    client.write(format!(
        "MAIL FROM:<zoë@example.org> SMTPUTF8\r\nRCPT TO:<nobody@mail.test>\r\nRCPT TO:<postmaster>\r\n\
         RCPT TO:<POSTMASTER@mail.test>\r\nDATA\r\nSubject: é\r\n\r\n..dot\r\n{long}\n.\nQUIT\r\n.\r\n\
         MAIL FROM:<>\r\nRCPT TO:<{SUPPORT}>\r\nDATA\r\n.\r\nQUIT\r\n"
    ));
    assert_eq!([(); 12].map(|()| client.reply()), [250, 550, 250, 250, 354, 250, 250, 250, 354, 250, 221, 0]);
    let [(first, raw), (second, _)] = &server.mails()[..] else { panic!("not two mails") };
    assert_eq!(first.recipients, ["postmaster@mail.test".parse().unwrap()]);
    assert!(raw.starts_with("Received: from ?odd? ([127.0.0.1])\r\n\tby mail.test with ESMTP;\r\n"));
    assert!(raw.ends_with(&format!("\r\nSubject: é\r\n\r\n.dot\r\n{long}\n.\nQUIT\r\n")));
    assert_eq!(second.mail_from, None);
}

#[test]
fn commands_out_of_order_are_refused() {
    let server = Running::start(Settings::default());
    let (mail, rcpt) = ("MAIL FROM:<a@b.test>", "RCPT TO:<a@mail.test>");
    let mut client = Client::connect(server.port);
    expect(&mut client, &[(mail, 503), ("HELO a", 250), (rcpt, 503), (mail, 250), (mail, 503), ("DATA", 503)]);
    expect(&mut client, &[(rcpt, 250), ("RSET", 250), ("DATA", 503), ("POST / HTTP/1.1", 421), ("NOOP", 0)]);
}

#[test]
fn each_limit_has_its_reply_and_spares_the_connection() {
    let settings = Settings { max_message_size: 2000, max_recipients: 2, ..Settings::default() };
    let server = Running::start(settings);
    let mut client = Client::connect(server.port);
    expect(&mut client, &[("EHLO a", 250), ("MAIL FROM:<> SIZE=2001", 552), (&"NOOP ".repeat(9000), 500)]);
    assert_eq!(client.mail(ANN, &["a@mail.test", "b@mail.test", "c@mail.test"], ""), 452);
    assert_eq!(client.mail(ANN, &[SUPPORT], "x".repeat(1999)), 552);
    assert_eq!(client.mail(ANN, &[SUPPORT], "x".repeat(3_000_000)), 552);
    assert_eq!(client.mail(ANN, &[SUPPORT], "Received: x\n".repeat(100)), 554);
    assert_eq!(client.mail(ANN, &["panic@mail.test"], ""), 451);
    assert_eq!(client.mail(ANN, &[SUPPORT], "x".repeat(1998)), 250);
    assert_eq!(server.mails().len(), 1);
    expect(&mut client, &[("nonsense", 500); 20]);
    assert_eq!(client.reply(), 421);
}

#[test]
fn one_address_has_a_mail_rate() {
    let server = Running::start(Settings { mails_per_minute: 1, ..Settings::default() });
    assert_eq!([(); 2].map(|()| submit(server.port, ANN, SUPPORT, "")), [250, 450]);
    assert_eq!(submit_from("127.0.0.2", server.port, ANN, SUPPORT, ""), 250);
}

#[test]
fn idle_connections_do_not_keep_a_mail_out() {
    let server = Running::start(Settings { max_connections: 4, ..Settings::default() });
    let mut idle = [(); 4].map(|()| Client::connect_from("127.0.0.2", server.port));
    assert_eq!(submit(server.port, ANN, SUPPORT, "hello"), 250);
    assert_eq!(idle[0].reply(), 421);
}

#[test]
fn a_connection_over_the_limit_gets_421() {
    let server = Running::start(Settings { max_connections_per_ip: 1, ..Settings::default() });
    let mut committing = Client::connect(server.port);
    committing.begin(ANN, &["slow@mail.test"]);
    committing.write(".\r\n");
    testkit::until("the commit", || server.mails().pop());
    assert_eq!(Client::connect(server.port).code(), 421);
    server.inbox.go_on.notify_one();
}

#[test]
fn unfinished_large_mails_do_not_keep_another_out() {
    let server = Running::start(Settings { max_message_size: 4_000_000, ..Settings::default() });
    let text = format!("{}\r\n", "x".repeat(3_900_000));
    let _unfinished = [(); 6].map(|()| {
        let mut client = Client::connect_from("127.0.0.2", server.port);
        client.begin(ANN, &[SUPPORT]);
        client.write(&text);
        client
    });
    assert_eq!(submit(server.port, ANN, SUPPORT, "x".repeat(1_500_000)), 250);
}

#[test]
fn silence_ends_in_421() {
    let server = Running::start(Settings { idle_timeout: Duration::from_millis(50), ..Settings::default() });
    let mut client = Client::connect(server.port);
    assert_eq!((client.reply(), client.last.contains("4.4.2"), client.reply()), (421, true, 0));
}

#[test]
fn stopping_finishes_a_commit_and_drops_a_half_sent_mail() {
    let server = Running::start(Settings::default());
    let [mut committing, mut sending] = [(); 2].map(|()| Client::connect(server.port));
    assert_eq!([committing.begin(ANN, &["slow@mail.test"]), sending.begin(ANN, &[SUPPORT])], [354; 2]);
    sending.write("half\r\n");
    committing.write("whole\r\n.\r\n");
    testkit::until("the commit", || server.mails().pop());
    server.stop.cancel();
    assert_eq!(sending.reply(), 421);
    server.inbox.go_on.notify_one();
    assert_eq!([committing.reply(), committing.reply()], [250, 421]);
    assert_eq!(server.mails().len(), 1);
}

#[test]
fn starttls_forgets_all_that_came_before() {
    const CLIENT: &str = r"
import smtplib, ssl, sys
s = smtplib.SMTP('127.0.0.1', int(sys.argv[1]), 'client.test')
s.ehlo(); s.mail('a@b.test')
s.send('STARTTLS\r\nEHLO injected\r\n'); assert s.getreply()[0] == 220
s.sock, s.file = ssl.create_default_context(cafile=sys.argv[2]).wrap_socket(s.sock, server_hostname='127.0.0.1'), None
assert [s.rcpt('a@mail.test')[0], s.mail('a@b.test')[0]] == [503, 503]
s.ehlo(); assert not s.has_extn('starttls')
s.sendmail('a@b.test', 'a@mail.test', 'hello')";
    if !testkit::installed("python3", &["-c", "import ssl"]) {
        return;
    }
    let server = Running::start(Settings::default());
    let mut python = std::process::Command::new("python3");
    python.args(["-c", CLIENT, &server.port.to_string()]).arg(server.certs().join(crate::tls::CERTIFICATE_FILE));
    assert!(python.status().unwrap().success());
    let (transaction, raw) = server.mails().remove(0);
    assert!(transaction.tls && raw.contains("with ESMTPS;"));
}

#[test]
fn a_limit_of_zero_is_a_configuration_error() {
    assert!(toml::from_str::<Settings>("max_recipients = 0").unwrap_err().to_string().contains("at least 1"));
    assert_eq!(toml::from_str::<Settings>("idle_timeout = '5m'").unwrap(), Settings::default());
}
