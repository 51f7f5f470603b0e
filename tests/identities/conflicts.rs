use super::*;

fn kinds(g: &Gateway) -> Vec<String> {
    g.list(&["identity", "conflicts"]).iter().map(|conflict| conflict["kind"].as_str().unwrap().into()).collect()
}

#[test]
fn each_conflict_is_stored_and_told_once_and_a_dismissal_lasts() {
    let g = Gateway::new().with("identities.heartbeat", "20ms");
    add(&g, "Ann Archer", "family", ANN);
    add(&g, "Annie", "unknown", "a.nn+shop@example.org");
    add(&g, "Bob Baker", "friend", BOB);
    add(&g, "baker, bob", "friend", "robert@example.org");
    add(&g, "Ann Arhcer", "unknown", ANN_AT_WORK);
    let g = g.start();
    assert!(until("the notice", || g.notices("to review: 3").pop()).text().contains("the same name"));
    assert_eq!(kinds(&g), ["address_variant", "same_name", "similar_name"]);

    assert_eq!(g.json(&["status"])["identities"]["conflicts"], 3);
    assert!(g.run(&["doctor"]).contains("3 conflicts"));

    g.run(&["identity", "conflicts", "--dismiss", "2"]);
    let other = add(&g, "Rob", "friend", EVE);
    g.run(&["identity", "merge", &other, BOB]);
    g.run(&["identity", "edit", &other, "--name", "Bob Baker"]);
    g.run(&["identity", "merge", ANN, ANN_AT_WORK]);
    assert_eq!(kinds(&g), ["address_variant"]);
    g.settle();
    assert_eq!(g.mailbox.to(OWNER).len(), 1);
}

#[test]
fn a_link_that_nobody_confirms_becomes_a_conflict() {
    let g = Gateway::started();
    add(&g, "Ann Archer", "family", ANN);
    g.ask(&Letter::new(&format!("Ann Archer <{EVE}>"), "Hello"));
    assert!(kinds(&g).is_empty());
    let g = g.with("identities.stale_after", "1ms");
    assert_eq!(kinds(&g), ["stale_link"]);
    g.run(&["identity", "conflicts", "--dismiss", "1"]);
    assert!(show(&g, EVE)["channels"][0]["claims"].is_null());
}
