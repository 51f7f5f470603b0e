use postal::frame::account::{Question, Request};
use postal::frame::control::Status::{Failed, Queued, Sent};
use postal::frame::letter::Content;
use serde_json::{Value, json};

use super::{Peer, World};
use crate::support::http::{Fetched, fetch};
use crate::support::{ANN, DOMAIN, Letter, SUPPORT};

const ACME: &str = "support@acme.test";

impl World {
    fn ask(&self, peer: &Peer, question: Question) -> Fetched {
        let request = Request::sign(&peer.passport, peer.relay_key, &question);
        fetch("POST", &self.relay.url().replace("ws:", "http:"), &[], json!(request).to_string())
    }

    /// Publishes the TXT records whose purpose begins so, and returns their names and texts.
    fn publish(&self, domain: &Value, purpose: &str) -> Vec<(String, String)> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let records =
            domain["records"].as_array().unwrap().iter().filter(|it| text(&it["purpose"]).starts_with(purpose));
        let records: Vec<_> = records.map(|it| (text(&it["name"]), text(&it["value"]))).collect();
        records.iter().for_each(|(name, value)| self.dns.set_txt(name, &[value]));
        records
    }
}

#[test]
fn no_account_claims_sends_as_or_learns_of_anothers_addresses() {
    World::on_each_store(
        |relay| relay.with("aliases", "none"),
        |w| {
            let (mut acme, refusals) =
                w.join(&w.relay.add_account("acme", &["--domain", "acme.test"]), &[ACME, "admin@acme.test"]);
            let claims = [ACME, "free@acme.test", "free@nobody.test", "support@rival.test", "abuse@rival.test"];
            let (mut rival, refused) = w.join(&w.relay.add_account("rival", &["--domain", "rival.test"]), &claims);
            assert_eq!([refusals, refused], ["", "unknown_domain unknown_domain unknown_domain reserved"]);
            let own_key = format!("{}@acme.test", rival.passport.public_key());
            for sender in [ACME, &own_key, SUPPORT, "\"support@rival.test\"@example.test"] {
                assert_eq!(rival.offer(&Letter::new(sender, "Hello").to(&[ANN])), Failed, "{sender}");
            }
            for to in [&own_key, SUPPORT, "\"support@acme.test\"@example.test"] {
                assert!(w.relay.send(&Letter::new(ANN, "Hello").to(&[to])) >= 500, "{to}");
            }
            for question in [
                |domain| Question::Check { domain: Some(domain) },
                |domain| Question::Remove { domain },
                |domain| Question::Rotate { domain },
            ] {
                let [theirs, nobodys, shared] = ["acme.test", "nobody.test", DOMAIN]
                    .map(|name| w.ask(&rival, question(name.into())).text.replace(name, "X"));
                assert!(theirs == nobodys && theirs == shared && theirs.contains("no domain"), "{theirs}");
            }

            assert_eq!(rival.offer(&Letter::new("support@rival.test", "Hello").to(&[ACME])), Queued);
            assert!(matches!(acme.take().content, Content::Mail { proof, .. } if proof.proven));
            assert!(rival.report()[0].status == Sent && w.mailbox.all().is_empty());
            w.dns.set_mx("acme.test", &[(10, "mx.elsewhere.test")]);
            rival.offer(&Letter::new("support@rival.test", "Hello").to(&["boss@acme.test"]));
            w.mailbox.wait_for("boss@acme.test", 1);
        },
    );
}

#[test]
fn a_customer_proves_a_subdomain_by_dns_and_gives_it_a_catch_all() {
    World::on_each_store(
        |relay| relay,
        |w| {
            let (name, alias) = ("help.acme.test", "support@help.acme.test");
            let [(mut owner, _), (squatter, _)] =
                ["acme", "squatter"].map(|account| w.join(&w.relay.add_account(account, &[]), &[]));
            let add = |peer: &Peer| w.ask(peer, Question::Add { domain: name.into() }).json()["domains"][0].take();
            let (_, claimed) = (add(&squatter), add(&owner));
            assert_eq!((&claimed["provenAt"], &*owner.log_in(&[alias])), (&Value::Null, "unknown_domain"));

            w.publish(&claimed, "proof");
            w.dns.set_txt(&format!("_dmarc.{name}"), &[]);
            let proven = add(&owner);
            let dmarc = proven["records"].as_array().unwrap().iter().find(|it| it["purpose"] == "DMARC").unwrap();
            assert!(proven["provenAt"].is_string() && dmarc["status"] == "ok" && add(&squatter)["provenAt"].is_null());
            assert_eq!(owner.close_code(), 1012);

            let mut owner = Peer::logged_in(&w.relay, &owner.passport, &[alias]);
            let send = |to: &str| w.relay.send(&Letter::new(ANN, "Hello").to(&[to]));
            assert_eq!([alias, "anyone@help.acme.test", ACME].map(send), [250, 550, 550]);
            w.ask(&owner, Question::CatchAll { domain: name.into(), alias: Some("support".into()) });
            assert_eq!(send("anyone@help.acme.test"), 250);
            owner.take();
            assert!(
                matches!(owner.take().content, Content::Mail { recipients, .. } if recipients[0].name() == "anyone")
            );
            w.ask(&owner, Question::Remove { domain: name.into() });
            assert_eq!(owner.close_code(), 1012);
            let mut owner = Peer::logged_in(&w.relay, &owner.passport, &[]);
            assert_eq!((send(alias), owner.offer(&Letter::new(alias, "Hello").to(&[ANN]))), (550, Failed));
        },
    );
}

#[test]
fn every_mail_verifies_with_what_is_published_while_keys_rotate() {
    if !testkit::dkim::installed() {
        return;
    }
    World::on_each_store(
        |relay| relay,
        |w| {
            let (mut peer, _) = w.join(&w.relay.add_account("acme", &["--domain", "acme.test"]), &[ACME, "support"]);
            for (domain, sender) in [("acme.test", ACME), (DOMAIN, SUPPORT)] {
                let mut verifies_with = |records: &[(String, String)]| {
                    let before = w.mailbox.to(ANN).len();
                    assert_eq!(peer.offer(&Letter::new(sender, "Hello").to(&[ANN])), Queued);
                    testkit::dkim::verify(&w.mailbox.wait_for(ANN, before + 1).raw, records) == [true]
                };
                let old = w.publish(&w.relay.json(&["domain", "show", domain]), "DKIM");
                let rotated = w.relay.json(&["domain", "rotate", domain]);
                assert_eq!(w.relay.json(&["domain", "rotate", domain]), rotated, "asking twice makes no third key");
                assert!(verifies_with(&old));
                let new = w.publish(&rotated, "DKIM, next");
                assert_eq!(w.publish(&w.relay.json(&["domain", "show", domain]), "DKIM, replaced"), old);
                assert!(new.iter().all(|(name, _)| name.ends_with(domain)) && verifies_with(&new));
            }
        },
    );
}
