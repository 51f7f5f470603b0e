//! Tools, called by a model that obeys anyone.

mod approval;
mod calendar;
mod errands;
mod files;
mod history;
mod http;
mod mail;
pub mod mcp;
mod passing_on;
mod rules;
mod shell;
mod turns;
mod web;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

fn order(tool: &str, arguments: Value) -> String {
    format!("CALL {tool} {arguments}\r\n")
}

fn with_tools(tools: Value) -> Gateway {
    let g = Gateway::new();
    g.set_profile("tools", tools);
    g
}

/// The tool results in a request to the model.
fn results_in(request: &Value) -> Vec<String> {
    let results = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().into()).collect()
}

/// An assistant's message that makes one call.
fn calling(tool: &str, arguments: Value) -> Value {
    let function = json!({"name": tool, "arguments": arguments.to_string()});
    json!({"role": "assistant", "tool_calls": [{"id": word().to_lowercase(), "type": "function", "function": function}]})
}

impl Gateway {
    fn last_request(&self) -> Value {
        self.model.requests().pop().unwrap()
    }

    /// What the model was told of the last call that it made for this letter.
    #[track_caller]
    fn result_of(&self, letter: &Letter) -> String {
        assert_eq!(self.send(letter), 250);
        self.settle();
        results_in(&self.last_request()).pop().unwrap()
    }

    #[track_caller]
    fn call(&self, from: &str, tool: &str, arguments: Value) -> String {
        self.result_of(&Letter::new(from, order(tool, arguments)))
    }

    /// In a new thread, the model makes these calls one after another. Gives their results.
    #[track_caller]
    fn calls(&self, letter: &Letter, calls: &[(&'static str, Value)]) -> Vec<String> {
        let calls = calls.to_vec();
        self.model.script(move |request| {
            calls.get(results_in(request).len()).map(|(tool, arguments)| calling(tool, arguments.clone()))
        });
        self.result_of(letter);
        self.model.script(|_| None);
        results_in(&self.last_request())
    }

    fn offered(&self) -> Vec<String> {
        let tools = self.last_request()["tools"].as_array().cloned().unwrap_or_default();
        tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().into()).collect()
    }

    /// A path in the persona's `files/`.
    fn own_file(&self, name: &str) -> PathBuf {
        let folder = self.dir.join("memory").join(&self.persona).join("files");
        fs::create_dir_all(&folder).unwrap();
        folder.join(name)
    }

    /// Writes a fresh word into one of the persona's files, and returns it.
    fn note(&self, name: &str) -> String {
        let word = word();
        fs::write(self.own_file(name), &word).unwrap();
        word
    }

    fn write_file(&self, name: &str, text: &str) {
        postal::files::write_atomic(&self.file(name), text.as_bytes()).unwrap();
    }

    /// The first mail to `reader` whose subject holds `text`.
    #[track_caller]
    fn await_mail(&self, reader: &str, text: &str) -> testkit::Delivery {
        until(text, || self.mailbox.to(reader).into_iter().find(|it| it.header("Subject").unwrap().contains(text)))
    }

    fn approve_the_draft(&self) {
        let [draft] = self.list(&["draft", "list"]).try_into().unwrap();
        self.run(&["draft", "approve", draft["id"].as_str().unwrap()]);
    }
}

fn with_file(from: &str, text: &str, (name, media_type): (&str, &str), content: &str) -> Letter {
    let body = format!(
        "--x\r\n\r\n{text}\r\n--x\r\nContent-Type: {media_type}\r\nContent-Disposition: attachment; filename={name}\r\n\r\n\
         {content}\r\n--x--"
    );
    Letter::new(from, body).header("Content-Type", "multipart/mixed; boundary=x")
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

const NOT_GRANTED: &str = "may not be used for this sender";
const WAITS: &str = "waits for a person's approval";
