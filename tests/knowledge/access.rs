use super::*;

fn limited(g: Gateway) -> (Gateway, String) {
    let secret = word();
    g.write_article("Trade/discounts.md", format!("# Discounts\n\nThe trade discount code is {secret}."));
    g.run(&["knowledge", "limit", "trade/", "customer,family"]);
    let g = g.start();
    g.ask(&Letter::new(ANN, "Hello"));
    g.run(&["identity", "set-role", ANN, "customer"]);
    (g, secret)
}

#[test]
fn a_limited_folder_is_told_only_if_every_reader_has_a_role() {
    for (g, secret) in [limited(Gateway::new().with("prompt.memory", 0)), limited(large_desk())] {
        let question = "What is the trade discount code?";
        let asks = [
            question.into(),
            search_call(json!({"query": question})),
            search_call(json!({"file": "Trade/discounts.md"})),
        ];
        for text in &asks {
            let is_told = |letter: Letter| g.ask(&letter).text().contains(&secret);
            assert!(is_told(Letter::new(ANN, text)) && is_told(Letter::new(OWNER, text)), "{text}");
            assert!(!is_told(Letter::new(BOB, text)), "a stranger: {text}");
            assert!(!is_told(Letter::new(ANN, text).header("Cc", BOB)), "with a stranger in copy: {text}");
            assert!(!is_told(Letter::new(OWNER, text).header("Cc", BOB)), "an admin with one: {text}");
        }
        assert!(!g.run(&["prompt", question, "--from", ANN, "--unproven"]).contains(&secret));
        g.run(&["knowledge", "limit", "trade", "anyone"]);
        assert!(g.run(&["prompt", question, "--from", BOB]).contains(&secret));
    }
}

#[test]
fn a_deployment_keeps_its_blueprints_limits_and_a_misspelt_one_is_reported() {
    let (g, secret) = limited(Gateway::new());
    g.run(&["persona", "deploy", "support", "JoJo", "--alias", "jojo"]);
    let prompt = |from| g.run(&["prompt", "--persona", "jojo", "--from", from]);
    assert!(prompt(ANN).contains(&secret) && !prompt(BOB).contains(&secret));
    assert!(g.run(&["knowledge", "list", "--persona", "jojo"]).contains("blueprint Support"));
    g.run(&["knowledge", "limit", "trade", "anyone", "--persona", "support"]);
    assert!(prompt(BOB).contains(&secret), "the limit must be inherited, and not copied");
    assert!(g.fail(&["knowledge", "limit", "trade", "custmer", "--persona", "support"]).contains("custmer"));
    g.set_profile("knowledgeAccess", json!({"traed": ["customer"]}));
    assert!(
        String::from_utf8(g.command(&["doctor"]).output().unwrap().stdout)
            .unwrap()
            .contains("\"traed\", which holds nothing")
    );
}
