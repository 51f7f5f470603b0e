//! Personas are files, and edits apply at once.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

#[test]
fn a_persona_has_its_files_and_a_key_that_gives_its_address() {
    let g = Gateway::new();
    let key = postal::key::Passport::load(&g.file("passport.key")).unwrap().public_key();
    let profile = g.json(&["persona", "info", "support"]);
    assert_eq!(
        (&profile["personaId"], &profile["emailAddress"]),
        (&json!(key.persona_id()), &json!(format!("{key}@{DOMAIN}")))
    );
    assert_eq!(g.file("passport.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(fs::read_to_string(g.file("PERSONA.md")).unwrap().contains("You are Support"));
    assert!(g.file("knowledge/CONTENT.md").is_file() && g.file("responsibilities").is_dir());
    assert!(g.fail(&["persona", "create", "X", "--template", "poet"]).contains("research"));
}

#[test]
fn every_selector_form_finds_it_and_an_ambiguous_one_lists_candidates() {
    let g = Gateway::new();
    let local = g.json(&["persona", "info", "support"])["emailLocalPart"].as_str().unwrap().to_owned();
    for selector in [&g.persona, g.persona.get(..4).unwrap(), &local, local.get(..9).unwrap(), " SUPPORT ", SUPPORT] {
        assert_eq!(g.json(&["persona", "info", selector])["personaId"], g.persona, "{selector}");
    }
    // Of 17 ids, two begin alike.
    let mut ids: Vec<_> = (0..16).map(|n| g.create("Other", &format!("other{n}"))).chain([g.persona.clone()]).collect();
    ids.sort();
    let pair = ids.windows(2).find(|pair| pair[0].get(..1) == pair[1].get(..1)).unwrap();
    let error = g.fail(&["persona", "info", pair[0].get(..1).unwrap()]);
    assert!(error.contains(&pair[0]) && error.contains(&pair[1]), "{error}");
}

#[test]
fn edits_apply_without_a_restart_however_the_file_was_saved() {
    let (g, manner, fact) = (Gateway::started(), word(), word());
    g.ask(&Letter::new(ANN, "Before"));
    fs::write(g.file("PERSONA.md"), format!("\u{feff}Be brief.\r\n{manner}\r\n")).unwrap();
    fs::create_dir(g.file("knowledge/prices")).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{fact}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(g.file("knowledge/prices/2026.txt"), utf16).unwrap();
    g.run(&["persona", "alias", "add", "--persona", "support", "help"]);
    let reply = g.ask(&Letter::new(ANN, "After").to(&["help@example.test"])).text();
    assert!(reply.contains(&manner) && reply.contains(&fact), "{reply}");
    g.run(&["persona", "alias", "remove", "support", "HELP@example.test"]);
    until("the alias to go", || holds(testkit::Client::connect(g.port).begin(ANN, &["help@example.test"]) == 550));
}

#[test]
fn a_broken_edit_keeps_serving_and_after_a_restart_defers() {
    let g = Gateway::started();
    fs::write(g.file("persona.json"), "{\n\"aliases\": [\"support\",").unwrap();
    until("the owner to hear", || g.notices("not applied").pop());
    g.ask(&Letter::new(ANN, "Hello"));
    let report = g.fail(&["doctor"]);
    assert!(report.contains("persona.json") && report.contains("line 2"), "{report}");
    assert_eq!(g.kill().start().send(&Letter::new(ANN, "Hello")), 451);
}

#[test]
fn a_persona_may_have_its_own_model() {
    let (g, own) = (Gateway::new(), Model::start());
    g.set_profile("model", json!({"provider": "openai", "name": "better", "baseUrl": own.url()}));
    let g = g.start();
    g.ask(&Letter::new(ANN, "Hello"));
    assert_eq!((own.requests()[0]["model"].as_str(), g.model.requests().len()), (Some("better"), 0));
}

#[test]
fn deleting_a_persona_keeps_its_memory() {
    let (g, said) = (Gateway::started(), word());
    g.ask(&Letter::new(ANN, &said));
    g.settle();
    g.run(&["persona", "delete", "support"]);
    assert!(g.list(&["persona", "list"]).is_empty() && !g.file("").exists());
    assert!(g.last_thread()[0]["text"].as_str().unwrap().contains(&said));
    until("its address to go", || holds(testkit::Client::connect(g.port).begin(ANN, &[SUPPORT]) == 550));
}
