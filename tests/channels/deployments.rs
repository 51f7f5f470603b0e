use super::*;

fn deploy(g: &Gateway, name: &str) -> std::path::PathBuf {
    let made = g.json(&["persona", "deploy", "support", name, "--alias", &name.to_lowercase()]);
    assert_eq!(made["blueprint"], g.persona);
    g.dir.join("personas").join(made["personaId"].as_str().unwrap())
}

fn ask(g: &Gateway, alias: &str) -> String {
    g.ask(&Letter::new(ANN, "Hello").to(&[&format!("{alias}@{DOMAIN}")])).text()
}

#[test]
fn personality_is_copied_once_and_knowledge_and_tools_are_inherited() {
    let (g, [friendly, formal, hours, prices, own_prices]) = (Gateway::new(), [(); 5].map(|()| word()));
    fs::write(g.file("PERSONA.md"), &friendly).unwrap();
    let jojo = deploy(&g, "JoJo");
    fs::write(g.file("PERSONA.md"), &formal).unwrap();
    deploy(&g, "Steve");
    let g = g.start();
    fs::write(g.file("knowledge/CONTENT.md"), &hours).unwrap();
    fs::write(g.file("knowledge/prices.md"), &prices).unwrap();
    fs::write(jojo.join("knowledge/prices.md"), &own_prices).unwrap();
    let seen = |alias| {
        [&friendly, &formal, &hours, &prices, &own_prices].map({
            let reply = ask(&g, alias);
            move |word| reply.contains(word)
        })
    };
    assert_eq!(seen("jojo"), [true, false, true, false, true]);
    assert_eq!(seen("steve"), [false, true, true, true, false]);

    g.set_profile("tools", json!({"recall": false}));
    assert_eq!(g.json(&["persona", "info", "jojo"])["access"]["recall"], "nobody");
    let refusal = g.fail(&["persona", "delete", "support"]);
    assert!(refusal.contains("JoJo") && refusal.contains("Steve"), "{refusal}");
    assert!(g.fail(&["persona", "deploy", "jojo", "Copy"]).contains("deploy its blueprint"));
}

#[test]
fn each_deployment_has_its_own_bot_and_memory() {
    let (g, secret) = (Gateway::new(), word());
    let (first, second) = (g.bind_telegram(), Telegram::start());
    deploy(&g, "JoJo");
    second.world().token = "77:another".into();
    g.set_secret("JOJO", "77:another");
    g.run(&["channel", "add", "telegram", "--persona", "jojo", "--token-env", "JOJO", "--api-url", &second.url()]);
    let g = g.start();
    first.ask(ANN_ID, &format!("CALL remember {}", json!({"text": secret})));
    assert_eq!(second.ask(ANN_ID, "What do you know?"), "Seen:");
    assert_eq!(g.list(&["channel", "list", "--persona", "jojo"]).len(), 1);
}

#[test]
fn a_deployment_without_a_personality_is_seeded_and_one_without_its_blueprint_waits() {
    let (g, seed) = (Gateway::new(), word());
    let jojo = deploy(&g, "JoJo");
    fs::remove_file(jojo.join("PERSONA.md")).unwrap();
    fs::write(g.file("PERSONA.md"), &seed).unwrap();
    let g = g.start();
    assert!(ask(&g, "jojo").contains(&seed));

    let (g, away) = (g.kill(), jojo.with_file_name(".away"));
    fs::rename(g.file(""), &away).unwrap();
    let g = g.start();
    assert_eq!(g.send(&Letter::new(BOB, "Hello").to(&[&format!("jojo@{DOMAIN}")])), 250);
    g.queued("inbound", "waiting");
    assert!(g.fail(&["doctor"]).contains("blueprint"));
    fs::rename(&away, g.file("")).unwrap();
    g.mailbox.wait_for(BOB, 1);
}
