use serde_json::json;

use super::*;

const TABLES: &[&str] = &["identit", "memor"];

fn two_anns() -> (Gateway, String, String) {
    let g = Gateway::new();
    let (primary, secondary) = (add(&g, "A. Archer", "unknown", ANN_AT_WORK), add(&g, "Ann Archer", "family", ANN));
    g.run(&["identity", "edit", &primary, "--style", "formality=1"]);
    g.run(&["identity", "edit", &secondary, "--style", "formality=0", "--style", "emoji=1", "--attribute", "desk=4"]);
    (g, primary, secondary)
}

#[test]
fn a_merge_does_what_its_dry_run_showed() {
    let (g, primary, secondary) = two_anns();
    let before = dump(&g, TABLES);
    let mut preview = g.json(&["identity", "merge", &primary, &secondary, "--dry-run"]);
    assert_eq!(dump(&g, TABLES), before);
    preview["dryRun"] = false.into();
    assert_eq!(g.json(&["identity", "merge", &primary, &secondary]), preview);

    let ann = show(&g, ANN);
    assert_eq!((ann["id"].to_string(), &ann["role"]), (primary, &json!("family")));
    assert_eq!((&ann["style"], &ann["attributes"]), (&json!({"formality": 1.0, "emoji": 1.0}), &json!({"desk": 4})));
    assert!(g.fail(&["identity", "show", &secondary]).contains("no identity"));
}

#[test]
fn a_merge_that_fails_midway_changes_nothing() {
    let (g, primary, secondary) = two_anns();
    let before = dump(&g, TABLES);
    // By then the memories and bindings have moved.
    let fault = "CREATE TRIGGER fault BEFORE DELETE ON identities BEGIN SELECT raise(FAIL, 'the disk broke'); END";
    hub(&g).execute_batch(fault).unwrap();
    assert!(g.fail(&["identity", "merge", &primary, &secondary]).contains("the disk broke"));
    assert_eq!(dump(&g, TABLES), before);
}
