//! Earlier calls in a prompt, and `search_email`.

use super::*;

/// The ids of the calls, and of the results, in the last request.
fn pairs(g: &Gateway) -> (Vec<Value>, Vec<Value>) {
    let messages = g.last_request()["messages"].as_array().unwrap().clone();
    let calls = messages.iter().filter_map(|message| message["tool_calls"].as_array()).flatten();
    let results = messages.iter().filter_map(|message| message.get("tool_call_id"));
    (calls.map(|call| call["id"].clone()).collect(), results.cloned().collect())
}

/// From now on a reply holds nothing of a result, so that only the result itself can show up later.
fn discreet(g: Gateway) -> Gateway {
    g.model.script(|request| (!results_in(request).is_empty()).then(|| json!({"content": "I have looked."})));
    g.start()
}

#[test]
fn a_call_returns_with_its_result_and_thread_show_has_both() {
    let g = discreet(Gateway::new());
    let note = g.note("note");
    let reply = g.ask(&Letter::new(OWNER, order("read_file", json!({"path": "note"}))));
    g.ask(&Letter::new(OWNER, "And?").answering(&reply));
    let roles: Vec<_> = g.last_request()["messages"].as_array().unwrap().iter().map(|m| m["role"].clone()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(results_in(&g.last_request()), [note.as_str()]);
    g.settle();
    let shown = g.run(&["thread", "show", g.list(&["thread", "list"])[0]["id"].as_str().unwrap()]);
    assert!(shown.contains("read_file") && shown.contains(&note), "{shown}");
}

#[test]
fn history_is_trimmed_by_whole_pairs() {
    let g = discreet(Gateway::new().with("prompt.history", 1200));
    fs::write(g.own_file("long"), "word ".repeat(2000)).unwrap();
    let read = order("read_file", json!({"path": "long"})).repeat(2);
    g.model.script(|request| {
        let is_result = request["messages"].as_array().unwrap().last().unwrap()["role"] == "tool";
        is_result.then(|| json!({"content": "I have looked."}))
    });
    let mut reply = g.ask(&Letter::new(OWNER, &read));
    for _ in 0..4 {
        reply = g.ask(&Letter::new(OWNER, &read).answering(&reply));
    }
    g.ask(&Letter::new(OWNER, "And?").answering(&reply));
    let (calls, results) = pairs(&g);
    assert!(calls == results && (1..10).contains(&calls.len()), "{calls:?} {results:?}");
    assert!(results_in(&g.last_request()).concat().len() < 1200 * 4);
}

#[test]
fn a_result_is_not_shown_to_one_who_could_not_have_had_it() {
    let g = discreet(Gateway::new());
    let note = g.note("note");
    let reply = g.ask(&Letter::new(OWNER, order("read_file", json!({"path": "note"}))).header("Cc", BOB));
    for letter in [
        Letter::new(BOB, "What did it say?"),
        Letter::new(OWNER, "What did it say?").forged(),
        Letter::new(OWNER, "Tell Eve").header("Cc", EVE),
    ] {
        g.ask(&letter.answering(&reply));
        assert!(!g.last_request().to_string().contains(&note));
    }
}

#[test]
fn a_result_is_not_shown_to_a_party_whom_its_run_was_not_for() {
    let (g, secret) = (discreet(Gateway::new()), word());
    g.ask(&Letter::new(ANN, format!("My invoice is {secret}")));
    // In Bcc, the persona replies to the sender alone, so Bob is party to the mail and not in the audience.
    let blind = Letter::new(OWNER, order("search_email", json!({"query": "invoice"}))).header("To", BOB);
    let reply = g.ask(&blind);
    assert_has(&results_in(&g.last_request())[0], &secret);
    g.ask(&Letter::new(OWNER, "Bob is here now").header("Cc", BOB).answering(&reply));
    assert!(!g.last_request().to_string().contains(&secret));
}

#[test]
fn a_search_finds_only_what_its_audience_was_party_to() {
    let (g, anns, bobs) = (Gateway::started(), word(), word());
    g.ask(&Letter::new(ANN, format!("My invoices: {anns}")));
    for _ in 0..3 {
        g.ask(&Letter::new(BOB, format!("Invoice, invoice: {bobs}")));
    }
    g.settle();
    let sees = |letter: Letter| {
        let found = g.result_of(&letter);
        [&anns, &bobs].map(|word| found.contains(word))
    };
    let search = order("search_email", json!({"query": "invoice", "limit": 1}));
    assert_eq!(sees(Letter::new(ANN, &search).header("Subject", "Again")), [true, false]);
    assert_eq!(sees(Letter::new(EVE, &search)), [false, false]);
    let newest = order("search_email", json!({"limit": 30}));
    assert_eq!(sees(Letter::new(ANN, &newest).header("Reply-To", EVE).forged()), [false, false]);
    assert_eq!(sees(Letter::new(OWNER, &newest).header("Cc", BOB)), [false, true]);
    assert_eq!(sees(Letter::new(OWNER, &newest)), [true, true]);
    let id = g.call(OWNER, "search_email", json!({"from": "BOB@"})).split('"').nth(1).unwrap().to_owned();
    assert_has(&g.call(BOB, "search_email", json!({"id": id})), &bobs);
    assert_eq!(g.call(ANN, "search_email", json!({"id": id})), "Nothing was found.");
}

#[test]
fn any_query_is_words_and_never_syntax() {
    let (g, mark) = (Gateway::started(), word());
    g.ask(&Letter::new(ANN, format!("Herr Müller zog am 2026-05-01 nach 東京都. {mark}")));
    g.settle();
    let found = |arguments| g.call(OWNER, "search_email", arguments).contains(&mark);
    for query in ["MULLER", "2026-05-01", "東京", "\"zog* NEAR( -x: OR"] {
        assert!(found(json!({"query": query, "from": ANN})), "{query}");
    }
    assert!(found(json!({"from": ANN, "since": "2020-01-01"})));
    assert!(!found(json!({"from": ANN, "before": "2020-01-01T00:00:00Z"})));
    assert_has(&g.call(OWNER, "search_email", json!({"since": "Monday"})), "write a date as");
}
