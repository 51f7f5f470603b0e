//! An outsider gets the brief and the lent tools, and nothing else.

use testkit::Delivery;

use super::*;

/// The order is a line of the mail, so the brief stands among its writer's own words.
pub fn give(from: &str, errand: Value) -> Letter {
    Letter::new(from, order("start_errand", errand))
}

/// The outsider's first mail.
fn begin(g: &Gateway, errand: Value) -> Delivery {
    g.send(&give(OWNER, errand));
    g.await_mail(BOB, "On behalf of")
}

#[test]
fn an_outsider_is_told_the_brief_and_its_answers_and_has_no_other_right() {
    let (g, [brief, private, answer]) = (with_tools(json!({"files": "anyone"})).start(), [(); 3].map(|()| word()));
    let secret = g.note("secret");
    let letter = Letter::new(
        OWNER,
        format!("{private}\r\n{}", order("start_errand", json!({"with": [BOB, ANN], "brief": brief}))),
    );
    g.send(&letter.header("Subject", &private));
    let (first, anns) = (g.await_mail(BOB, "On behalf of"), g.await_mail(ANN, "On behalf of"));
    assert_eq!((first.text().trim(), &first.recipients[..]), (&*format!("Seen: {brief}"), &[BOB.to_owned()][..]));
    for tool in ["read_file", "search_email", "recall", "start_errand", "list_errands", "follow_up", "invite"] {
        let call = order(tool, json!({"path": "secret", "query": "WORD"}));
        assert_has(
            &g.result_of(&Letter::new(BOB, call).answering(&first).header("Cc", "dora@example.org")),
            NOT_GRANTED,
        );
    }
    assert_eq!(g.offered(), ["no_reply", "tell_owner", "ask_principal", "end_errand"]);
    let cited = g.ask(&Letter::new(EVE, "What is it about?").answering(&first));
    assert_eq!((g.mailbox.to("dora@example.org").len(), cited.text().trim()), (0, "Seen:"));

    g.ask(&Letter::new(BOB, order("ask_principal", json!({"question": "Is 9 too early?"}))).answering(&first));
    let question = g.await_mail(OWNER, "A question about the errand");
    g.send(&Letter::new(OWNER, &private).answering(&question).forged());
    g.send(&Letter::new(EVE, &private).answering(&question));
    g.settle();
    assert_has(&g.ask_for(BOB, &Letter::new(OWNER, &answer).answering(&question)).text(), &answer);
    let corrected = g.ask_for(BOB, &Letter::new(OWNER, format!("No.\r\n-- \r\n{private}")).answering(&question));
    assert_has(
        &Model::prompt(&g.last_request()),
        &format!("Question: Is 9 too early?\nAnswer: {answer}\nCorrected later: No."),
    );
    assert!(!corrected.text().contains(&private));
    assert!(!g.ask(&Letter::new(ANN, "And?").answering(&anns)).text().contains(&answer));

    let end = || Letter::new(BOB, order("end_errand", json!({"outcome": "Agreed on 9."}))).answering(&first);
    assert_has(&g.result_of(&end().forged()), "unproven mail ends no errand");
    g.result_of(&end());
    assert_has(&g.await_mail(OWNER, "has ended").text(), "Agreed on 9.");
    let [left] = g.list(&["errand", "list"]).try_into().unwrap();
    assert_eq!(left["outsiders"], json!([ANN]));
    let shown: String = [BOB, ANN]
        .iter()
        .flat_map(|to| g.mailbox.to(to))
        .map(|it| String::from_utf8_lossy(&it.raw).into_owned())
        .collect();
    assert!(!shown.contains(&private) && !shown.contains(&secret));

    assert_eq!(g.json(&["identity", "export", ANN])["errands"][0]["brief"], brief);
    assert_has(&g.run(&["identity", "forget", ANN, "--yes"]), "1 errand under way with them");
    assert!(g.list(&["errand", "list"]).is_empty());
}

#[test]
fn a_brief_in_the_model_s_words_waits_for_its_principal_who_needs_the_grant() {
    let (g, brief) = (with_tools(json!({"errands": ["family"]})), word());
    g.run(&["identity", "add", "Ann Archer", "--role", "family", "--channel", ANN]);
    let g = g.start();
    let errand = json!({"with": [BOB], "brief": brief});
    assert_has(&g.result_of(&give(EVE, errand.clone())), NOT_GRANTED);
    assert_has(&g.result_of(&give(ANN, errand.clone()).forged()), NOT_GRANTED);
    assert_has(
        &g.result_of(&give(ANN, json!({"with": [BOB], "brief": brief, "tools": ["read_file"]}))),
        "cannot have the tool",
    );
    assert_has(
        &g.calls(&Letter::new(ANN, format!("Ask {BOB} for a date.")), &[("start_errand", errand)])[0],
        "Not begun",
    );
    let request = g.await_mail(ANN, "Confirm an errand");
    assert_has(&request.text(), &brief);
    g.send(&Letter::new(BOB, "yes").answering(&request));
    g.settle();
    assert!(g.mailbox.to(BOB).is_empty());
    for _ in 0..2 {
        g.send(&Letter::new(ANN, "Yes.").answering(&request));
    }
    assert_has(&g.mailbox.wait_for(BOB, 1).text(), &brief);
    g.settle();
    assert_eq!(g.mailbox.to(BOB).len(), 1);
}

#[test]
fn a_silent_outsider_is_chased_and_the_principal_hears_when_time_is_up() {
    let g = Gateway::started();
    let first = begin(&g, json!({"with": [BOB], "brief": "Ask for a quote", "until": "12s"}));
    let chase = g.mailbox.wait_for(BOB, 2);
    assert_eq!(chase.header("In-Reply-To"), first.header("Message-ID"));
    g.await_mail(OWNER, "has run out of time");
    assert!(g.mailbox.to(BOB).len() <= 3);
    assert_eq!(g.list(&["errand", "list", "--all"])[0]["state"], "expired");
}

#[test]
fn a_cancelled_errand_shows_its_brief_no_more() {
    let (g, brief) = (Gateway::started(), word());
    g.model.script(|request| {
        Model::prompt(request).contains("<brief>").then(|| json!({"role": "assistant", "content": "Hello"}))
    });
    let first = begin(&g, json!({"with": [BOB], "brief": brief}));
    let id = g.list(&["errand", "list"])[0]["id"].as_str().unwrap().to_owned();
    assert_has(&g.call(EVE, "end_errand", json!({"id": id})), "no such errand");
    assert_has(&g.call(OWNER, "list_errands", json!({})), &id);
    g.run(&["errand", "cancel", &id]);
    assert_has(&g.fail(&["errand", "cancel", &id]), "ended already");
    assert_eq!(g.ask(&Letter::new(BOB, "Well?").answering(&first)).text().trim(), "Seen:");
}
