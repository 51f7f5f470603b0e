//! The persona editor, and the files behind it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::browser::{Browser, Key};
use super::{Session, between};
use crate::support::*;

const PERSONALITY: &str = "#personality textarea";

fn profile(g: &Gateway) -> Value {
    serde_json::from_slice(&fs::read(g.file("persona.json")).unwrap()).unwrap()
}

#[test]
fn a_personality_saves_itself_and_is_tried_as_anyone() {
    let (g, trait_, secret) = (Gateway::started(), word(), word());
    g.run(&["identity", "add", "Ann Archer", "--role", "customer", "--channel", ANN]);
    g.run(&["memory", "add", &secret, "--identity", ANN]);
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go("/personas");
    browser.click("Support");
    browser.replace(PERSONALITY, &format!("Always say {trait_}."));
    until("the file", || holds(fs::read_to_string(g.file("PERSONA.md")).unwrap() == format!("Always say {trait_}.")));
    browser.press("[data-piece='style.warmth'] input", &Key::End.to_string());
    until("the slider", || holds(profile(&g)["style"]["warmth"] == 1.0));

    browser.press("#trial-text", "Hello");
    browser.click("Ask");
    browser.sees(&format!("Seen: {trait_}"));
    assert!(!browser.text().contains(&secret));
    browser.replace("[name=from]", ANN);
    browser.press("#trial-text", "Hello again");
    browser.click("Ask");
    browser.sees(&secret);
    assert!(g.mailbox.to(ANN).is_empty() && g.list(&["thread", "list"]).is_empty());
}

#[test]
fn an_edit_in_the_file_is_followed_or_put_to_the_one_who_is_typing() {
    let g = Gateway::started();
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go(&format!("/personas/{}", g.persona));
    fs::write(g.file("PERSONA.md"), "\u{feff}\r\nFrom the file.\r\n").unwrap();
    until("the field to follow", || holds(browser.value(PERSONALITY) == "\nFrom the file.\n"));

    // A line is saved only when it is left, so this one is still being edited when the file changes.
    let name = "[data-piece=displayName] input";
    for (choice, kept) in [("Use theirs", "Theirs 1"), ("Keep mine", "Mine")] {
        browser.replace(name, "Mine");
        let theirs = if kept == "Mine" { "Theirs 2" } else { "Theirs 1" };
        g.set_profile("displayName", json!(theirs));
        browser.press(name, &Key::Tab.to_string());
        browser.sees("Someone changed this");
        assert_eq!(profile(&g)["displayName"], theirs);
        browser.click(choice);
        until("the choice", || holds(profile(&g)["displayName"] == kept && browser.value(name) == kept));
    }
}

