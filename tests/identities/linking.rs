use super::*;

fn claim(g: &Gateway, address: &str) -> String {
    g.ask(&follow_up(&format!("\"ARCHER, Ann\" <{address}>"))).text()
}

fn started_with_ann(g: Gateway) -> (Gateway, String) {
    add(&g, "Ann Archer", "family", ANN);
    let g = g.start();
    let secret = ann_tells(&g);
    (g, secret)
}

fn codes(g: &Gateway) -> Vec<String> {
    g.settle();
    let code = |mail: testkit::Delivery| Some(mail.text().split("/link ").nth(1)?.chars().take(8).collect());
    g.mailbox.to(ANN).into_iter().filter_map(code).collect()
}

fn link(g: &Gateway, from: &str, argument: &str) -> String {
    g.ask(&Letter::new(from, format!("/link {argument}"))).text()
}

#[test]
fn a_name_match_grants_nothing_until_the_operator_confirms() {
    let (g, secret) = started_with_ann(Gateway::new().with("identities.announce", true));
    assert!(!claim(&g, ANN_AT_WORK).contains(&secret) && !claim(&g, EVE).contains(&secret));
    assert_eq!(show(&g, EVE)["channels"][0]["claims"], show(&g, ANN)["id"]);
    assert_eq!(show(&g, EVE)["role"], "unknown");
    assert!(until("the notice", || g.notices("new sender").pop()).text().contains("claims to be Ann Archer"));

    assert_eq!(g.json(&["identity", "confirm", ANN_AT_WORK])["role"], "family");
    g.run(&["identity", "confirm", EVE, "--reject"]);
    assert!(claim(&g, ANN_AT_WORK).contains(&secret) && !claim(&g, EVE).contains(&secret));
    link(&g, EVE, ANN);
    assert!(codes(&g).is_empty(), "a refused claim got a code");
}

#[test]
fn a_name_that_two_bear_links_to_neither() {
    let (g, _) = started_with_ann(Gateway::new());
    add(&g, "Ann Archer", "friend", BOB);
    claim(&g, EVE);
    assert!(show(&g, EVE)["channels"][0]["claims"].is_null());
}

#[test]
fn a_household_trusts_names_but_not_an_admins_or_a_strangers() {
    let (g, secret) = started_with_ann(Gateway::new().with("identities.trust_names", true));
    assert!(claim(&g, ANN_AT_WORK).contains(&secret));
    for role in ["admin", "unknown"] {
        g.run(&["identity", "set-role", ANN, role]);
        assert!(!claim(&g, &format!("{role}@example.org")).contains(&secret), "{role}");
    }
}

#[test]
fn a_code_proves_both_channels_and_works_only_for_who_asked() {
    let (g, secret) = started_with_ann(Gateway::new());
    claim(&g, ANN_AT_WORK);
    claim(&g, EVE);
    let asked = g.model.requests().len();
    let answer = link(&g, ANN_AT_WORK, "");
    let code = codes(&g).pop().unwrap();
    assert!(!answer.contains(&code));
    assert_eq!(link(&g, BOB, "nobody@example.org"), answer, "the answer tells who is known");
    assert!(link(&g, EVE, &code).contains("wrong"));
    assert!(g.ask(&Letter::new(ANN_AT_WORK, format!("/link {code}")).forged()).text().contains("not proven"));
    assert!(link(&g, ANN_AT_WORK, &code).contains("now linked"));
    assert_eq!(g.model.requests().len(), asked);
    assert!(claim(&g, ANN_AT_WORK).contains(&secret) && !claim(&g, EVE).contains(&secret));
}

#[test]
fn a_code_lapses_after_five_guesses_or_in_time() {
    let (g, _) = started_with_ann(Gateway::new());
    link(&g, EVE, ANN);
    for _ in 0..5 {
        link(&g, EVE, "1");
    }
    assert!(link(&g, EVE, &codes(&g)[0]).contains("wrong"));
    let g = g.kill().with("identities.code_lifetime", "1ms").start();
    link(&g, EVE, ANN);
    assert!(link(&g, EVE, &codes(&g)[1]).contains("expired"));
}

#[test]
fn strangers_cannot_flood_someone_with_codes() {
    let (g, _) = started_with_ann(Gateway::new().with("limits.enabled", false));
    g.ask(&Letter::new(EVE, format!("/link {ANN}")).forged());
    assert!(codes(&g).is_empty());
    for n in 0..6 {
        link(&g, &format!("stranger{n}@example.org"), ANN);
    }
    assert_eq!(codes(&g).len(), 3);
}
