//! What comes back about mail that has left.

use postal::frame::control::Status::{Deferred, Queued};
use serde_json::json;
use testkit::Delivery;

use super::World;
use crate::support::{ANN, BOB, Letter, OWNER, SUPPORT, holds, until};

/// As RFC 6522 has it, with the headers of the mail that it is about.
fn report(from: &str, kind: &str, fields: &str, about: &Delivery) -> Letter {
    let headers = String::from_utf8_lossy(postal::wire::split(&about.raw).0);
    let body = format!(
        "--b\r\nContent-Type: text/plain\r\n\r\nA report.\r\n--b\r\nContent-Type: message/{kind}\r\n\r\n{fields}\r\n\r\n\
         --b\r\nContent-Type: text/rfc822-headers\r\n\r\n{headers}\r\n--b--"
    );
    Letter::new(from, body).header("Content-Type", &format!("multipart/report; report-type={kind}; boundary=b"))
}

fn complaint(from: &str, about: &Delivery) -> Letter {
    report(from, "feedback-report", "Feedback-Type: abuse\r\nUser-Agent: Loop/1\r\nVersion: 1", about)
        .to(&["abuse@example.test"])
}

impl World {
    #[track_caller]
    fn until_counted(&self, figure: &str, count: u32) {
        until(figure, || holds(self.relay.json(&["account", "list"])[0]["usage"][figure] == count));
    }
}

#[test]
fn complaints_pause_an_account_but_not_those_that_a_stranger_can_provoke() {
    let configure = |relay: crate::support::Relay| {
        relay.with("operator", OWNER).with("accounts.feedback_from", json!(["loop.test"]))
    };
    World::on_each_store(configure, |w| {
        let (mut peer, _) = w.join(&w.relay.add_account("acme", &["--contact", "boss@acme.test"]), &["support"]);
        assert_eq!(w.relay.send(&Letter::new(ANN, "Answer me")), 250);
        let mut sent_to = |to: &str, nth| {
            assert_eq!(peer.write_to(to), Queued);
            w.mailbox.wait_for(to, nth)
        };
        (1..=3).for_each(|nth| assert_eq!(w.relay.send(&complaint(ANN, &sent_to(ANN, nth))), 250));
        let (cold, reply, last) = (sent_to(BOB, 1), sent_to(ANN, 4), sent_to(BOB, 2));
        for letter in [
            complaint(BOB, &cold),
            complaint(BOB, &cold),
            complaint(BOB, &last).forged(),
            complaint("fbl@mail.loop.test", &reply),
        ] {
            assert_eq!(w.relay.send(&letter), 250);
        }
        w.until_counted("complaints", 5);
        assert_eq!(w.account("acme")["state"], "active");

        w.relay.send(&complaint(BOB, &last));
        assert!(w.mailbox.wait_for("boss@acme.test", 1).text().contains("3 mails were reported as spam"));
        until("the operator's notice", || {
            w.mailbox.to(OWNER).into_iter().find(|mail| mail.text().contains("account resume acme"))
        });
        assert_eq!((peer.write_to(ANN), w.relay.send(&Letter::new(ANN, "Still there?"))), (Deferred, 250));
        assert!(w.relay.json(&["status"])["problems"].to_string().contains("acme"));
    });
}

#[test]
fn late_bounces_count_and_resuming_forgives_them() {
    let w = World::with(|relay| relay.with("accounts.bounces", 2));
    let (mut peer, _) = w.join(&w.relay.add_account("acme", &[]), &["support"]);
    (0..3).for_each(|_| assert_eq!(peer.write_to(BOB), Queued));
    let bounce = |nth| {
        let fields = format!(
            "Reporting-MTA: dns; mx.example.org\r\n\r\nFinal-Recipient: rfc822; {BOB}\r\nAction: failed\r\nStatus: 5.1.1"
        );
        let report = report("mailer-daemon@example.org", "delivery-status", &fields, &w.mailbox.wait_for(BOB, nth));
        assert_eq!(w.relay.send(&report.envelope_from("").to(&[SUPPORT])), 250);
    };
    w.mailbox.wait_for(BOB, 3);
    (1..=2).for_each(bounce);
    // With neither an operator's address nor a contact, one notice is kept and the other goes to the gateway.
    until("the notice", || {
        holds(String::from_utf8_lossy(&peer.take().raw).contains("Subject: Sending is paused for acme"))
    });
    until("the operator's notice", || {
        holds(w.relay.dir.path().join("postmaster").read_dir().is_ok_and(|files| files.count() == 1))
    });
    w.relay.json(&["account", "resume", "acme"]);
    bounce(3);
    w.until_counted("bounced", 3);
    assert_eq!(w.account("acme")["state"], "active");
}

#[test]
fn dmarc_and_tls_reports_are_shown_for_their_domain_once_each() {
    World::on_each_store(
        |relay| relay,
        |w| {
            w.relay.add_account("acme", &["--domain", "acme.test"]);
            let row = |ip, count, result| {
                format!(
                    "<record><row><source_ip>{ip}</source_ip><count>{count}</count><policy_evaluated><disposition>none</disposition>\r\n\
             <dkim>{result}</dkim><spf>fail</spf></policy_evaluated></row></record>\r\n"
                )
            };
            let dmarc = |id| {
                format!(
                    "<feedback><report_metadata><org_name>Example</org_name><report_id>{id}</report_id></report_metadata>\r\n\
             <policy_published><domain>acme.test</domain><p>reject</p></policy_published>{}{}</feedback>",
                    row("192.0.2.1", 40, "pass"),
                    row("192.0.2.66", 2, "fail")
                )
            };
            let tls = json!({
                "organization-name": "Example", "report-id": "7", "contact-info": "tls@example.org",
                "date-range": {"start-datetime": "2026-01-01T00:00:00Z", "end-datetime": "2026-01-01T23:59:59Z"},
                "policies": [{
                    "policy": {"policy-type": "sts", "policy-domain": "acme.test"},
                    "summary": {"total-successful-session-count": 9, "total-failure-session-count": 1},
                    "failure-details": [{"result-type": "certificate-expired", "failed-session-count": 1}],
                }],
            });
            let letter = |kind, body: String| {
                Letter::new("reports@example.org", body).header("Content-Type", kind).to(&["dmarc@acme.test"])
            };
            let xml = |id| letter("application/xml", dmarc(id));
            for letter in [xml(1), xml(1), xml(2).forged(), letter("application/tlsrpt+json", tls.to_string())] {
                assert_eq!(w.relay.send(&letter), 250);
            }
            let reports = w.relay.json(&["domain", "show", "acme.test"])["reports"].take();
            let mut seen: Vec<_> =
                reports.as_array().unwrap().iter().map(|it| json!([it["kind"], it["passed"], it["causes"]])).collect();
            seen.sort_by_key(ToString::to_string);
            assert_eq!(
                seen,
                [json!(["dmarc", 40, [["192.0.2.66", 2]]]), json!(["tls", 9, [["certificate-expired", 1]]])]
            );
        },
    );
}
