//! The gateway in front of each of [`super::services`].

use std::fs;

use serde_json::{Value, json};

use super::assert_sdk_takes;
use super::services::{Kind, SMALL_CONTEXT, Service, list};
use crate::support::*;
use crate::tools::mcp::of_one_version;

/// Two mails of one thread, each with a tool call.
fn converse(g: &Gateway) {
    let said = word();
    let reply = g.ask(&Letter::new(ANN, format!("LOOK {said}")));
    assert_eq!(reply.text().trim(), format!("Seen: {said}"));
    assert!(g.ask(&Letter::new(ANN, "LOOK again").answering(&reply)).text().contains(&said));
}

fn with_much_to_read(g: Gateway) -> (Gateway, String) {
    let rule = word();
    fs::write(g.file("PERSONA.md"), &rule).unwrap();
    fs::write(g.file("knowledge/CONTENT.md"), "Kettles boil water quickly and safely.\n\n".repeat(700)).unwrap();
    (g.start(), rule)
}

fn doctor(g: &Gateway) -> Vec<Value> {
    let findings: Vec<Value> =
        serde_json::from_slice(&g.command(&["--json", "doctor"]).output().unwrap().stdout).unwrap();
    findings.into_iter().filter(|finding| finding["check"] == "model").collect()
}

#[test]
fn openai_gets_responses_with_its_reasoning_back_and_our_own_search() {
    let openai = Service::start(Kind::OpenAi);
    let g = openai.behind("openai", "gpt-5.6").with("model.api", "Responses").with("model.reasoning_effort", " Low");
    converse(&g.with("tools.web_search", json!({"provider": "searxng", "base_url": "http://127.0.0.1:1"})).start());
    let second = openai.log().taken[1].clone();
    assert_eq!((&second["reasoning"]["effort"], &second["store"]), (&json!("low"), &json!(false)));
    assert!(list(&second["input"]).iter().any(|item| item["encrypted_content"] == "sealed"));
    assert!(list(&second["tools"]).iter().all(|tool| tool["type"] == "function" && tool["strict"] == false));
    assert!(list(&second["tools"]).iter().any(|tool| tool["name"] == "web_search"));
    assert_sdk_takes("responses", &openai.log().taken);
}