#[test]
fn each_piece_changes_its_own_part_of_the_files_and_nothing_unusable_is_written() {
    let g = Gateway::new();
    g.create("Sales", "sales");
    g.set_profile("tools", json!({"Shell": {"roles": ["admin"], "approval": false}}));
    g.set_profile("style", json!({"Humour": 0.2}));
    g.set_profile("note", json!("the author's own"));
    let g = g.start();
    let (session, path) = (Session::of(&g), format!("/personas/{}", g.persona));
    let save = |piece: &str, text: &str| {
        let version = between(&session.get(&path).text, &format!("data-piece=\"{piece}\" data-version=\""), "\"");
        session.post(&format!("{path}/save"), &[("piece", piece), ("version", &version), ("text", text)])
    };
    let edits = [
        ("aliases", "support, Help"),
        ("approval", "strangers"),
        ("style.humor", "0.9"),
        ("channelPersonas.telegram", "Be brief."),
        ("tools.shell", "Family, friend"),
        ("tools.web_fetch", "nobody"),
    ];
    edits.iter().for_each(|(piece, text)| assert_eq!(save(piece, text).status, 200, "{piece}"));
    let saved = profile(&g);
    assert_eq!((&saved["aliases"], &saved["approval"]), (&json!(["support", "help"]), &json!("strangers")));
    assert_eq!((&saved["style"], &saved["note"]), (&json!({"humor": 0.9}), &json!("the author's own")));
    assert_eq!(
        saved["tools"],
        json!({"Shell": {"roles": ["family", "friend"], "approval": false}, "web_fetch": "nobody"})
    );
    assert_eq!(saved["channelPersonas"]["telegram"], "Be brief.");

    session.post(&format!("{path}/files"), &[("folder", "responsibilities"), ("name", "digest")]);
    let refusals = [
        ("aliases", "sales", "belongs to Sales"),
        ("displayName", " ", "needs a name"),
        ("style.warmth", "7", "between 0 and 1"),
        ("tools.shell", "everybody", "everybody"),
        ("responsibilities/digest.md", "---\nschedule: soon\n---\nGo.", "line 2"),
    ];
    for (piece, text, why) in refusals {
        let refused = save(piece, text);
        assert!(refused.status == 422 && refused.text.contains(why), "{refused:?}");
    }
    assert_eq!(profile(&g), saved);
    assert!(fs::read_to_string(g.file("responsibilities/digest.md")).unwrap().contains("enabled: false"));
    assert_eq!(save("approval", "").status, 200);
    assert!(profile(&g).get("approval").is_none());

    for piece in ["passport.key", "knowledge/../passport.key", "../../.secrets", "/etc/hostname", "model", "channels.x"]
    {
        let refused = session.post(&format!("{path}/save"), &[("piece", piece), ("version", ""), ("text", "x")]);
        assert!(refused.status == 422 && refused.text.contains("no part of a persona"), "{refused:?}");
    }
}

#[test]
fn a_deployment_has_its_own_personality_in_its_blueprints_editor() {
    let (g, own) = (Gateway::started(), word());
    let Some(browser) = Browser::logged_in(&g) else { return };
    let blueprint = format!("/personas/{}", g.persona);
    browser.go(&blueprint);
    browser.press("#deployments [name=name]", "Steve");
    browser.press("#deployments [name=alias]", &format!("steve{}", Key::Enter));
    browser.sees("a deployment of Support");
    browser.go(&blueprint);
    browser.replace("#deployments textarea", &own);
    until("the file", || g.files_holding(&own).pop());
    assert!(g.ask(&Letter::new(ANN, "Hello").to(&["steve@example.test"])).text().contains(&own));
    assert!(!g.ask(&Letter::new(BOB, "Hello")).text().contains(&own));
}

#[test]
fn a_sentence_that_the_file_overwrites_is_kept_and_the_caret_stays() {
    let g = Gateway::started();
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go(&format!("/personas/{}", g.persona));
    browser.replace(PERSONALITY, &format!("My sentence.{}", Key::Left));
    browser.sees("Saved");
    for theirs in ["An older buffer.", "Their latest."] {
        fs::write(g.file("PERSONA.md"), theirs).unwrap();
        browser.sees(theirs);
    }
    let caret = browser.evaluate("[document.activeElement.value, document.activeElement.selectionStart]");
    assert_eq!(caret, json!(["My sentence.", 11]));
    browser.click("Use theirs");
    until("their text", || holds(browser.value(PERSONALITY) == "Their latest."));

    browser.click("Versions");
    browser.click("Restore");
    until("the file", || holds(fs::read_to_string(g.file("PERSONA.md")).unwrap() == "My sentence."));
    assert!(
        Session::of(&g)
            .get(&format!("/personas/{}/versions?piece=PERSONA.md", g.persona))
            .text
            .contains("Their latest.")
    );
}

#[test]
fn a_failed_save_is_tried_again_and_a_text_past_its_budget_is_named() {
    let g =
        Gateway::new().with("prompt.persona", 50).with("http.listen", format!("127.0.0.1:{}", testkit::free_port()));
    let g = g.start();
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go(&format!("/personas/{}", g.persona));
    browser.sees("so the model never sees its end");
    assert!(g.run(&["doctor"]).contains("`prompt.persona` allows"));
    let g = g.kill();
    browser.replace(PERSONALITY, "Be brief.");
    browser.sees("Not saved yet");
    let g = g.start();
    until("the file", || holds(fs::read_to_string(g.file("PERSONA.md")).unwrap() == "Be brief."));
    until("the warnings to go", || {
        holds(!["never sees", "out of date"].iter().any(|text| browser.text().contains(text)))
    });
}

