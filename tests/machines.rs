//! Bounces, vacation notices, bots and other agents.

use postal::key::Passport;
use serde_json::json;
use testkit::Delivery;

use crate::support::*;

pub fn bounce(of: &str, recipient: &str) -> Letter {
    let body = format!(
        "--b\r\n\r\nIt could not be delivered.\r\n--b\r\nContent-Type: message/delivery-status\r\n\r\n\
         Reporting-MTA: dns; mx.example.org\r\n\r\nFinal-Recipient: rfc822; {recipient}\r\nAction: failed\r\n\
         Status: 5.1.1\r\nDiagnostic-Code: smtp; 550 no such user\r\n\r\n\
         --b\r\nContent-Type: text/rfc822-headers\r\n\r\nMessage-ID: {of}\r\n\r\n--b--"
    );
    let letter = Letter::new("mailer-daemon@example.org", body).envelope_from("");
    letter.header("Content-Type", "multipart/report; report-type=delivery-status; boundary=b")
}

fn submit_signed(g: &Gateway, letter: &Letter, passport: &Passport, hops: u8) {
    let raw = postal::agent::sign(&letter.raw(), passport, hops);
    assert_eq!(testkit::submit_from(testkit::FORGER, g.port, &letter.mail_from, &letter.recipients[0], raw), 250);
}

#[test]
fn machine_mail_is_stored_with_its_reason_and_gets_nothing() {
    let g = Gateway::started();
    let plain = || Letter::new(ANN, word());
    for (letter, reason) in [
        (plain().header("Auto-Submitted", "auto-replied"), "auto_reply"),
        (plain().header("Precedence", "bulk"), "bulk"),
        (plain().envelope_from(""), "null envelope sender"),
        (Letter::new("noreply@example.org", "Your receipt"), "no-reply"),
        (Letter::new(SUPPORT, "From myself"), "our own addresses"),
    ] {
        assert_eq!(g.send(&letter), 250);
        g.settle();
        let stored = g.last_thread()[0]["setAside"].to_string();
        assert!(stored.contains(reason), "{stored}");
    }
    assert!(g.model.requests().is_empty() && g.mailbox.all().is_empty());
    g.ask(&plain().header("X-Auto-Response-Suppress", "All"));
}

#[test]
fn our_own_mail_coming_back_is_not_answered() {
    let g = Gateway::started();
    let ours = g.ask(&Letter::new(ANN, "Hello")).header("Message-ID").unwrap();
    g.send(&Letter::new("team@example.org", "Seen:").header("Message-ID", &ours));
    g.settle();
    assert_eq!(g.model.requests().len(), 1);
}

#[test]
fn a_bounce_marks_its_delivery_and_stops_unsolicited_mail() {
    let g = Gateway::started();
    let copying_bob = || g.ask(&Letter::new(ANN, word()).header("Cc", BOB));
    g.send(&bounce("<never-ours@example.test>", BOB));
    let reply = copying_bob();
    assert_eq!(reply.recipients, [ANN, BOB]);
    g.settle();
    assert_eq!(g.send(&bounce(&reply.header("Message-ID").unwrap(), BOB)), 250);
    g.settle();
    let thread = g.last_thread();
    let states: Vec<_> = thread[1]["deliveries"].as_array().unwrap().iter().map(|copy| &copy["state"]).collect();
    assert_eq!((states, &thread[2]["kind"]), (vec![&json!("sent"), &json!("failed")], &json!("bounce")));
    assert_eq!(copying_bob().recipients, [ANN]);
    g.ask(&Letter::new(BOB, "My mailbox works again"));
    assert_eq!(copying_bob().recipients, [ANN, BOB]);
}

#[test]
fn a_loop_with_a_headerless_bot_ends_for_good_and_the_owner_hears_once() {
    let g = Gateway::new().with("limits.replies_per_hour", 3).start();
    for _ in 0..3 {
        g.ask(&Letter::new(BOB, word()));
    }
    g.settle();
    let g = g.kill().start();
    for _ in 0..3 {
        assert_eq!(g.send(&Letter::new(BOB, word())), 250);
    }
    g.settle();
    assert_eq!((g.mailbox.to(BOB).len(), g.notices("budget").len()), (3, 1));
    assert_eq!(g.json(&["status"])["queue"]["held"], 3);
}

#[test]
fn a_bot_that_changes_its_address_is_ended_by_the_threads_budget() {
    let g = Gateway::new().with("limits.thread_replies_per_day", 2).start();
    let from = |n: u8, last: &Delivery| Letter::new(&format!("ticket{n}@example.org"), "Noted").answering(last);
    let first = g.ask(&Letter::new("ticket0@example.org", "Noted"));
    g.send(&from(2, &g.ask(&from(1, &first))));
    g.settle();
    assert!(g.mailbox.to("ticket2@example.org").is_empty());
}

#[test]
fn the_operator_can_exempt_a_sender_or_have_notifications_handled() {
    let g = Gateway::new().with("limits.replies_per_hour", 1).with("senders.exempt", json!([ANN]));
    let (g, alert) = (g.with("senders.run_only", json!([BOB])).start(), word());
    for text in ["one", "two"] {
        g.ask(&Letter::new(ANN, text).header("Auto-Submitted", "auto-generated"));
    }
    g.send(&Letter::new(BOB, &alert).header("Auto-Submitted", "auto-generated"));
    g.settle();
    assert!(g.model.prompt_with(&alert).is_some() && g.mailbox.to(BOB).is_empty());
}

#[test]
fn two_personas_talk_until_the_hop_budget_is_spent() {
    let g = Gateway::new().with("limits.agent_hops", 4);
    let sales = g.dir.join("personas").join(g.create("Sales", "sales")).join("passport.key");
    let g = g.start();
    let letter = || Letter::new("sales@example.test", word()).header("Auto-Submitted", "auto-generated");
    submit_signed(&g, &letter(), &Passport::generate(), 1);
    g.settle();
    assert!(g.model.requests().is_empty(), "another key passed for a persona");
    submit_signed(&g, &letter(), &Passport::load(&sales).unwrap(), 1);
    g.settle();
    assert_eq!(g.model.requests().len(), 3);
    assert_eq!(g.last_thread().last().unwrap()["setAside"], "the hop budget is spent");
}

#[test]
fn another_agent_is_proven_by_its_passport_and_gets_a_signed_reply() {
    let (g, passport) = (Gateway::started(), Passport::generate());
    let address = format!("{}@agents.test", passport.public_key());
    let letter = || Letter::new(&address, word()).header("Auto-Submitted", "auto-replied");
    submit_signed(&g, &letter(), &passport, 2);
    let signer = postal::agent::verify(&g.mailbox.wait_for(&address, 1).raw).unwrap();
    assert_eq!((signer.key.persona_id(), signer.hops), (g.persona.clone(), 3));
    g.settle();
    assert_eq!(g.last_thread()[0]["proven"], true);
    submit_signed(&g, &letter().header("To", BOB), &passport, 2);
    submit_signed(&g, &letter(), &passport, 6);
    g.settle();
    assert_eq!(g.mailbox.to(&address).len(), 1);
}
