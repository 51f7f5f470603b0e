//! Sender proof, and the operator's rules about senders.

use serde_json::json;

use crate::support::*;

#[test]
fn proof_is_stored_and_no_outside_header_gives_it() {
    let g = Gateway::started();
    let proven = |letter: Letter| {
        g.ask_for(ANN, &letter);
        g.settle();
        g.last_thread()[0]["proven"] == true
    };
    assert!(proven(Letter::new(ANN, "Real")));
    assert!(!proven(
        Letter::new(ANN, "Forged")
            .forged()
            .header("Authentication-Results", "example.test; dmarc=pass header.from=example.org")
    ));
    assert!(!proven(Letter::new(ANN, "A pass for another domain").envelope_from("eve@elsewhere.test")));
}

#[test]
fn a_reject_policy_is_honoured() {
    let g = Gateway::started();
    g.dns.set_txt("_dmarc.example.org", &["v=DMARC1; p=reject"]);
    assert_eq!(g.send(&Letter::new(ANN, "Hello").forged()), 550);
    g.ask(&Letter::new(ANN, "Hello"));
}

#[test]
fn unproven_mail_can_be_held_and_let_through() {
    let (g, forged) = (Gateway::new().with("senders.unproven", "hold").start(), word());
    assert_eq!(g.send(&Letter::new(ANN, &forged).header("Message-ID", "<held@example.org>").forged()), 250);
    g.settle();
    assert!(!g.ask(&Letter::new(ANN, "Real").header("In-Reply-To", "<held@example.org>")).text().contains(&forged));
    g.run(&["queue", "retry", &g.queued("inbound", "held")]);
    assert!(g.mailbox.wait_for(ANN, 2).text().contains(&forged));
}

#[test]
fn unproven_mail_can_be_refused_but_a_dns_fault_only_defers() {
    let g = Gateway::new().with("senders.unproven", "refuse").start();
    assert_eq!(g.send(&Letter::new(ANN, "Hello").forged()), 550);
    g.dns.set_failing("flaky.test");
    assert_eq!(g.send(&Letter::new("ann@flaky.test", "Hello")), 451);
    g.ask(&Letter::new(ANN, "Hello"));
}

#[test]
fn allow_and_deny_lists_decide_who_gets_in() {
    let g = Gateway::new()
        .with("senders.allow", json!(["partner.test", ANN]))
        .with("senders.deny", json!(["eve@partner.test"]))
        .start();
    for (sender, code) in
        [(ANN, 250), ("x@eu.partner.test", 250), (OWNER, 250), (BOB, 550), ("EVE+1@partner.test", 550)]
    {
        assert_eq!(g.send(&Letter::new(sender, "Hello")), code, "{sender}");
    }
}

#[test]
fn forgeries_do_not_spend_the_real_senders_budget() {
    let g = Gateway::new().with("limits.replies_per_hour", 1).start();
    for text in ["one", "two"] {
        g.send(&Letter::new(ANN, text).forged());
    }
    g.settle();
    g.ask(&Letter::new(ANN, "It is really me"));
    assert_eq!(g.mailbox.to(ANN).len(), 2);
}
