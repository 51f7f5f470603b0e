//! The loop, its limits, and grants.

use super::*;

#[test]
fn silence_is_a_call_and_no_word() {
    let g = Gateway::started();
    g.send(&Letter::new(ANN, order("no_reply", json!({"reason": "only thanks"}))));
    g.settle();
    assert_eq!((g.mailbox.to(ANN).len(), g.model.requests().len()), (0, 1));
    assert_eq!(g.last_thread()[0]["calls"][0]["arguments"]["reason"], "only thanks");
    g.model.script(|_| Some(json!({"content": "NO_REPLY"})));
    assert_has(&g.ask(&Letter::new(ANN, "Hello")).text(), "NO_REPLY");
}

#[test]
fn past_the_limit_on_turns_the_model_is_told_to_answer() {
    let g = Gateway::new().with("tools.max_turns", 2).start();
    let calls = [0; 3].map(|_| ("glob", json!({"pattern": "*"})));
    let results = g.calls(&Letter::new(OWNER, "Look"), &calls);
    assert_eq!(results[..2], ["No file matches."; 2]);
    assert_has(&results[2], "Answer now");
    assert_eq!(g.mailbox.to(OWNER).len(), 1);
}

#[test]
fn a_model_that_never_stops_fails_its_run_and_its_calls_are_on_record() {
    let g = Gateway::new().with("tools.max_turns", 1).start();
    g.model.script(|_| Some(calling("glob", json!({"pattern": "*"}))));
    g.send(&Letter::new(ANN, "Hello"));
    g.mailbox.wait_for(OWNER, 1);
    g.settle();
    assert_eq!((g.model.requests().len(), g.mailbox.to(ANN).len()), (3, 0));
    assert_eq!(g.last_thread()[0]["calls"].as_array().unwrap().len(), 3);
}

#[test]
fn calls_past_the_run_s_time_or_a_turn_s_number_are_refused() {
    let g = Gateway::new().with("tools.calls_per_turn", 2).start();
    let three = Letter::new(OWNER, order("glob", json!({"pattern": "*"})).repeat(3));
    assert_has(&g.result_of(&three), "at most 2 calls");
    let g = g.kill().with("tools.run_time", "0s").start();
    assert_has(&g.call(OWNER, "glob", json!({"pattern": "*"})), "Answer now");
}

#[test]
fn bad_arguments_go_back_to_the_model_and_loose_ones_are_understood() {
    let g = Gateway::started();
    let note = g.note("7");
    assert_has(&g.call(OWNER, "read_file", json!({"file": "7"})), "missing field `path`");
    assert_eq!(g.call(OWNER, "read_file", json!({"path": 7, "offset": "4"})), note.replace("WORD", ""));
}

#[test]
fn by_default_a_stranger_is_offered_and_granted_nothing_harmful() {
    let g = Gateway::started();
    let note = g.note("note");
    let calls = [
        ("read_file", json!({"path": "note"})),
        ("write_file", json!({"path": "note", "content": ""})),
        ("edit_file", json!({"path": "note", "old_text": "W", "new_text": ""})),
        ("glob", json!({"pattern": "*"})),
        ("search", json!({"query": "W"})),
        ("shell", json!({"command": "cat note"})),
    ];
    for letter in [Letter::new(EVE, "Hello"), Letter::new(OWNER, "Hello").forged()] {
        g.calls(&letter, &calls).iter().for_each(|result| assert_has(result, NOT_GRANTED));
        assert!(g.offered().iter().all(|tool| calls.iter().all(|(refused, _)| tool != refused)));
    }
    assert_has(&g.call(OWNER, "shell", json!({"command": "cat note"})), NOT_GRANTED);
    assert_eq!(g.call(OWNER, "read_file", json!({"path": "note"})), note);
}

#[test]
fn a_grant_follows_the_proven_role_and_an_edit_applies_at_once() {
    let g = with_tools(json!({"files": ["friend"]})).start();
    g.run(&["identity", "add", "Ann", "--role", "friend", "--channel", &format!("email:{ANN}")]);
    let (note, read) = (g.note("note"), order("read_file", json!({"path": "note"})));
    assert_eq!(g.result_of(&Letter::new(ANN, &read)), note);
    assert_has(&g.result_of(&Letter::new(ANN, &read).forged()), NOT_GRANTED);
    assert_has(&g.result_of(&Letter::new(BOB, &read)), NOT_GRANTED);
    g.set_profile("tools", json!({"files": ["friend"], "read_file": false}));
    until("the edit to apply", || holds(g.result_of(&Letter::new(ANN, &read)).contains(NOT_GRANTED)));
}

#[test]
fn info_shows_who_may_do_what_and_doctor_names_a_misspelt_tool() {
    let g = with_tools(json!({"shell": {"approval": false}, "files": ["family"], "web_fech": false}));
    let access = &g.json(&["persona", "info", "support"])["access"];
    assert_eq!(access["shell"], "admin, without approval");
    assert_eq!(access["glob"], "admin, family");
    assert_eq!(access["send_email"], "anyone as the reply; otherwise admin");
    assert_has(&g.run(&["persona", "info", "support"]), "nobody (not set up)");
    assert_has(&g.fail(&["doctor"]), "sets web_fech, which is no tool");
    g.set_profile("tools", json!({"shell": ["boss"]}));
    assert_has(&g.fail(&["doctor"]), "tools.shell: \"boss\" is not one of");
}
