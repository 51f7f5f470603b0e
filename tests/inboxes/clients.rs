//! Other people's programs, pointed at a gateway on loopback.

use std::path::Path;
use std::process::Command;

use super::*;

const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/venv/bin/python");
const SCHEMATHESIS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/venv/bin/schemathesis");
const NODE_CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/node/node_modules/agentmail");
const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/inboxes");

#[track_caller]
fn succeeds(command: &mut Command) {
    let run = command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1").output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&[run.stdout, run.stderr].concat()));
}

fn script(program: &str, file: &str, g: &Gateway) -> Command {
    let mut command = Command::new(program);
    command.arg(Path::new(HERE).join(file)).args([g.url(""), Key::for_all(g).0, g.port.to_string()]);
    command
}

#[test]
fn the_python_client_works_on_every_route() {
    if testkit::installed(PYTHON, &["-c", "import agentmail, svix"]) {
        let g = without_model(Gateway::empty()).start();
        succeeds(&mut script(PYTHON, "client.py", &g));
        g.settle();
        assert_eq!([ANN, BOB, "carl@example.org"].map(|reader| g.mailbox.to(reader).len()), [3, 2, 1]);
    }
}

#[test]
fn the_typescript_client_works_on_every_route() {
    if testkit::installed("node", &["-e", "require(process.argv[1])", NODE_CLIENT]) {
        let g = without_model(Gateway::empty()).start();
        succeeds(&mut script("node", "client.mjs", &g));
        g.settle();
        assert_eq!([ANN, BOB, "carl@example.org"].map(|reader| g.mailbox.to(reader).len()), [1, 4, 1]);
    }
}

#[test]
fn the_agent_in_the_manual_answers_a_mail() {
    if !testkit::installed(PYTHON, &["-c", "import agentmail"]) {
        return;
    }
    let (g, manual) = (without_model(Gateway::empty()).start(), include_str!("../../docs/inboxes.md"));
    let program = manual.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(program.lines().count() <= 10 && program.contains("127.0.0.1:8025"));
    let (program, key) = (program.replace("8025", &g.http_port.to_string()), Key::for_all(&g));
    let mut command = Command::new(PYTHON);
    command
        .args(["-c", &program])
        .env("AGENTMAIL_API_KEY", &key.0)
        .env("NO_PROXY", "127.0.0.1")
        .env("no_proxy", "127.0.0.1");
    let mut agent = Process(command.spawn().unwrap());
    let inbox = until("its inbox", || key.get(&g, "/inboxes")["inboxes"][0]["email"].as_str().map(String::from));
    assert!(g.ask(&Letter::new(ANN, "Hello").to(&[&inbox])).text().contains("Hello"));
    assert!(until("it to end", || agent.0.try_wait().unwrap()).success());
}

#[test]
fn schemathesis_finds_no_server_error_and_no_answer_that_the_document_denies() {
    if !testkit::installed(SCHEMATHESIS, &["--version"]) {
        return;
    }
    let (g, key) = shop(Gateway::empty());
    g.send(&to_shop("So that there is something to find"));
    let message = key.get(&g, &of_shop("/messages"))["messages"][0].take();
    let draft = key.post(&g, &of_shop("/drafts"), json!({"text": "Hello"}));
    let webhook = key.post(&g, "/webhooks", json!({"url": g.url("/nothing"), "event_types": ["message.bounced"]}));
    let ids = [("inbox_id", &message), ("message_id", &message), ("thread_id", &message), ("draft_id", &draft)];
    let ids = ids.into_iter().chain([("webhook_id", &webhook)]).map(|(name, of)| format!("{name} = {}\n", of[name]));
    std::fs::write(g.scratch.path().join("schemathesis.toml"), format!("[parameters]\n{}", String::from_iter(ids)))
        .unwrap();
    let checks = "not_a_server_error,response_schema_conformance,content_type_conformance,status_code_conformance";
    // Deleting comes last, so that the other routes have something to work on.
    for methods in ["--exclude-method", "--include-method"] {
        let mut command = Command::new(SCHEMATHESIS);
        command.args(["run", &g.url("/v0/openapi.json"), "-H", &format!("Authorization: Bearer {}", key.0)]);
        command.args(["--checks", checks, "--max-examples", "8", "--seed", "1", "--phases", "fuzzing"]);
        command.args(["--generation-database", "none", "--suppress-health-check", "all", methods, "DELETE"]);
        // A long poll that finds nothing would last for minutes.
        command.args(["--exclude-name", "GET /v0/inboxes/{inbox_id}/messages"]);
        succeeds(command.current_dir(g.scratch.path()));
    }
}

#[test]
fn mcp_over_http_waits_for_a_mail_and_answers_it_with_a_copy_and_a_file() {
    let (g, all) = shop(Gateway::empty());
    let key = all.for_shop(&g);
    let call = |key: &Key, path: &str, name: &str, arguments: Value| {
        let params = json!({"name": name, "arguments": arguments});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        key.request("POST", &g.url(path), &[("Accept", "application/json, text/event-stream")], &request)
    };
    let result = |fetched: Fetched| {
        let line = fetched.text.lines().map(|line| line.trim_start_matches("data: ")).find(|it| it.starts_with('{'));
        let answer: Value = serde_json::from_str(line.unwrap_or_else(|| panic!("{fetched:?}"))).unwrap();
        serde_json::from_str::<Value>(&text(&answer["result"]["content"][0]["text"])).unwrap()
    };
    let mail = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| call(&key, "/mcp", "wait_for_mail", json!({"text": "code"})));
        ["An advert", "Your code is 4711"].iter().for_each(|text| assert_eq!(g.send(&to_shop(text)), 250));
        result(waiting.join().unwrap())
    });
    assert_eq!(mail["text"], "Your code is 4711");
    let files = json!([{"filename": "a.txt", "content": "VGVh"}]);
    let reply = json!({"thread": mail["thread_id"], "text": "Thanks", "cc": [BOB], "attachments": files});
    result(call(&key, "/mcp", "reply", reply));
    assert_eq!(g.mailbox.wait_for(BOB, 1).message().attachment(0).unwrap().contents(), b"Tea");

    all.post(&g, "/inboxes", json!({"username": "other"}));
    let list = |key: &Key| call(key, &format!("/mcp/{}", address("other")), "list_threads", json!({})).status;
    assert_eq!([&all, &key, &Key("wrong".into())].map(list), [200, 404, 401]);
}
