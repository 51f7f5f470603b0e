//! What each release wrote, in `data/VERSION/`. Every later release must open it whole, on any date.

mod write;

use std::fs;
use std::path::{Path, PathBuf};

use postal::files::write_atomic;
use postal::key::Passport;
use protege::persona::Profile;
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::in_repository;
use crate::support::*;

const STORED: &str = "tests/release/data";
const PERSONA_SEED: [u8; 32] = [1; 32];
const RELAY_SEED: [u8; 32] = [2; 32];
const BLOCKED: &str = "spam.example";

// Each marks one stored thing, in the form that the model repeats.
const KNOWLEDGE: &str = "WORDknowledge000";
const MEMORY: &str = "WORDmemory000000";
const ANSWERED: &str = "WORDanswered0000";
const DRAFTED: &str = "WORDdrafted00000";
const UNSENT: &str = "WORDunsent000000";
const UNANSWERED: &str = "WORDunanswered00";
const QUEUED: &str = "WORDqueued000000";
const SPOOLED: &str = "WORDspooled00000";

fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(in_repository(STORED)).into_iter().flatten();
    let folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty(), "no release has been stored");
    folders
}

/// Databases and a persona's files, without keys, settings, logs and locks.
fn data_files(folder: &Path) -> Vec<PathBuf> {
    let is_data = |path: &PathBuf| path.extension().is_some_and(|end| end == "db" || end == "json" || end == "md");
    WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path()).filter(is_data).collect()
}

fn copy_data(from: &Path, to: &Path) {
    for file in data_files(from) {
        write_atomic(&to.join(file.strip_prefix(from).unwrap()), &fs::read(&file).unwrap()).unwrap();
    }
}

/// It has the persona's key, and nothing else of it.
fn gateway_with_key() -> Gateway {
    let mut g =
        Gateway::empty().with("memory.synthesis", true).with("memory.vectors", false).with("memory.quiet", "20ms");
    let passport = Passport::from_seed(&PERSONA_SEED);
    g.persona = passport.public_key().persona_id();
    passport.save(&g.file("passport.key")).unwrap();
    g
}

fn gateway_with_persona() -> Gateway {
    let g = gateway_with_key();
    let mut profile = Profile::new(Passport::from_seed(&PERSONA_SEED).public_key(), "Support", DOMAIN).unwrap();
    profile.aliases.push("support".into());
    write_atomic(&g.file("persona.json"), &serde_json::to_vec_pretty(&profile).unwrap()).unwrap();
    write_atomic(&g.file("PERSONA.md"), b"You answer questions about the gym.\n").unwrap();
    write_atomic(&g.file("knowledge/CONTENT.md"), format!("Lockers are in {KNOWLEDGE}.\n").as_bytes()).unwrap();
    g
}

fn relay_with_key(g: &Gateway) -> Relay {
    let relay = Relay::new(&g.mailbox, &g.dns);
    Passport::from_seed(&RELAY_SEED).save(&relay.dir.path().join("certs/relay.key")).unwrap();
    relay
}

fn joined(g: Gateway, relay: &Relay) -> Gateway {
    let g = g.with("outbound.smtp", Value::Null).with("relay.url", relay.url()).start();
    until("the gateway to log in", || holds(g.json(&["status"])["relay"]["connected"] == true));
    g
}

fn message_id(mark: &str) -> String {
    format!("<{}@example.org>", mark.to_lowercase())
}

/// Waits for the reply to the stored mail that holds `mark`.
#[track_caller]
fn assert_answered(g: &Gateway, sender: &str, mark: &str) {
    let answers = |mail: &testkit::Delivery| mail.header("In-Reply-To") == Some(message_id(mark));
    assert!(until(mark, || g.mailbox.to(sender).into_iter().find(answers)).text().contains(mark));
}

#[test]
fn a_workspace_of_each_release_keeps_what_it_knew_and_finishes_its_work() {
    for release in releases() {
        let g = gateway_with_key();
        copy_data(&release.join("workspace"), &g.dir);
        assert_eq!(g.json(&["identity", "show", ANN])["role"], "family");
        assert!(g.json(&["status"])["memory"]["summaries"].as_u64() > Some(0));
        assert!(g.run(&["memory", "search", "locker", "--identity", ANN, "--json"]).contains(MEMORY));
        assert!(!g.run(&["prompt", "locker", "--from", EVE]).contains(MEMORY));
        let found = g.list(&["thread", "list", "--search", ANSWERED]);
        let transcript =
            |thread: &Value| g.json(&["thread", "show", thread["id"].as_str().unwrap()])["messages"].take();
        let first = found.iter().map(transcript).find(|messages| messages[0]["subject"] == ANSWERED).unwrap();
        assert_eq!((&first[0]["proven"], &first[1]["deliveries"][0]["state"]), (&json!(true), &json!("sent")));

        // By this machine's clock, the next attempt may lie ahead.
        g.run(&["queue", "retry", "--all"]);
        let g = g.start();
        assert_answered(&g, ANN, UNSENT);
        assert_answered(&g, ANN, UNANSWERED);
        g.run(&["draft", "approve", g.list(&["draft", "list"])[0]["id"].as_str().unwrap()]);
        assert_answered(&g, BOB, DRAFTED);

        let follow_up = Letter::new(ANN, "And my locker?").header("In-Reply-To", &message_id(ANSWERED));
        let reply = g.ask(&follow_up).text();
        assert!([KNOWLEDGE, MEMORY, ANSWERED].iter().all(|mark| reply.contains(mark)), "{reply}");
        g.settle();
        assert_eq!((g.mailbox.to(ANN).len(), g.mailbox.to(BOB).len()), (3, 1));
        assert!(g.list(&["thread", "list"]).iter().any(|thread| thread["messageCount"] == 4));
        g.run(&["doctor"]);
    }
}

#[test]
fn a_relay_store_of_each_release_keeps_its_names_and_passes_on_its_mail() {
    for release in releases() {
        let g = gateway_with_persona();
        let relay = relay_with_key(&g);
        copy_data(&release.join("relay"), relay.dir.path());
        let (keys, status) = (relay.json(&["keys"]), relay.json(&["status"]));
        assert_eq!(keys[0]["key"], Passport::from_seed(&PERSONA_SEED).public_key().to_string());
        assert_eq!(keys[0]["aliases"], json!(["support"]));
        assert_eq!(status["blocks"][0]["target"], BLOCKED);
        let account = relay.json(&["account", "show", keys[0]["account"].as_str().unwrap()]);
        assert_eq!(account["spoolBytes"], status["spooledBytes"]);
        // Release 0.1.0 had no accounts, and the ones made for its keys skip the warm-up. A later one's depends on the date.
        if release.file_name().unwrap().to_str().unwrap().starts_with("0.1.0") {
            assert_eq!(account["allowances"]["isWarmingUp"], false);
        }
        assert_eq!((&status["spooled"], &status["queued"]), (&json!(1), &json!(1)));

        relay.json(&["queue", "retry"]);
        let relay = relay.start();
        assert_answered(&g, ANN, QUEUED);
        let g = joined(g, &relay);
        assert_answered(&g, BOB, SPOOLED);
        until("the relay to hold nothing", || {
            let status = relay.json(&["status"]);
            holds(status["spooledBytes"] == 0 && status["queued"] == 0)
        });
    }
}
