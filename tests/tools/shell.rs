#![cfg(target_os = "linux")]

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use super::*;

fn with_shell() -> Gateway {
    with_tools(json!({"shell": true}))
}

fn sh(g: &Gateway, command: &str) -> String {
    g.call(OWNER, "shell", json!({"command": command}))
}

/// Waits for the end of the process whose id a command has written to `pid`.
fn await_end(g: &Gateway) {
    let stat = format!("/proc/{}/stat", fs::read_to_string(g.own_file("pid")).unwrap().trim());
    until("the process to end", || holds(fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "))));
}

#[test]
fn a_command_works_in_the_folder_with_a_clean_environment() {
    let (g, secret) = (with_shell(), word());
    fs::write(g.dir.join(".secrets"), format!("KEY={secret}")).unwrap();
    let g = g.start();
    assert_eq!(
        sh(&g, "echo b a | tr ' ' '\\n' | sort > out; cat out; echo oops >&2; exit 3"),
        "[exit status: 3]\na\nb\noops"
    );
    assert!(g.own_file("out").exists());
    let environment = sh(&g, "env; mktemp");
    assert!(environment.starts_with("[exit status: 0]") && !environment.contains(&secret), "{environment}");
    assert!(sh(&g, "yes | head -c 5000000").len() < 17_000);
}

#[test]
fn a_command_reads_and_changes_nothing_outside() {
    let (g, secret) = (with_shell().start(), word());
    let outside = g.dir.join("outside");
    postal::files::write_secret(&outside, secret.as_bytes()).unwrap();
    for command in [
        "cat F",
        "echo x >> F",
        "truncate -s 0 F",
        "rm F",
        "chmod 666 F",
        "ln F hard",
        "ln -s F soft; cat soft",
        "touch F.new",
    ] {
        let result = sh(&g, &command.replace('F', "../../../outside"));
        assert!(!result.contains("exit status: 0") && !result.contains(&secret), "{command}: {result}");
    }
    assert_eq!(fs::read_to_string(&outside).unwrap(), secret);
    assert_eq!(outside.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_command_has_no_network_unless_it_is_given_and_never_a_local_socket() {
    if !testkit::installed("/usr/bin/python3", &["-V"]) {
        return;
    }
    let g = with_shell().start();
    let (tcp, path) = (TcpListener::bind("127.0.0.1:0").unwrap(), g.scratch.path().join("socket"));
    let _unix = UnixListener::bind(&path).unwrap();
    let connect = |g: &Gateway, family: &str, address: String| {
        sh(g, &format!("/usr/bin/python3 -c 'from socket import *; socket({family}).connect({address})'"))
    };
    let by_tcp = |g: &Gateway| connect(g, "AF_INET", format!("(\"127.0.0.1\", {})", tcp.local_addr().unwrap().port()));
    assert_has(&by_tcp(&g), "not permitted");
    let g = g.kill().with("tools.shell.network", true).start();
    assert_has(&by_tcp(&g), "exit status: 0");
    assert_has(&connect(&g, "AF_UNIX", format!("{path:?}")), "not permitted");
}

#[test]
fn nothing_outlives_a_command_or_its_time_limit() {
    let g = with_shell().start();
    assert_has(&sh(&g, "sleep 600 & echo $! > pid; setsid true"), "not permitted");
    await_end(&g);
    let g = g.kill().with("tools.call_time", "3s").start();
    assert_has(&sh(&g, "echo $$ > pid; sleep 600"), "outcome unknown: it was stopped after 3s");
    await_end(&g);
}

#[test]
fn a_kill_during_a_command_ends_in_one_effect_and_one_mail() {
    let g = with_shell().start();
    let arguments = json!({"command": "echo $$ > pid; echo ran >> log; sleep 600"});
    // The model tries again when it hears that the outcome is unknown.
    g.model.script(move |request| (results_in(request).len() < 2).then(|| calling("shell", arguments.clone())));
    g.send(&Letter::new(OWNER, "Run it"));
    until("the command to start", || fs::read(g.own_file("log")).ok().filter(|log| !log.is_empty()));
    let g = g.kill();
    await_end(&g);
    let g = g.start();
    g.settle();
    let results = results_in(&g.last_request());
    assert_has(&results[0], "outcome unknown");
    assert_has(&results[1], "made already");
    assert_eq!((fs::read_to_string(g.own_file("log")).unwrap().as_str(), g.mailbox.to(OWNER).len()), ("ran\n", 1));
}

#[test]
fn no_command_runs_where_the_workspace_would_be_readable() {
    let g = with_shell().with("tools.shell.read", json!([".."])).start();
    assert_has(&sh(&g, "touch ran"), "not working");
    assert!(!g.own_file("ran").exists());
    assert_has(&g.fail(&["doctor"]), "the workspace is inside");
}
