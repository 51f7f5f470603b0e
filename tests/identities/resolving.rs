use serde_json::json;

use super::*;

#[test]
fn newcomers_become_stubs_and_the_owner_hears_at_once_and_then_in_a_digest() {
    let g = Gateway::new().with("identities.announce", true).start();
    g.ask(&Letter::new(&format!("Bob Baker <{BOB}>"), "Hello"));
    assert_eq!((&show(&g, BOB)["name"], &show(&g, BOB)["role"]), (&json!("Bob Baker"), &json!("unknown")));
    assert!(until("the first notice", || g.notices("new sender").pop()).text().contains(BOB));
    for n in 0..60 {
        assert_eq!(g.send(&Letter::new(&format!("new{n}@example.org"), "Hello")), 250);
    }
    g.settle();
    assert_eq!(g.mailbox.to(OWNER).len(), 1);

    let g = g.kill().with("identities.digest", "1ms").start();
    let digest = until("the digest", || g.notices("60 new senders").pop()).text();
    assert!(digest.contains("new0@example.org") && digest.contains("and 10 more") && !digest.contains(BOB), "{digest}");
}

#[test]
fn machine_mail_makes_no_identity() {
    let g = Gateway::started();
    g.send(&Letter::new(BOB, "Away").header("Auto-Submitted", "auto-replied"));
    g.settle();
    assert!(g.fail(&["identity", "show", BOB]).contains("no identity"));
}

#[test]
fn a_role_counts_only_with_proof() {
    let g = Gateway::started();
    add(&g, "Bob Baker", "admin", BOB);
    let secret = ann_tells(&g);
    assert!(!g.ask(&follow_up(BOB).forged()).text().contains(&secret));
    assert!(g.ask(&follow_up(BOB)).text().contains(&secret));
}

#[test]
fn history_follows_a_person_to_their_other_address_until_it_is_unlinked() {
    let g = Gateway::started();
    let secret = ann_tells(&g);
    assert!(!g.ask(&follow_up(ANN_AT_WORK)).text().contains(&secret));
    g.run(&["identity", "link", ANN, " Email: Ann@Work.Example.org"]);
    assert!(g.ask(&follow_up(ANN_AT_WORK)).text().contains(&secret));
    g.run(&["identity", "unlink", ANN_AT_WORK]);
    assert!(!g.ask(&Letter::new(ANN_AT_WORK, "Again")).text().contains(&secret));
    assert_ne!(show(&g, ANN)["id"], show(&g, ANN_AT_WORK)["id"]);
}

#[test]
fn a_forgery_changes_no_name_and_makes_no_link() {
    let g = Gateway::new().with("identities.trust_names", true).start();
    add(&g, "Ann Archer", "family", ANN);
    let before = show(&g, ANN);
    g.ask(&Letter::new(&format!("Mallory <{ANN}>"), "Hello").forged());
    assert_eq!(show(&g, ANN), before);

    g.ask(&Letter::new(&format!("Ann Archer <{BOB}>"), "Hello").forged());
    assert_eq!((show(&g, ANN), &show(&g, BOB)["channels"][0]["claims"]), (before, &json!(null)));
    g.ask(&Letter::new(&format!("Bob Baker <{BOB}>"), "Hello"));
    g.ask(&Letter::new(&format!("Robert <{BOB}>"), "Hello"));
    assert_eq!(show(&g, BOB)["name"], "Bob Baker", "the first proven message names them");
}

#[test]
fn a_blocked_sender_gets_no_run_and_no_reply() {
    let g = Gateway::started();
    add(&g, "Eve", "blocked", EVE);
    assert_eq!([g.send(&Letter::new(EVE, "Hello")), g.send(&Letter::new(EVE, "Hello").forged())], [250, 250]);
    assert_eq!(g.send(&Letter::new("eve+again@example.org", "Hello")), 250);
    g.settle();
    assert!(g.model.requests().is_empty() && g.mailbox.all().is_empty());
    assert!(g.last_thread()[0].to_string().contains("blocked"));
}

#[test]
fn a_block_also_stops_what_is_queued() {
    let g = Gateway::started();
    g.model.stall(true);
    g.ask_stalled(&Letter::new(EVE, "Hello"));
    let g = g.kill();
    g.run(&["identity", "set-role", EVE, "BLOCKED"]);
    g.model.stall(false);
    let g = g.start();
    g.settle();
    assert_eq!((g.model.requests().len(), g.mailbox.to(EVE).len()), (1, 0));
}

#[test]
fn the_admin_role_follows_the_owner_setting() {
    let g = Gateway::new();
    assert_eq!(show(&g, OWNER)["role"], "admin");
    assert!(g.fail(&["identity", "set-role", OWNER, "blocked"]).contains("protege.toml"));
    assert!(g.fail(&["identity", "forget", OWNER, "--yes"]).contains("protege.toml"));
    let g = g.with("owner", BOB);
    assert_eq!((&show(&g, BOB)["role"], &show(&g, OWNER)["role"]), (&json!("admin"), &json!("stranger")));
}

#[test]
fn an_owner_who_is_set_later_is_the_one_at_the_console() {
    let g = Gateway::new().with("owner", Value::Null).start();
    g.ask(&Letter::new(&format!("Mallory <{BOB}>"), "Hello").forged());
    let g = g.kill().with("owner", BOB);
    let people = people(&g);
    assert_eq!((people.len(), &people[0]["name"], &people[0]["role"]), (1, &json!("Owner"), &json!("admin")));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let g = Gateway::new();
    add(&g, "Ann Archer", "family", ANN);
    add(&g, "Archer, Ann", "friend", BOB);
    let before = people(&g);
    for (arguments, cause) in [
        (&["add", "X", "--channel", EVE, "--channel", ANN][..], "belongs to Ann Archer"),
        (&["add", "X", "--channel", "telegram:@ann"], "numeric"),
        (&["add", "X", "--channel", "emial:a@b.test"], "none of the channels"),
        (&["add", " "], "empty"),
        (&["edit", ANN, "--style", "formality=7"], "between 0 and 1"),
        (&["edit", ANN, "--trait", "wit=1"], "openness"),
        (&["show", "ann archer"], "could be any of"),
        (&["link", ANN, BOB], "identity merge"),
        (&["merge", ANN, ANN], "both are"),
        (&["merge", ANN, "support"], "persona"),
        (&["forget", ANN], "--yes"),
    ] {
        let error = g.fail(&[&["identity"], arguments].concat());
        assert!(error.contains(cause), "{arguments:?}: {error}");
    }
    assert_eq!(people(&g), before);
}
