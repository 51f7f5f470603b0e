//! Mailboxes at Gmail, Microsoft 365 and Fastmail. Dovecot stands in for their IMAP servers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use super::dovecot::{ADDRESS, Dovecot};
use super::imap::{letter, mailbox};
use super::issuer::{Issuer, USER_CODE};
use super::*;
use crate::support::http::fetch;

const BY_PASSWORD: &str = "--password-env=PASSWORD";

fn adding(dovecot: &Dovecot, provider: &str, more: Vec<String>) -> Vec<String> {
    let (imap, smtp) = (dovecot.imaps, dovecot.submission);
    let servers = format!("--imap imaps://127.0.0.1:{imap} --smtp smtp://127.0.0.1:{smtp}?tls=required");
    let flags = format!("channel add imap --address {ADDRESS} --provider {provider} {servers}");
    flags.split(' ').map(String::from).chain(more).collect()
}

/// Starts the command, and reads what it says up to the first line that holds `text`.
fn begin(g: &Gateway, arguments: &[String], text: &str) -> (Child, String) {
    let mut command = g.command(&[]);
    let mut child = command.args(arguments).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let line = lines.find(|line| line.contains(text)).unwrap();
    std::thread::spawn(move || lines.for_each(|line| eprintln!("{line}")));
    (child, line)
}

