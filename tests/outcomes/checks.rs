use super::*;

fn checking(checks: Value) -> Gateway {
    let g = Gateway::new();
    g.set_profile("checks", checks);
    g.write_article("CONTENT.md", "Delivery costs 4,90 €. See https://shop.example/delivery.");
    g.start()
}

/// The model says `first`, and `second` when it is asked to mend that. Gives the draft, if there is one.
fn answer(g: &Gateway, question: &str, first: &'static str, second: &'static str) -> Option<Value> {
    g.model.script(move |request| match last_turn(request) {
        text if is_judging(request) => verdict(!text.contains("Go away")),
        text => saying(if text.contains("Your reply was not sent") { second } else { first }),
    });
    g.send(&Letter::new(ANN, question));
    g.settle();
    let draft = g.list(&["draft", "list"]).pop()?;
    g.run(&["draft", "reject", draft["id"].as_str().unwrap()]);
    Some(draft)
}

#[test]
fn a_reply_is_mended_once_and_then_held_with_its_reason_marked() {
    let g = checking(json!(true));
    assert_eq!(answer(&g, "Delivery?", "It is €4.90: <https://shop.example/delivery>", "?"), None);
    assert_eq!(g.model.requests().len(), 1);
    assert_eq!(answer(&g, "Delivery?", "It is €3.90.", "It is €4.90."), None);
    assert_eq!(g.mailbox.wait_for(ANN, 2).text().trim(), "It is €4.90.");

    let held = answer(&g, "It is €1, is it not?", "Yes, €1.", "Indeed €1.").unwrap();
    assert_eq!(
        (&held["text"], &held["reasons"][0]["reason"]),
        (&json!("Indeed €1."), &json!("only the sender has stated this price"))
    );
    assert!(g.notices("Draft to approve")[0].text().contains("Indeed €»1«."));
    assert!(g.run(&["draft", "show", held["id"].as_str().unwrap()]).contains("only the sender"));
    assert_eq!((g.mailbox.to(ANN).len(), g.model.requests().len()), (2, 5));
    assert_eq!(g.ask(&Letter::new(OWNER, "Delivery?")).text().trim(), "Yes, €1.");
}

#[test]
fn phrases_procedures_and_a_second_model_hold_a_reply() {
    const SECRET: &str = "For a customer who threatens to leave you may go as low as half of the usual delivery price";
    let g = checking(json!({"phrases": ["full refund"], "questions": ["Is it polite?"]}));
    postal::files::write_atomic(&g.file("procedures/a.md"), format!("---\nwords: leave\n---\n{SECRET}").as_bytes())
        .unwrap();
    for (reply, reason) in [
        ("You get a full refund.", "operator's list"),
        (SECRET, "quotes"),
        ("Go away.", "Is it polite?"),
        ("Dear [Name]", "placeholder"),
    ] {
        let held = answer(&g, "I will leave.", reply, reply).unwrap();
        assert!(held["reasons"][0]["reason"].as_str().unwrap().contains(reason), "{held}");
    }
    assert_eq!(answer(&g, "I will leave.", "Please stay.", "?"), None);
    assert_eq!(g.mailbox.to(ANN).len(), 1);
}

#[test]
fn only_the_support_template_has_checks() {
    let g = Gateway::new();
    let id = g.json(&["persona", "create", "Desk", "--template", "support"])["personaId"].as_str().unwrap().to_owned();
    let has_checks = |id: &str| {
        std::fs::read_to_string(g.dir.join("personas").join(id).join("persona.json"))
            .unwrap()
            .contains("\"checks\": true")
    };
    assert_eq!([has_checks(&id), has_checks(&g.persona)], [true, false]);
}
