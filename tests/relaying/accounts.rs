use postal::frame::control::Status::{self, Deferred, Queued};
use postal::key::Passport;
use serde_json::json;

use super::{Peer, World, address_of};
use crate::support::http::fetch;
use crate::support::{ANN, BOB, Letter, SUPPORT, holds, until};

fn write(peer: &mut Peer, to: &str) -> Status {
    peer.offer(&Letter::new(&address_of(&peer.passport), "Hello").to(&[to]))
}

#[test]
fn invites_are_listed_expire_and_can_be_revoked() {
    World::on_each_store(
        |relay| relay.with("enrolment", "invite"),
        |w| {
            let first = w.relay.add_account("Acme", &[]);
            let invite = |expires| w.relay.json(&["invite", "--account", "acme", "--expires", expires])["code"].take();
            let (expired, lasting) = (invite("1ms"), invite("1h"));
            let (mut peer, refusals) = w.join(&first, &[]);
            let listed = w.relay.json(&["invite", "list"]);
            assert_eq!((&*refusals, listed.as_array().unwrap().len(), &listed[0]["usesLeft"]), ("", 2, &json!(9)));
            w.relay.json(&["invite", "revoke", listed[0]["id"].as_str().unwrap()]);
            let refusals =
                [&first, expired.as_str().unwrap(), lasting.as_str().unwrap()].map(|code| w.join(code, &[]).1);
            assert_eq!(refusals, ["invite_required", "invite_required", ""]);
            assert_eq!(
                peer.enrol(&Passport::generate(), Some(&first), &[]),
                "",
                "a gateway that has joined adds personas"
            );
            assert!(w.relay.json(&["keys"]).as_array().unwrap().iter().all(|key| key["account"] == "acme"));
            assert!(w.relay.fail(&["account", "add", " ACME"]).contains("exists already"));
        },
    );
}

#[test]
fn a_blocked_key_ends_its_invite_and_its_gateway() {
    World::on_each_store(
        |relay| relay.with("enrolment", "invite"),
        |w| {
            let code = w.relay.json(&["invite"])["code"].as_str().unwrap().to_owned();
            let (spammer, _) = w.join(&code, &["offers"]);
            w.relay.json(&["block", "offers"]);
            assert_eq!(w.join(&code, &[]).1, "blocked");
            assert_eq!(
                Peer::connect(&w.relay, &spammer.passport).enrol(&Passport::generate(), Some(&code), &[]),
                "blocked"
            );
        },
    );
}

#[test]
fn a_gateway_that_enrolled_by_itself_moves_to_an_account_with_its_waiting_mail() {
    World::on_each_store(
        |relay| relay,
        |w| {
            drop(w.peer());
            assert_eq!(w.relay.send(&Letter::new(ANN, "Hello")), 250);
            let (invite, mut peer) = (w.relay.add_account("acme", &[]), Peer::connect(&w.relay, &w.support));
            assert_eq!(peer.enrol(&w.support, Some(&invite), &["support"]), "");
            assert_eq!(w.account("acme")["spoolBytes"], w.relay.json(&["status"])["spooledBytes"]);
            peer.take();
            until("its bytes to be given back", || holds(w.account("acme")["spoolBytes"] == 0));
        },
    );
}

#[test]
fn allowances_are_the_accounts_start_small_and_can_be_set() {
    World::on_each_store(
        |relay| relay.with("accounts.cold_per_day", 10),
        |w| {
            let invite = w.relay.add_account("acme", &[]);
            let [mut first, mut second] = [(); 2].map(|()| w.join(&invite, &[]).0);
            assert_eq!(
                [write(&mut first, ANN), write(&mut second, ANN), write(&mut first, BOB)],
                [Queued, Queued, Deferred]
            );
            assert_eq!(w.peer().write_to(ANN), Queued, "another account has its own");
            w.relay.json(&["account", "set", "acme", "--cold-per-day", "30"]);
            assert_eq!(first.close_code(), 1012, "so that its gateway sends what has waited");
            let statuses: Vec<_> = (0..29).map(|_| write(&mut second, BOB)).collect();
            assert_eq!((statuses[27], statuses[28]), (Queued, Deferred));
            assert_eq!(
                w.relay.json(&["account", "set", "acme", "--cold-per-day", "default"])["allowances"]["coldPerDay"],
                2
            );
        },
    );
}

#[test]
fn a_full_spool_stops_only_its_own_account() {
    World::on_each_store(
        |relay| relay,
        |w| {
            drop((w.join(&w.relay.add_account("acme", &[]), &["a", "b"]), w.peer()));
            w.relay.json(&["account", "set", "acme", "--quota-bytes", "100"]);
            let send = |to: &str| w.relay.send(&Letter::new(ANN, "Hello").to(&[to]));
            assert_eq!(["a@example.test", "b@example.test", SUPPORT].map(send), [250, 452, 250]);
        },
    );
}