fn add(g: &Gateway, arguments: Vec<String>) {
    g.run(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
}

/// A mail with these headers on top, in this order.
fn stamped(from: &str, headers: &[&str]) -> Letter {
    letter(from, &word()).header("Return-Path", &format!("<{from}>\r\n{}", headers.join("\r\n")))
}

fn is_proven(g: &Gateway, dovecot: &Dovecot, letter: Letter) -> bool {
    let before = g.mailbox.to(&letter.mail_from).len();
    dovecot.deliver(&letter);
    g.mailbox.wait_for(&letter.mail_from, before + 1);
    g.settle();
    g.last_thread()[0]["proven"] == true
}

#[test]
fn microsoft_signs_in_by_device_code_and_each_new_refresh_token_is_kept() {
    let (Some((g, dovecot)), issuer) = (mailbox(), Issuer::start()) else { return };
    let (mut adding, _) = begin(&g, &adding(&dovecot, "Microsoft", issuer.flags()), USER_CODE);
    assert!(
        issuer.grant.lock().asked["scope"].contains("offline_access https://outlook.office.com/IMAP.AccessAsUser.All")
    );
    issuer.grant.lock().is_confirmed = true;
    assert!(adding.wait().unwrap().success());

    let mut g = g.start();
    for nth in 1..=2 {
        dovecot.deliver(&letter(ANN, &word()));
        g.mailbox.wait_for(ANN, nth);
        g.settle();
        g.command(&["doctor"]).output().unwrap();
        g = g.kill().start();
    }
    g.await_connected();
    let (secrets, grant) = (fs::read_to_string(g.dir.join(".secrets")).unwrap(), issuer.grant.lock());
    assert!(!grant.is_revoked && grant.issued > 5);
    assert_eq!((secrets.matches("refresh-").count(), secrets.contains("PASSWORD=")), (1, true), "{secrets}");
    assert!(dovecot.mails(".Gesendet").is_empty(), "Microsoft files the copy itself");
}

#[test]
fn gmail_signs_in_by_redirect_and_again_by_a_pasted_address_once_the_grant_is_revoked() {
    let (Some((g, dovecot)), issuer) = (mailbox(), Issuer::start()) else { return };
    let visit = |url: &str| fetch("GET", url, &[], String::new()).header("location").to_owned();
    let (mut adding, page) = begin(&g, &adding(&dovecot, "gmail", issuer.flags()), "/authorize");
    let back = visit(&page);
    visit(&back.replace("state=", "state=another"));
    visit(&back);
    assert!(adding.wait().unwrap().success());
    assert_eq!(issuer.grant.lock().asked["scope"], "https://mail.google.com/");

    issuer.grant.lock().is_revoked = true;
    let g = g.start();
    g.await_status("channel sign-in");
    dovecot.deliver(&stamped(ANN, &["Authentication-Results: mx.google.com; spf=pass smtp.mailfrom=example.org"]));
    let (mut signing_in, page) = begin(&g, &["channel", "sign-in", "imap"].map(String::from), "/authorize");
    writeln!(signing_in.stdin.take().unwrap(), " {}", visit(&page)).unwrap();
    assert!(signing_in.wait().unwrap().success());
    g.mailbox.wait_for(ANN, 1);
    g.settle();
    assert_eq!(g.last_thread()[0]["proven"], true);
}

#[test]
fn a_token_from_the_environment_has_its_successors_kept_too() {
    let (Some((mut g, dovecot)), issuer) = (mailbox(), Issuer::start()) else { return };
    g.variables.insert("REFRESH", "refresh-0".into());
    add(&g, adding(&dovecot, "fastmail", [issuer.flags(), vec!["--token-env=REFRESH".into()]].concat()));
    g.start().await_connected();
    assert!(!issuer.grant.lock().is_revoked);
}

#[test]
fn microsofts_results_are_believed_only_on_top_and_only_at_microsoft() {
    let Some((g, dovecot)) = mailbox() else { return };
    add(&g, adding(&dovecot, "microsoft", vec![BY_PASSWORD.into()]));
    let g = g.start();
    let pass = "spf=pass (sender IP is 192.0.2.1)\r\n smtp.mailfrom=example.org; dkim=none (message not signed)\r\n header.d=none;dmarc=bestguesspass action=none header.from=example.org;compauth=pass reason=109";
    let (bare, named) =
        (format!("Authentication-Results: {pass}"), format!("Authentication-Results: mx.microsoft.com 1; {pass}"));
    let (hop, fail) = ("Received: by a.prod.outlook.com", "Authentication-Results: spf=fail smtp.mailfrom=example.org");
    let within = "authentication-results: dkim=none (message not signed) header.d=none;dmarc=none action=none";
    let (internal, colleague) = ("X-MS-Exchange-Organization-AuthAs: Internal", "olive@provider.test");
    for (from, headers, expected) in [
        (ANN, vec![hop, hop, &bare, hop], true),
        (ANN, vec![hop, &named], true),
        (ANN, vec![hop, fail, &bare], false),
        (colleague, vec![hop, within, internal], true),
        (colleague, vec![hop, fail, internal], false),
        (ANN, vec![hop, within, internal], false),
    ] {
        assert_eq!(is_proven(&g, &dovecot, stamped(from, &headers)), expected, "{from}: {headers:?}");
    }
    g.run(&["channel", "remove", "imap"]);
    add(&g, adding(&dovecot, "fastmail", vec![BY_PASSWORD.into()]));
    let g = g.kill().start();
    let at_fastmail = |result: &str| format!("Authentication-Results: phl-mx-04.messagingengine.com; {result}");
    let (first, last) = (at_fastmail("arc=none"), at_fastmail("spf=pass smtp.mailfrom=example.org"));
    assert!(!is_proven(&g, &dovecot, stamped(ANN, &[&bare])));
    assert!(is_proven(&g, &dovecot, stamped(ANN, &[hop, hop, &first, &first, &first, &last, hop])));
    assert!(!is_proven(&g, &dovecot, stamped(ANN, &[hop, &first, hop, &last])));
}

#[test]
fn a_shared_mailbox_sends_as_its_delegate_over_few_connections_and_adds_no_second_copy() {
    let Some((g, dovecot)) = mailbox() else { return };
    let (imap, smtp) = (format!("imaps://127.0.0.1:{}", dovecot.imaps), g.mailbox.url());
    let flags =
        ["--provider=microsoft", "--delegate=olive@provider.test", BY_PASSWORD, "--imap", &imap, "--smtp", &smtp];
    g.run(&[&["channel", "add", "imap", "--address", ADDRESS], &flags[..]].concat());
    g.mailbox.act_as_ses();
    g.mailbox.refuse_data(Some("432 4.3.2 Concurrent connections limit exceeded"));
    let customers: Vec<_> = (0..12).map(|n| format!("c{n}@example.org")).collect();
    customers.iter().for_each(|from| dovecot.deliver(&letter(from, "Hello")));
    let g = g.with("owner", Value::Null).start();
    until("each to be answered", || holds(g.model.requests().len() == customers.len()));
    g.mailbox.refuse_data(None);
    for from in &customers {
        let id = g.mailbox.wait_for(from, 1).header("Message-ID").unwrap();
        dovecot.colleague_sends(&Letter::new(ADDRESS, "The provider's copy").to(&[from]).header("Message-ID", &id));
    }
    g.settle();
    dovecot.deliver(&letter(ANN, "One more round"));
    g.mailbox.wait_for(ANN, 1);
    assert!(g.mailbox.most_connections() <= 3, "{}", g.mailbox.most_connections());
    assert_eq!(dovecot.mails(".Gesendet").len(), customers.len());
    let login = g.mailbox.commands().into_iter().find_map(|line| Some(line.strip_prefix("AUTH PLAIN ")?.to_owned()));
    assert!(data_encoding::BASE64.decode(login.unwrap().as_bytes()).unwrap().starts_with(b"\0olive@provider.test\0"));
}

#[test]
fn a_mailbox_needs_a_way_to_log_in_and_later_edits_keep_its_keys() {
    let g = Gateway::new();
    let add = ["channel", "add", "imap", "--provider", "microsoft", "--address", ADDRESS];
    assert!(g.fail(&add).contains("--client-id"));
    let mailbox = json!({"kind": "imap", "address": ADDRESS, "imap": "imaps://127.0.0.1:1", "smtp": "smtps://127.0.0.1:1",
        "passwordEnv": "PASSWORD", "provider": "microsoft", "drafts": true});
    g.set_profile("channels", json!({"imap": mailbox}));
    g.bind_telegram();
    g.run(&["channel", "remove", "telegram"]);
    assert_eq!(g.json(&["persona", "info", "support"])["channels"]["imap"], mailbox);
}