#[test]
fn a_refusal_that_will_not_pass_reaches_the_owner_with_its_fix_even_after_an_outage() {
    let openai = Service::start(Kind::OpenAi);
    let g = Gateway::started();
    g.model.fail_with(&[503]);
    g.ask(&Letter::new(BOB, "During an outage"));
    let model = json!({"provider": "openai", "name": "gpt-5.6", "baseUrl": openai.served.url()});
    g.set_profile("model", model.clone());
    let g = g.kill().start();
    g.send(&Letter::new(ANN, "Hello"));
    let notice = until("the notice", || g.notices("the model refuses").pop()).text();
    assert!(notice.contains("Function tools") && notice.contains(r#"set api = "responses""#), "{notice}");
    assert!(doctor(&g).iter().any(|it| it["status"] == "fault" && it["fix"].as_str().unwrap().contains("responses")));

    let mut mended = model;
    mended["api"] = "responses".into();
    g.set_profile("model", mended.clone());
    g.mailbox.wait_for(ANN, 1);
    let deployed = g.json(&["persona", "deploy", "support", "Twin"]);
    assert_eq!(g.json(&["persona", "info", deployed["personaId"].as_str().unwrap()])["model"]["api"], "responses");
}

#[test]
fn signed_thinking_goes_back_under_its_own_prompt_and_never_under_another() {
    let anthropic = Service::start(Kind::Anthropic);
    let g = anthropic.behind("anthropic", "claude-sonnet-5-5").with("model.reasoning_effort", "medium");
    let (g, _) = with_much_to_read(g.with("retry.first_delay", "1h"));
    converse(&g);
    assert!(anthropic.log().taken[1].to_string().contains("signature"));

    anthropic.log().mishap = Some((400, "prompt is too long"));
    g.ask(&Letter::new(BOB, "LOOK, and then halve"));
    anthropic.log().mishap = Some((529, "Overloaded"));
    g.send(&Letter::new(EVE, "LOOK, and then restart"));
    g.await_failed_attempt();
    fs::write(g.file("PERSONA.md"), "Changed meanwhile.").unwrap();
    let g = g.kill().start();
    g.run(&["queue", "retry", "--all"]);
    g.mailbox.wait_for(EVE, 1);
    assert_eq!(anthropic.log().refused.len(), 2, "{:?}", anthropic.log().refused.clone());
    assert_sdk_takes("anthropic", &anthropic.log().taken);
}

#[test]
fn reasoning_content_goes_back_with_its_call_and_is_made_up_for_an_earlier_mails() {
    let deepseek = Service::start(Kind::DeepSeek);
    converse(&deepseek.behind("openai", "deepseek-reasoner").start());
    let log = deepseek.log();
    assert!(list(&log.taken[1]["messages"]).iter().any(|message| message["reasoning_content"] == "I should look."));
    assert_eq!(log.refused.len(), 1, "the refusal is learned from");
}

#[test]
fn ollama_is_given_a_context_and_a_prompt_that_fits_it() {
    let ollama = Service::start(Kind::Ollama);
    let (g, rule) = with_much_to_read(ollama.behind("ollama", "qwen3").with("model.reasoning_effort", "none"));
    assert!(g.ask(&Letter::new(ANN, format!("LOOK {}", "at this ".repeat(2000)))).text().contains(&rule));
    let log = ollama.log();
    assert!(log.refused.is_empty(), "{:?}", log.refused);
    let [.., call, result] = list(&log.taken[1]["messages"]) else { panic!() };
    assert_eq!([&call["thinking"], &result["tool_name"]], ["I should look.", "recall"]);
    assert_eq!(
        (&log.taken[0]["options"]["num_ctx"], &log.taken[0]["think"]),
        (&json!(2 * SMALL_CONTEXT), &json!(false))
    );
    assert_sdk_takes("ollama", &log.taken);
}

#[test]
fn a_context_that_a_refusal_names_is_kept_to_from_then_on() {
    let llama = Service::start(Kind::LlamaServer);
    let (g, rule) = with_much_to_read(llama.behind("openai", "smol"));
    for from in [ANN, BOB] {
        assert!(g.ask(&Letter::new(from, "LOOK")).text().contains(&rule));
    }
    assert_eq!(llama.log().refused.len(), 1);
    assert_sdk_takes("chat", &llama.log().taken);
}

#[test]
fn a_model_without_tools_still_answers_and_doctor_says_so() {
    for (kind, provider) in [(Kind::Ollama, "ollama"), (Kind::LlamaServer, "openai"), (Kind::LlamaServer, "ollama")] {
        let service = Service::start(kind);
        let g = service.behind(provider, "plain").with("model.reasoning_effort", "high").start();
        converse(&g);
        assert!(doctor(&g).iter().any(|it| it["status"] == "warning" && it.to_string().contains("takes no tools")));
    }
}

#[test]
fn a_tool_whose_schema_is_refused_is_mended_or_left_out() {
    let anthropic = Service::start(Kind::Anthropic);
    let with_shop = |g: Gateway| g.with("tools.mcp.shop", of_one_version("2026-07-28")).start();
    with_shop(anthropic.behind("anthropic", "claude-sonnet-5-5")).ask(&Letter::new(OWNER, "Hello"));
    assert!(anthropic.log().refused.is_empty() && anthropic.log().taken[0].to_string().contains("shop__find"));

    let openai = Service::start(Kind::OpenAi);
    let g = with_shop(openai.behind("openai", "gpt-5.6").with("model.api", "responses"));
    g.send(&Letter::new(OWNER, "Hello"));
    until("the answer and the notice", || holds(g.mailbox.to(OWNER).len() == 2));
    assert!(g.notices("refuses the tool shop__odd")[0].text().contains("missing items"));
    let offered = openai.log().taken.last().unwrap()["tools"].to_string();
    assert!(offered.contains("shop__find") && !offered.contains("shop__odd"));
    let findings = doctor(&g);
    assert!(findings[0]["detail"].as_str().unwrap().contains("made a call and read its result"), "{findings:?}");
    assert!(findings[1]["detail"].as_str().unwrap().contains("refuses the tool shop__odd"), "{findings:?}");
}

#[test]
fn an_answer_that_is_cut_off_is_asked_for_again_and_never_mailed() {
    let g = Gateway::started();
    let cut_off = json!({"content": "To get your refund, first", "finish_reason": "length"});
    let always = cut_off.clone();
    g.model.script(move |request| (!Model::prompt(request).contains("more briefly")).then(|| cut_off.clone()));
    assert!(g.ask(&Letter::new(ANN, "Hello")).text().starts_with("Seen"));
    g.model.script(move |_| Some(always.clone()));
    g.send(&Letter::new(BOB, "Hello"));
    assert!(
        until("the notice", || g.notices("could not be answered").pop()).text().contains("raise max_output_tokens")
    );
    g.queued("inbound", "failed");
    assert_eq!((g.model.requests().len(), g.mailbox.to(BOB).len()), (4, 0));
}

#[test]
fn empty_arguments_are_none_and_malformed_ones_go_back_as_an_error() {
    let g = Gateway::started();
    g.ask(&Letter::new(ANN, r#"CALL no_reply {"reason": "cut"#));
    assert!(g.model.prompt_with(r#"must be one JSON object, and were: {"reason": "cut"#).is_some());
    g.model.script(|_| Some(json!({"tool_calls": [{"id": "1", "function": {"name": "no_reply", "arguments": ""}}]})));
    g.send(&Letter::new(BOB, "Thanks!"));
    g.settle();
    assert!(g.mailbox.to(BOB).is_empty() && g.list(&["queue", "list"]).is_empty());
}

#[test]
fn setup_finds_the_models_on_this_machine() {
    let (ollama, llama, mut g) = (Service::start(Kind::Ollama), Service::start(Kind::LlamaServer), Gateway::empty());
    g.variables.insert("OLLAMA_HOST", ollama.served.url().into());
    g.variables.insert("LLAMA_ARG_PORT", llama.served.port.to_string().into());
    g.run(&["setup", "--yes", "--provider", "ollama"]);
    assert_eq!(g.json(&["status"])["model"], "ollama qwen3:8b");

    // `script` gives it a terminal.
    let setup = format!("{} setup --name Support --alias support --owner {OWNER}", env!("CARGO_BIN_EXE_protege"));
    let (usual, mut command) = (g.command(&[]), std::process::Command::new("sh"));
    command.args(["-c", &format!("printf '2\\n\\n' | script -qec '{setup}' /dev/null")]).current_dir(&g.dir);
    let output = command.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?)))).output().unwrap();
    let shown = String::from_utf8_lossy(&output.stdout);
    assert!(shown.contains("2. smol.gguf in llama-server") && shown.contains("SmolLM2-1.7B"), "{shown}");
    assert_eq!(g.json(&["status"])["model"], "openai smol.gguf", "{shown}");
}