#[test]
fn clearing_a_grant_switches_nothing_on_and_a_save_keeps_a_link_and_its_mode() {
    let g = Gateway::new();
    g.set_profile("tools", json!({"shell": {"roles": "nobody", "approval": false}}));
    let kept = g.scratch.path().join("persona.json");
    fs::rename(g.file("persona.json"), &kept).unwrap();
    fs::set_permissions(&kept, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&kept, g.file("persona.json")).unwrap();
    let g = g.start();
    let (session, path) = (Session::of(&g), format!("/personas/{}", g.persona));
    let version = between(&session.get(&path).text, "data-piece=\"tools.shell\" data-version=\"", "\"");
    let saved = session.post(&format!("{path}/save"), &[("piece", "tools.shell"), ("version", &version), ("text", "")]);
    assert_eq!(
        (saved.json()["text"].clone(), profile(&g)["tools"]["shell"]["roles"].clone()),
        (json!(""), json!("default"))
    );
    assert!(g.json(&["persona", "info", "support"])["access"]["shell"].as_str().unwrap().starts_with("nobody"));
    assert!(g.file("persona.json").is_symlink() && kept.metadata().unwrap().permissions().mode() & 0o777 == 0o600);

    fs::write(&kept, "{").unwrap();
    assert_eq!(session.get(&path).text.matches("EOF while parsing").count(), 1);
}

#[test]
fn a_trial_begins_anew_for_another_sender_and_keeps_what_is_typed_meanwhile() {
    let (g, secret) = (Gateway::started(), word());
    g.run(&["identity", "add", "Eve", "--role", "blocked", "--channel", EVE]);
    let Some(browser) = Browser::logged_in(&g) else { return };
    browser.go(&format!("/personas/{}", g.persona));
    g.model.stall(true);
    browser.press("#trial-text", &secret);
    browser.click("Ask");
    until("the model to be asked", || g.model.prompt_with(&secret));
    browser.press("#trial-text", "Next question");
    g.model.stall(false);
    browser.sees(&format!("Seen: {secret}"));
    assert_eq!(browser.value("#trial-text"), "Next question");

    browser.replace("[name=from]", EVE);
    browser.click("Ask");
    browser.sees("is blocked");
    browser.replace("[name=from]", BOB);
    browser.click("Ask");
    assert!(!until("the next question", || g.model.prompt_with("Next question")).contains(&secret));
}

#[test]
fn a_deployment_has_one_name_and_shows_what_it_inherits_as_the_disk_changes() {
    let (g, fact) = (Gateway::started(), word());
    fs::write(g.file("knowledge/returns.md"), &fact).unwrap();
    let steve = g.json(&["persona", "deploy", "support", "Steve"])["personaId"].as_str().unwrap().to_owned();
    let prompt = || g.run(&["prompt", "--persona", &steve]);
    assert!(!prompt().contains("You are Support"));
    let Some(browser) = Browser::logged_in(&g) else { return };
    until("the deployment", || holds(Session::of(&g).get(&format!("/personas/{steve}")).status == 200));
    browser.go(&format!("/personas/{steve}"));
    browser.sees("knowledge/returns.md");
    browser.press("#knowledge [name=name]", &format!("returns{}", Key::Enter));
    browser.sees("Replaced by the file of that name here");
    assert!(prompt().contains(&fact));

    let folder = g.dir.join("personas").join(&steve);
    fs::write(folder.join("responsibilities/new.md"), "---\nschedule: \"0 8 * * *\"\nenabled: false\n---\nGo").unwrap();
    browser.press("#responsibilities textarea", &format!(" on.{}", Key::Tab));
    until("the new file's field to save", || {
        g.files_holding("Go on.").into_iter().find(|file| file.ends_with("new.md"))
    });
    browser.click("Delete");
    browser.agree();
    browser.sees("Deleted Steve");
    assert!(!folder.exists());
}
