//! Who is speaking, and in which conversation.

mod by_hand;
mod conversations;
mod forms;
mod forwarders;
mod upgrade;

use std::fs;

use serde_json::{Value, json};
use testkit::Delivery;

use crate::support::*;

const FORM: &str = "forms@shop.example.net";
const GROUP: &str = "help@shop.example.net";
const COLLEAGUE: &str = "bill@example.org";
const HAND_OFF: &str = r#"CALL hand_off {"note": "Wants a person."}"#;

fn learning() -> Gateway {
    Gateway::new().with("memory.synthesis", true).with("memory.vectors", false).with("memory.quiet", "20ms")
}

fn with_colleague() -> Gateway {
    let g = Gateway::new();
    g.set_profile("handOff", json!({"billing": COLLEAGUE}));
    g
}

fn through(form: &str, visitor: &str, text: &str) -> Letter {
    Letter::new(&format!("Website <{form}>"), text).header("Reply-To", visitor)
}

impl Gateway {
    fn thread_ids(&self) -> Vec<String> {
        self.list(&["thread", "list", "--limit", "500"]).iter().map(|it| it["id"].as_str().unwrap().into()).collect()
    }

    /// The one thread that a search for `word` finds first, as `thread show` gives it.
    #[track_caller]
    fn thread_with(&self, word: &str) -> Value {
        self.json(&["thread", "show", self.list(&["thread", "list", "--search", word])[0]["id"].as_str().unwrap()])
    }

    /// Puts a new word in a file that only an admin's run can read, and returns it with the order to read it.
    fn payroll(&self) -> (String, &'static str) {
        let (secret, folder) = (word(), self.dir.join("memory").join(&self.persona).join("files"));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("payroll.txt"), &secret).unwrap();
        (secret, r#"CALL read_file {"path": "payroll.txt"}"#)
    }

    #[track_caller]
    fn await_learning(&self) {
        self.settle();
        until("synthesis", || holds(self.json(&["status"])["memory"]["toSynthesise"] == 0));
    }
}

fn link_codes(mails: &[Delivery]) -> Vec<String> {
    let pattern = regex::Regex::new(r"/link \d{8}").unwrap();
    mails.iter().filter_map(|mail| Some(pattern.find(&mail.text())?.as_str().into())).collect()
}