#[test]
fn a_suspension_holds_what_is_queued_until_the_account_is_resumed() {
    World::on_each_store(
        |relay| relay,
        |w| {
            let invite = w.relay.add_account("acme", &[]);
            let (mut peer, _) = w.join(&invite, &["support"]);
            w.mailbox.set_down(true);
            assert_eq!(peer.write_to(ANN), Queued);
            w.relay.json(&["account", "suspend", "acme", "--reason", "unpaid"]);
            until("the hold", || holds(w.relay.json(&["queue"])[0]["lastError"].to_string().contains("unpaid")));
            w.mailbox.set_down(false);
            let refused = peer.submit("next", &Letter::new(SUPPORT, "Hello").to(&[BOB])).remove(0);
            assert!(refused.status == Deferred && refused.detail.contains("unpaid"), "{refused:?}");
            assert_eq!((w.relay.send(&Letter::new(ANN, "Hello")), &*w.join(&invite, &[]).1), (450, "account_stopped"));
            assert_eq!(
                Peer::connect(&w.relay, &Passport::generate()).log_in(&[]),
                "invite_required",
                "from the same address"
            );
            assert!(w.mailbox.all().is_empty());
            w.relay.json(&["account", "resume", "acme"]);
            w.mailbox.wait_for(ANN, 1);
        },
    );
}

#[test]
fn a_removed_account_frees_its_names_and_its_keys_do_not_return() {
    World::on_each_store(
        |relay| relay.with("enrolment", "invite"),
        |w| {
            let invite = w.relay.add_account("acme", &["--domain", "acme.test"]);
            let (mut peer, _) = w.join(&invite, &["support", "support@acme.test"]);
            assert_eq!(w.relay.send(&Letter::new(ANN, "Hello")), 250);
            assert!(w.relay.fail(&["account", "remove", "acme"]).contains("still waits"));
            until("its trail", || holds(w.relay.json(&["trace", ANN]).to_string().contains("acme")));
            w.relay.json(&["account", "remove", "acme", "--force"]);
            assert!(w.mailbox.wait_for(ANN, 1).text().contains("no longer exists"));
            until("its socket to close", || peer.read().err());
            let mut peer = Peer::connect(&w.relay, &peer.passport);
            assert_eq!(peer.enrol(&peer.passport.clone(), Some(&invite), &[]), "invite_required");
            assert!(w.relay.json(&["trace", ANN]).to_string().contains("acme (removed)"));
            assert_eq!(
                w.join(&w.relay.add_account("next", &["--domain", "acme.test"]), &["support", "support@acme.test"]).1,
                ""
            );
        },
    );
}

#[test]
fn reserved_names_are_refused_unless_approved_or_held_before() {
    let w = World::new();
    let mut peer = Peer::logged_in(&w.relay, &w.support, &["acme"]);
    assert_eq!(peer.log_in(&["acme", "paypal", "service.paypal"]), "reserved reserved");
    w.relay.json(&["alias", "approve", "paypal", &w.support.public_key().to_string()]);
    let relay = w.relay.kill().with("accounts.reserved_names", json!(["*", "acme"])).start();
    assert_eq!(Peer::connect(&relay, &w.support).log_in(&["acme", "paypal", "acme-help"]), "reserved");
}

#[test]
fn a_program_signs_a_customer_up_and_finds_a_mails_path_without_its_content() {
    World::on_each_store(
        |relay| relay,
        |w| {
            let token = format!("Bearer {}", w.relay.json(&["token", "create", "shop"])["token"].as_str().unwrap());
            let call = |method, path: &str, body: serde_json::Value| {
                let headers = [("Authorization", &*token), ("Content-Type", "application/json")];
                fetch(method, &format!("http://127.0.0.1:{}/v1{path}", w.relay.http_port), &headers, body.to_string())
            };
            let added = call("POST", "/accounts", json!({"name": "acme", "domains": ["Acme.test"], "expires": "1h"}));
            assert_eq!(added.status, 201, "{added:?}");
            let (mut peer, refusals) = w.join(added.json()["invite"].as_str().unwrap(), &["support@acme.test"]);
            assert_eq!(refusals, "");
            for (method, path, body, status) in [
                ("POST", "/accounts", json!({"name": "rival", "domains": ["acme.test"]}), 422),
                ("GET", "/accounts/rival", json!({}), 404),
                ("POST", "/accounts", json!({"nam": 1}), 422),
                ("PATCH", "/accounts/acme", json!({"mailPerDay": -1}), 422),
            ] {
                let answer = call(method, path, body);
                assert!(answer.status == status && answer.json()["error"].is_string(), "{answer:?}");
            }
            assert_eq!(call("PATCH", "/accounts/acme", json!({"contact": BOB})).json()["contact"], BOB);
            assert_eq!(call("GET", "/domains/acme.test", json!({})).json()["records"][0]["type"], "MX");

            w.mailbox.refuse(ANN, 550);
            peer.offer(&Letter::new("support@acme.test", "Secret").to(&[ANN]).header("Message-ID", "<One@acme.test>"));
            for query in ["one@acme.test", ANN, "support@acme.test"] {
                let found = until("its path", || {
                    Some(call("GET", &format!("/mail?q={query}"), json!({}))).filter(|it| it.text.contains("550"))
                });
                let steps = &found.json()["items"][0]["steps"];
                assert_eq!([&steps[0]["step"], &steps[1]["step"]], ["cold", "bounced"]);
                assert!(!found.text.contains("Secret") && !found.text.contains(ANN));
            }
            assert_eq!(call("GET", "/accounts", json!({})).json()["items"][0]["usage"]["bounced"], 1);
            w.relay.json(&["token", "revoke", "shop"]);
            assert_eq!(call("GET", "/accounts", json!({})).status, 401);
        },
    );
}
