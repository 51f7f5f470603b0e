//! What is remembered, how it is found, and who is told.

mod commands;
mod corrections;
mod erasure;
mod liveness;
mod privacy;
mod prompt;
mod search;
mod synthesis;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

/// Synthesis is on, and embeds nothing.
pub fn remembering() -> Gateway {
    Gateway::new().with("memory.synthesis", true).with("memory.vectors", false).with("memory.quiet", "20ms")
}

fn keywords_only() -> Gateway {
    Gateway::new().with("memory.vectors", false)
}

fn is_learner(request: &Value) -> bool {
    !request["response_format"].is_null()
}

fn is_summariser(request: &Value) -> bool {
    Model::prompt(request).contains("Answer with the summary alone")
}

fn saying(content: impl ToString) -> Option<Value> {
    Some(json!({"role": "assistant", "content": content.to_string()}))
}

fn texts(memories: &[Value]) -> Vec<&str> {
    memories.iter().map(|memory| memory["text"].as_str().unwrap()).collect()
}

impl Gateway {
    /// Makes someone known, and returns their id.
    fn introduce(&self, name: &str, address: &str) -> String {
        self.json(&["identity", "add", name, "--channel", &format!("email:{address}")])["id"].to_string()
    }

    fn import_memories(&self, identity: &str, lines: &[Value]) {
        let file = self.scratch.path().join("memories.jsonl");
        fs::write(&file, lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
        self.run(&["memory", "import", file.to_str().unwrap(), "--identity", identity]);
    }

    /// Enough for the index to be used.
    fn pad_memories(&self, identity: &str) {
        self.import_memories(identity, &(0..100).map(|n| json!({"text": format!("filler{n}")})).collect::<Vec<_>>());
    }

    fn search_memories(&self, identity: &str, query: &str) -> Vec<Value> {
        self.list(&["memory", "search", query, "--identity", identity])
    }

    fn active_file(&self) -> PathBuf {
        let folder = self.dir.join("memory").join(&self.persona);
        fs::create_dir_all(&folder).unwrap();
        folder.join("active.md")
    }

    /// Waits until everything answered so far has been summarised and learned from.
    #[track_caller]
    pub fn synthesised(&self) {
        until("synthesis", || holds(self.json(&["status"])["memory"]["toSynthesise"] == 0));
    }
}
