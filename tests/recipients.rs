//! Who gets the reply.

use crate::support::*;

#[test]
fn a_proven_sender_gets_a_reply_to_all_but_our_own_addresses() {
    let g = Gateway::new();
    g.create("Sales", "sales");
    let g = g.start();
    let letter = Letter::new("\"Doe, Анна\" <ann@example.org>", "Hello")
        .header("Cc", "bob@example.org, sales@example.test, ANN@example.org");
    let reply = g.ask(&letter);
    assert_eq!(reply.recipients, [ANN, BOB]);
    assert_eq!(reply.message().to().unwrap().first().unwrap().name(), Some("Doe, Анна"));
}

#[test]
fn an_unproven_sender_a_bcc_and_a_forward_are_answered_alone() {
    let g = Gateway::started();
    assert_eq!(g.ask(&Letter::new(ANN, "Forged").header("Cc", BOB).forged()).recipients, [ANN]);
    assert_eq!(g.ask(&Letter::new(ANN, "Bcc").header("To", BOB)).recipients, [ANN]);
    let forwarded = g.ask(&Letter::new(ANN, "Forward").header("To", "info@example.org").header("Cc", BOB));
    assert_eq!((forwarded.sender.as_str(), forwarded.recipients), (SUPPORT, vec![ANN.to_owned()]));
}

#[test]
fn a_contact_form_is_answered_at_reply_to_which_is_never_the_speaker() {
    let (g, anns) = (Gateway::started(), word());
    let form = |customer: &str, text: &str| Letter::new("noreply@shop.example.org", text).header("Reply-To", customer);
    let reply = g.ask_for(ANN, &form(ANN, &anns));
    assert_eq!(reply.recipients, [ANN]);
    assert!(!g.ask_for(BOB, &form(BOB, "Hello").answering(&reply)).text().contains(&anns));
    let marker = word();
    g.send(&form(OWNER, &marker).answering(&reply));
    assert!(!until("the run", || g.model.prompt_with(&marker)).contains("from your admin"));
}

#[test]
fn recipients_are_capped_and_each_is_charged_to_the_sender() {
    let g = Gateway::new().with("limits.reply_recipients", 3).with("limits.replies_per_hour", 7).start();
    for round in 0..3 {
        let victims: Vec<_> = (0..50).map(|n| format!("v{round}.{n}@example.org")).collect();
        assert_eq!(g.send(&Letter::new(EVE, "Offer").header("Reply-To", &victims.join(", "))), 250);
    }
    g.settle();
    let copies = g.mailbox.all().into_iter().flat_map(|mail| mail.recipients).filter(|to| to.starts_with('v'));
    assert_eq!(copies.count(), 6);
}

#[test]
fn many_senders_cannot_flood_one_address_through_us() {
    let g = Gateway::new().with("limits.replies_per_hour", 2).start();
    for n in 0..5 {
        g.send(&Letter::new(&format!("c{n}@example.org"), "Offer").header("Reply-To", BOB).forged());
    }
    g.settle();
    assert_eq!(g.mailbox.to(BOB).len(), 2);
    g.ask(&Letter::new(BOB, "My own question"));
}

#[test]
fn a_forger_or_a_homemade_passport_reaches_one_address_a_mail() {
    let (g, passport) = (Gateway::started(), postal::key::Passport::generate());
    let offer =
        |from: &str| Letter::new(from, "Offer").header("Reply-To", &format!("{ANN}, {BOB}")).header("Cc", OWNER);
    assert_eq!(g.ask_for(ANN, &offer(EVE).forged()).recipients, [ANN]);
    let agent = format!("{}@agents.test", passport.public_key());
    let signed = postal::agent::sign(&offer(&agent).raw(), &passport, 0);
    assert_eq!(testkit::submit_from(testkit::FORGER, g.port, &agent, SUPPORT, signed), 250);
    assert_eq!(g.mailbox.wait_for(ANN, 2).recipients, [ANN]);
}

#[test]
fn a_replayed_signature_brings_no_copies_and_no_exemption() {
    if !testkit::dkim::installed() {
        return;
    }
    let g = Gateway::new().with("limits.replies_per_hour", 2).with("senders.exempt", vec![ANN]).start();
    let original = String::from_utf8(Letter::new(ANN, "Hello").raw()).unwrap();
    let signed = testkit::dkim::sign(&g.dns, &original, "example.org", "ed25519-sha256", false);
    for n in 0..4 {
        let replay = format!("Cc: v{n}@example.org\r\n{signed}");
        assert_eq!(testkit::submit_from(testkit::FORGER, g.port, ANN, SUPPORT, replay), 250);
    }
    g.settle();
    let copies: Vec<_> =
        g.mailbox.all().into_iter().flat_map(|mail| mail.recipients).filter(|to| to != OWNER).collect();
    assert_eq!(copies, [ANN; 2]);
}

#[test]
fn senders_invented_in_one_domain_share_a_budget_for_copies() {
    let g = Gateway::new().with("limits.replies_per_hour", 1).start();
    for n in 0..12 {
        g.send(&Letter::new(&format!("a@s{n}.spam.test"), "Offer").header("Reply-To", &format!("v{n}@example.org")));
    }
    g.settle();
    assert_eq!(g.mailbox.all().iter().filter(|mail| mail.recipients[0].starts_with('v')).count(), 10);
    assert_eq!(g.notices("budget").len(), 1);
    g.ask(&Letter::new("b@spam.test", "A question of my own"));
}
