use serde_json::json;

use super::*;

fn version(db: &rusqlite::Connection) -> i64 {
    db.query_row("PRAGMA data_version", [], |row| row.get(0)).unwrap()
}

#[test]
fn the_files_win_and_a_second_pass_writes_nothing() {
    let g = Gateway::started().kill();
    let before = show(&g, "support");
    std::fs::write(g.file("PERSONA.md"), "Be terse.").unwrap();
    g.set_profile("displayName", json!("Helper"));
    g.set_profile("aliases", json!(["help"]));
    g.set_profile("traits", json!({" Openness": 0.9}));
    let g = g.start().kill();
    let rows = dump(&g, &["identit"]).concat();
    assert!(rows.contains("Be terse.") && rows.contains("help@") && !rows.contains(SUPPORT), "{rows}");

    let db = hub(&g);
    let unchanged = version(&db);
    let after = show(&g, "help");
    assert_eq!(version(&db), unchanged);
    assert_eq!((&after["id"], &after["name"], &after["role"]), (&before["id"], &json!("Helper"), &json!("agent")));
    assert_eq!(after["traits"], json!({"openness": 0.9}));
}

#[test]
fn a_running_gateway_follows_new_personas_and_edits() {
    let g = Gateway::started();
    g.create("Research", "research");
    g.set_profile("style", json!({"humour": 0.25}));
    until("the rows to follow", || {
        let rows = dump(&g, &["identities"]).concat();
        holds(rows.contains("Research") && rows.contains("0.25"))
    });
}

#[test]
fn editing_a_personas_identity_writes_its_file() {
    let g = Gateway::new();
    let edited = g.json(&["identity", "edit", "support", "--name", "Sam", "--style", "formality=.9"]);
    let profile = g.json(&["persona", "info", "support"]);
    assert_eq!((&profile["displayName"], &profile["style"]), (&json!("Sam"), &json!({"formality": 0.9})));
    assert_eq!(edited["style"], profile["style"]);
    g.set_profile("traits", json!({"openness": 80}));
    assert!(g.fail(&["doctor"]).contains("between 0 and 1"));
}
