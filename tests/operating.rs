//! The first run, and the operator's commands.

mod backups;
mod importing;
mod replaying;
mod running;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

#[test]
fn send_in_an_empty_workspace_gets_an_answer_from_the_embedded_model() {
    let g = Gateway::empty().with("model.provider", Value::Null).with("model.base_url", Value::Null);
    let mut g = g.with("model.name", "HuggingFaceTB/SmolLM2-135M-Instruct");
    let reply = g.run(&["send", "support", "What are your opening hours?"]);
    assert!(reply.contains("9:00 to 18:00") && reply.contains("CONTENT.md"), "{reply}");

    // The gateway itself quotes the passage. Only a sentence above the quote is the model's, and a model this small can
    // restate nothing but a very short one.
    g.persona = g.json(&["persona", "info", "support"])["personaId"].as_str().unwrap().into();
    fs::write(g.file("knowledge/CONTENT.md"), "## What colour are the bikes?\n\nThe bikes are red.\n").unwrap();
    let reply = g.run(&["send", "support", "What colour are the bikes?"]);
    assert!(reply.contains("\nThe bikes are red.\n\nFrom CONTENT.md"), "{reply}");
    assert!(g.mailbox.to("you@localhost").is_empty(), "a trial reply left the machine");
}

#[test]
fn send_uses_the_gateway_that_is_running() {
    let (g, asked) = (Gateway::started(), word());
    assert_eq!(g.json(&["send", "support+x", &asked])["from"], "support+x@example.test");
    assert!(g.model.prompt_with(&asked).is_some() && g.log().contains("answered"));
    assert!(g.fail(&["send", "nobody", "Hello"]).contains("no persona matches"));
}

#[test]
fn swaks_gets_a_reply_over_starttls() {
    if !testkit::installed("swaks", &["--version"]) {
        return;
    }
    let (g, asked) = (Gateway::started(), word());
    let server = format!("127.0.0.1:{}", g.port);
    let arguments = [
        "--server",
        &server,
        "--ehlo",
        "client.example.org",
        "--tls",
        "--from",
        ANN,
        "--to",
        SUPPORT,
        "--body",
        &asked,
    ];
    assert!(Command::new("swaks").args(arguments).output().unwrap().status.success());
    assert!(g.mailbox.wait_for(ANN, 1).text().contains(&asked));
}

#[test]
fn a_second_gateway_on_one_workspace_is_refused() {
    let g = Gateway::started();
    assert!(g.fail(&["gateway", "start"]).contains("already running"));
    assert_eq!(g.json(&["status"])["running"], true);
    assert_eq!(g.kill().json(&["status"])["running"], false);
}

#[test]
fn doctor_names_each_fault_with_its_fix() {
    let g = Gateway::new();
    g.run(&["doctor"]);
    fs::set_permissions(g.file("passport.key"), fs::Permissions::from_mode(0o644)).unwrap();
    let g = g.with("model.api_key_env", "A_KEY_NOBODY_SET");
    let report = g.fail(&["doctor"]);
    assert!(report.contains("chmod 600") && report.contains("A_KEY_NOBODY_SET"), "{report}");
    assert!(g.with("smtp.lisen", "x").fail(&["doctor"]).contains("lisen"));
}

#[test]
fn a_secret_comes_from_the_secrets_file() {
    let g = Gateway::new().with("model.api_key_env", "A_KEY_IN_A_FILE");
    postal::files::write_secret(&g.dir.join(".secrets"), "\u{feff}A_KEY_IN_A_FILE = sk-1\r\n".as_bytes()).unwrap();
    g.run(&["doctor"]);
}

#[test]
fn a_senders_text_cannot_drive_the_terminal() {
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, "\x1b[2Jbody").header("Subject", "=?utf-8?q?=1B]0;title=07?="));
    g.settle();
    let id = g.list(&["thread", "list"])[0]["id"].as_str().unwrap().to_owned();
    let shown = g.run(&["thread", "list"]) + &g.run(&["thread", "show", &id]);
    assert!(shown.contains("body") && !shown.contains('\x1b'));
}
