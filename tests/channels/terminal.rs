//! `protege chat` and `protege mcp`.

use std::io::Write;
use std::process::Stdio;

use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::transport::TokioChildProcess;

use super::*;

/// Standard output and standard error.
fn chat(g: &Gateway, arguments: &[&str], lines: &[&str]) -> (String, String) {
    let mut command = g.command(&[&["chat"], arguments].concat());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(lines.join("\n").as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{errors}");
    (out, errors)
}

#[test]
fn chat_is_the_admin_s_thread_with_or_without_a_running_gateway() {
    let (g, said) = (Gateway::new(), word());
    let secret = g.ann_with_a_secret("telegram");
    let (replies, remarks) = chat(&g, &[], &[&said, "", r#"CALL recall {"query": "locker"}"#]);
    assert!(replies.lines().count() == 2 && replies.contains(&secret), "{replies}");
    assert!(remarks.contains(r#"→ recall {"query":"locker"}"#), "{remarks}");
    let g = g.start();
    assert!(chat(&g, &["support"], &["And?"]).0.contains(&said));
    assert!(!chat(&g, &["--new"], &["And?"]).0.contains(&said));
}

#[test]
fn a_trial_sees_what_that_person_would_and_leaves_no_trace() {
    let g = Gateway::new().with("memory.synthesis", true).with("memory.vectors", false).start();
    let (secret, said) = (g.ann_with_a_secret("telegram"), word());
    let calls = [
        format!("CALL remember {}", json!({"text": said})),
        format!("CALL send_email {}", json!({"to": [EVE], "subject": "x", "body": said})),
    ];
    let (replies, _) = chat(&g, &["--as", ANN, "--json"], &[&said, "My locker code?", &calls[0]]);
    let answer = serde_json::from_str::<Value>(&replies).unwrap()[1]["answer"].to_string();
    assert!(answer.contains(&secret) && answer.contains(&said), "{answer}");
    assert_eq!(chat(&g, &["--as", BOB], &["Her locker code?"]).0, "Seen:\n");
    assert!(chat(&g, &["--as", OWNER], &[&calls[1]]).1.contains("→ send_email"));
    g.settle();
    assert!(g.mailbox.all().is_empty() && g.files_holding(&said).is_empty() && g.files_holding(BOB).is_empty());
}

#[test]
fn another_agent_reads_and_sends_over_mcp() {
    let g = Gateway::new();
    g.create("Sales", "sales");
    let g = g.start();
    g.ask(&Letter::new(ANN, "My kettle leaks"));
    g.ask(&Letter::new(BOB, "Another kettle").to(&[&format!("sales@{DOMAIN}")]));
    g.settle();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let connect = |more: &[&str]| {
        let command = tokio::process::Command::from(g.command(&[&["mcp", "--persona", "support"], more].concat()));
        runtime.block_on(async { ().serve(TokioChildProcess::new(command).unwrap()).await.unwrap() })
    };
    let agent = connect(&[]);
    let call = |tool: &'static str, arguments: Value| {
        let request = CallToolRequestParams::new(tool).with_arguments(arguments.as_object().cloned().unwrap());
        let text = json!(runtime.block_on(agent.call_tool(request)).unwrap())["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned();
        serde_json::from_str(&text).unwrap_or(Value::String(text))
    };
    let found = call("search_mail", json!({"query": "kettle"}));
    assert_eq!((found["items"].as_array().unwrap().len(), &found), (1, &call("list_threads", json!({}))));
    let thread = &found["items"][0]["id"];
    assert_eq!(call("read_thread", json!({"thread": thread}))["messages"][0]["from"], ANN);
    call("reply", json!({"thread": thread, "text": "We will replace it."}));
    assert!(g.mailbox.wait_for(ANN, 2).text().contains("We will replace it."));
    assert!(
        call("send_mail", json!({"to": ["nobody"], "subject": "x", "text": "x"}))
            .as_str()
            .unwrap()
            .contains("not a mail address")
    );
    call("send_mail", json!({"to": [EVE], "subject": "News", "text": "Hello."}));
    assert_eq!(g.mailbox.wait_for(EVE, 1).header("Subject").unwrap(), "News");

    g.set_profile("approval", json!("all"));
    until("the edit to apply", || {
        holds(g.send(&Letter::new(BOB, "Hello")) == 250 && !g.list(&["draft", "list"]).is_empty())
    });
    call("send_mail", json!({"to": [EVE], "subject": "More", "text": "Held."}));
    until("a draft", || g.list(&["draft", "list"]).into_iter().find(|draft| draft["text"] == "Held."));
    let reader = connect(&["--read-only"]);
    assert_eq!(runtime.block_on(reader.list_all_tools()).unwrap().len(), 5);
    runtime.block_on(async { (reader.cancel().await.unwrap(), agent.cancel().await.unwrap()) });
}
