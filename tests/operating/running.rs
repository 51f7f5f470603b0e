//! From an empty folder to a gateway that is kept running.

use std::fs::{self, File};

use crate::support::*;

#[test]
fn init_fills_an_empty_folder_and_overwrites_nothing() {
    let g = Gateway::empty();
    let config = fs::read(g.dir.join("protege.toml")).unwrap();
    assert_eq!(g.json(&["init"])["written"], serde_json::json!([".secrets", ".gitignore"]));
    assert!(g.run(&["init"]).contains("Nothing was missing"));
    assert_eq!((fs::read(g.dir.join("protege.toml")).unwrap(), g.list(&["persona", "list"]).len()), (config, 1));
}

#[test]
fn setup_by_flags_ends_with_a_reply_from_the_chosen_model_and_a_relay_address() {
    let g = Gateway::empty();
    let relay = Relay::new(&g.mailbox, &g.dns).start();
    let config = format!(
        "\u{feff}# Mine.\r\n[smtp]\r\nlisten = \"127.0.0.1:0\"\r\n[http]\r\nlisten = \"127.0.0.1:0\"\r\n\
         [dns]\r\nservers = [\"{}\"]\r\n",
        g.dns.address()
    );
    fs::write(g.dir.join("protege.toml"), config).unwrap();
    assert!(g.fail(&["setup", "--owner", "nobody"]).contains("nobody"));
    assert!(g.list(&["persona", "list"]).is_empty());

    let (model, url) = (g.model.url(), relay.url());
    let flags =
        ["--name", "Help Desk", "--provider", " OpenAI", "--model", "mock", "--base-url", &model, "--owner", OWNER];
    let done = g.json(&[&["setup", "--relay-ws-url", &url], &flags[..]].concat());
    assert!(done["reply"].as_str().unwrap().starts_with("Seen:"), "{done}");
    assert!(fs::read_to_string(g.dir.join("protege.toml")).unwrap().contains("# Mine."));
    let g = g.start();
    until("the relay to take the address", || {
        holds(relay.send(&Letter::new(ANN, "Hello").to(&["helpdesk@example.test"])) == 250)
    });
    g.mailbox.wait_for(ANN, 1);
}

#[test]
fn a_restart_applies_the_config_unless_it_is_broken_and_a_stop_ends_the_process() {
    let g = Gateway::started();
    let before = g.json(&["status"])["gateway"].clone();
    let g = g.with("smtp.lisen", "x");
    assert!(g.fail(&["gateway", "restart"]).contains("nothing was restarted"));
    let mut g = g.with("smtp.lisen", serde_json::Value::Null).with("model.name", "next");
    assert_eq!(g.json(&["status"])["gateway"], before);

    let after = g.json(&["gateway", "restart"]);
    assert!(after["pid"] == before["pid"] && after["startedAt"] != before["startedAt"]);
    g.run(&["send", "support", "Hello"]);
    assert_eq!(g.model.requests()[0]["model"], "next");
    assert_eq!(g.json(&["gateway", "stop"])["stopped"], true);
    assert!(g.process.take().unwrap().0.wait().unwrap().success());
    assert_eq!(g.json(&["gateway", "stop"])["stopped"], false);
}

#[test]
fn logs_are_filtered_and_followed() {
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, "Hello"));
    g.settle();
    let id = g.last_thread()[0]["id"].as_str().unwrap().to_owned();
    let lines = g.run(&["logs", &id]);
    assert!(lines.contains("accepted") && lines.lines().all(|line| line.contains(&id)), "{lines}");

    let followed = g.scratch.path().join("followed");
    let _following =
        Process(g.command(&["logs", "--follow", "accepted"]).stdout(File::create(&followed).unwrap()).spawn().unwrap());
    for count in [1, 2] {
        until("a line", || holds(fs::read_to_string(&followed).unwrap().lines().count() >= count));
        g.ask(&Letter::new(BOB, "Hello"));
    }
}

#[test]
fn the_unit_names_its_workspace_as_one_word_and_replaces_no_other() {
    let mut g = Gateway::empty();
    g.variables.insert("XDG_CONFIG_HOME", g.scratch.path().into());
    g.dir = g.scratch.path().join("100% \"mail\"");
    g.run(&["daemon", "install"]);
    let file = g.scratch.path().join("systemd/user/protege.service");
    assert!(fs::read_to_string(&file).unwrap().contains("/100%% \\\"mail\\\"\" serve\n"));
    assert!(g.fail(&["daemon", "install", "--workspace", "/srv/other"]).contains("choose another --name"));
    g.run(&["daemon", "uninstall"]);
    assert!(!file.exists());
}

#[test]
fn bash_completes_a_command() {
    let script = Gateway::empty().run(&["completions", "bash"]);
    let ask = "COMP_WORDS=(protege repl); COMP_CWORD=1; _protege protege repl protege; echo ${COMPREPLY[@]}";
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script + ask).unwrap();
    assert_eq!(std::process::Command::new("bash").arg(file.path()).output().unwrap().stdout, b"replay\n");
}
