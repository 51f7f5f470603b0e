use protege::mail::{Kind, Mail};

use super::{multipart, read};

const DAEMON: &str = "From: MAILER-DAEMON@mx.example.org\nTo: support@example.com\n";

fn failures(mail: &Mail) -> Vec<(&str, bool)> {
    mail.bounce.as_ref().unwrap().failures.iter().map(|failure| (failure.address.as_str(), failure.permanent)).collect()
}

fn notification(recipients: &[(&str, &str, &str)]) -> Mail {
    let mut status = String::from("Content-Type: message/delivery-status\n\nReporting-MTA: dns; mx.example.org\n");
    for (name, action, code) in recipients {
        status += &format!("\nFinal-Recipient: rfc822; {name}@example.org\nAction: {action}\nStatus: {code}\n");
        status += "Diagnostic-Code: smtp; it did\n not work\n";
    }
    let returned = "Content-Type: text/rfc822-headers\n\nMessage-ID:\n <Ours@example.com>\nIn-Reply-To: <theirs@x>";
    read(&format!("{DAEMON}{}", multipart("report; report-type=delivery-status", &["\nSorry.", &status, returned])))
}

#[test]
fn machines_are_known_by_their_marks() {
    for (head, kind) in [
        ("Auto-Submitted: Auto-Replied (vacation)", Kind::AutoReply),
        ("X-Autoreply: yes", Kind::AutoReply),
        ("Subject: Automatische Antwort: Delivery failed", Kind::AutoReply),
        ("Subject: Out of Office: Order\nIn-Reply-To: <1@x>", Kind::AutoReply),
        ("Return-Path: <>", Kind::AutoReply),
        ("Auto-Submitted: auto-generated", Kind::Bulk),
        ("Precedence: Bulk", Kind::Bulk),
        ("List-Unsubscribe: <https://example.org/u>", Kind::Bulk),
        ("From: Shop <No_Reply+7@example.org>", Kind::Bulk),
        ("From: noreply@example.org\nReply-To: do-not-reply@example.org", Kind::Bulk),
        ("Subject: Report Domain: example.com Submitter: example.org", Kind::Report),
        ("Content-Type: multipart/report; report-type=disposition-notification", Kind::Report),
        ("From: postmaster@example.org\nSubject: Unzustellbar: Order", Kind::Bounce),
        ("From: Mail Delivery System <mta@example.org>", Kind::Bounce),
    ] {
        let mail = read(&format!("{head}\nFrom: ann@example.org\n\nWrite to the following address: bob@example.org"));
        assert_eq!((mail.kind, mail.reason.is_some()), (kind, true), "{head}");
    }
}

#[test]
fn people_are_not_taken_for_machines() {
    let returned =
        "Content-Type: message/rfc822\n\nFrom: mailer-daemon@example.org\nAuto-Submitted: auto-replied\n\nNo.";
    for raw in [
        "From: ann@example.org\nSubject: Delivery failed\n\nMy parcel could not be delivered to 550 Main St. Why?",
        "From: ann@example.org\nSubject: Undeliverable: Order\n\nI got this.\n\nDelivery has failed. 550 5.1.1",
        "From: ann@example.org\nSubject: Out of office: who covers for me?\n\nHi",
        "From: ann@example.org\nSubject: Re: Automatic reply: Order\n\nWhen are you back?",
        "From: ann@example.org\nX-Auto-Response-Suppress: All\nAuto-Submitted: no\n\nHi",
        "From: noreply@shop.example\nReply-To: ann@example.org\nSubject: Delivery problem\n\nDelivery failed twice.",
        "From: postmaster@example.org\nSubject: Your prices\n\nWhat do 500 lamps cost?",
        "From: 5551234@sms.example.org\n\nHi",
        &format!("From: ann@example.org\nSubject: Fwd: Undelivered\n{}", multipart("mixed", &["\nWhy?", returned])),
    ] {
        assert_eq!(read(raw).reason, None, "{raw}");
    }
}

#[test]
fn a_status_notification_names_the_mail_and_who_was_not_reached() {
    let mail = notification(&[
        ("gone", "failed", "5.1.1"),
        ("full", "failed", "5.2.2"),
        ("down", "Failed", "4.4.1"),
        ("slow", "delayed", "4.4.1"),
    ]);
    assert_eq!(failures(&mail), [("gone@example.org", true), ("full@example.org", false), ("down@example.org", false)]);
    let bounce = mail.bounce.unwrap();
    assert_eq!(bounce.cited_ids, ["<Ours@example.com>"]);
    assert_eq!(bounce.failures[0].diagnostic, "it did not work");
}

#[test]
fn a_delay_or_a_success_is_no_failure() {
    assert_eq!(failures(&notification(&[("slow", "delayed", "4.4.1")])), []);
    assert_eq!(notification(&[("ann", "delivered", "2.0.0")]).kind, Kind::Report);
    assert_eq!(failures(&read(&format!("{DAEMON}\nNot yet. We will keep trying.\n\n  ann@example.org\n  451"))), []);
}

#[test]
fn a_bounce_in_prose_is_read_too() {
    let mail = read(&format!(
        "{DAEMON}Subject: failure notice: Warning: your order is delayed\n\nAsk postmaster@example.org for help.\n\n\
         <gone@example.org>:\n550 no such user\n\n\
         <full@example.org>:\n550 over quota\n\n--- Below this line is a copy of the message.\n\n\
         Message-ID: <Ours@example.com>\n\nother@example.org is our address"
    ));
    assert_eq!(failures(&mail), [("gone@example.org", true), ("full@example.org", false)]);
    assert_eq!(mail.bounce.unwrap().cited_ids, ["<Ours@example.com>"]);
}
