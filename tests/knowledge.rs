//! What a persona answers from: files, sites and past mail.

mod access;
mod files;
mod learning;
mod retrieval;
mod sites;

use std::fs;

use serde_json::{Value, json};

pub use self::learning::proposing;
use crate::support::*;

/// Its knowledge never fits in a prompt, and is searched by keywords.
fn large_desk() -> Gateway {
    let g = Gateway::new().with("memory.vectors", false).with("prompt.knowledge", 1_000);
    for n in 0..40 {
        g.write_article(
            &format!("filler/{n}.md"),
            format!("# Note {n}\n\n{}", "Nothing of note stands here. ".repeat(8)),
        );
    }
    g
}

impl Gateway {
    pub fn write_article(&self, name: &str, content: impl AsRef<[u8]>) {
        postal::files::write_atomic(&self.file(format!("knowledge/{name}")), content.as_ref()).unwrap();
    }

    /// A file outside the workspace, by its path.
    fn loose_file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.dir.with_file_name("loose").join(name);
        postal::files::write_atomic(&path, content.as_ref()).unwrap();
        path.display().to_string()
    }

    fn source(&self, name: &str) -> Value {
        self.list(&["knowledge", "list"]).into_iter().find(|source| source["name"] == name).unwrap_or_default()
    }

    /// The whole prompt for a letter, and the reply.
    pub fn prompt_and_reply(&self, letter: &Letter) -> (String, testkit::Delivery) {
        let reply = self.ask(letter);
        (Model::prompt(&self.model.requests().pop().unwrap()), reply)
    }
}

fn search_call(arguments: Value) -> String {
    format!("CALL search_knowledge {arguments}")
}
