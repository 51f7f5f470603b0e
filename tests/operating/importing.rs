//! Moving in from the TypeScript Protege, whose workspace is built here with the columns that are read.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};
use serde_json::json;

use crate::support::*;

const SCHEMA: &str = "
    CREATE TABLE messages (id, thread_id, direction, message_id, in_reply_to, sender, recipients, subject, text_body,
        received_at, raw_mime_path, metadata_json);
    CREATE TABLE thread_tool_events (thread_id, parent_message_id, run_id, step_index, event_type, tool_name,
        tool_call_id, payload_json, created_at)";
const THEN: &str = "2026-03-01T10:00:00.000Z";

struct Old {
    /// Only its folder and its persona's files are used.
    source: Gateway,
    db: Connection,
    notes: String,
}

impl Old {
    fn new() -> Self {
        let (source, notes) = (Gateway::new(), word());
        fs::remove_dir_all(source.dir.join("memory")).unwrap();
        let write =
            |name: &str, text: &str| postal::files::write_atomic(&source.dir.join(name), text.as_bytes()).unwrap();
        write(&format!("memory/{}/active.md", source.persona), &format!("Someone's order is {notes}."));
        write(
            &format!("personas/{}/responsibilities/brief.md", source.persona),
            "---\nschedule: \"0 8 1 1 *\"\n---\nBrief me.",
        );
        write("configs/gateway.json", "\u{feff}{\"mailDomain\": \"old.example.org\"}\r\n");
        write("configs/inference.json", "{\"max_tool_turns\": \"3\", \"temperature\": 0.2}");
        write(".secrets", "OLD_KEY=kept\n");
        let db = Connection::open(source.dir.join(format!("memory/{}/temporal.db", source.persona))).unwrap();
        db.execute_batch(SCHEMA).unwrap();
        Self { source, db, notes }
    }

    /// A mail, the reply that `send_email` sent, and the model's closing remark.
    fn exchange(&self, name: &str, question: &str, answer: &str) -> Letter {
        let (from, id) = (format!("{name}@example.org"), format!("<{name}-1@example.org>"));
        let letter = Letter::new(&from, question).header("Message-ID", &id);
        let path = format!("memory/{}/logs/{name}.eml", self.source.persona);
        postal::files::write_atomic(&self.source.dir.join(&path), &letter.raw()).unwrap();
        let message = "INSERT INTO messages
            VALUES (?1 || ?2, ?1, ?2, ?3, ?4, ?5, json_array(?6), 'A question', ?7, ?8, ?9, '{}')";
        let stored = format!("/srv/elsewhere/{path}");
        self.db
            .execute(message, params![name, "inbound", id, None::<&str>, from, SUPPORT, question, THEN, stored])
            .unwrap();
        let remark = params![
            name,
            "outbound",
            "<remark@localhost>",
            id,
            SUPPORT,
            from,
            "Done, I replied.",
            THEN,
            "__generated__"
        ];
        self.db.execute(message, remark).unwrap();
        let event = "INSERT INTO thread_tool_events VALUES (?1, ?2, ?1, ?3, ?4, 'send_email', 'call', ?5, ?6)";
        let (call, result) = (
            json!({"input": {"to": [from], "body": answer}}),
            json!({"messageId": format!("<to-{name}@example.test>")}),
        );
        self.db.execute(event, params![name, id, 1, "tool_call", call, THEN]).unwrap();
        self.db.execute(event, params![name, id, 2, "tool_result", result, THEN]).unwrap();
        letter
    }

    fn path(&self) -> &str {
        self.source.dir.to_str().unwrap()
    }
}

fn contents(folder: &Path) -> Vec<(PathBuf, Option<Vec<u8>>)> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.map(|entry| (entry.path().into(), fs::read(entry.path()).ok())).collect()
}

#[test]
fn an_import_carries_threads_on_privately_and_answers_nothing_again() {
    let (old, [anns, sent, bobs]) = (Old::new(), [(); 3].map(|()| word()));
    let letter = old.exchange("ann", &anns, &sent);
    old.exchange("bob", &bobs, "Noted.");
    let (g, before) = (Gateway::empty(), contents(&old.source.dir));

    let imported = g.json(&["import", old.path()]);
    assert_eq!((&imported["personas"], &imported["messages"]), (&json!([old.source.persona]), &json!(4)));
    assert_eq!(imported["settings"], json!(["tools.max_turns", "OLD_KEY"]));
    let left = imported["notCarried"].to_string();
    assert!(left.contains("mail_domain is set here already") && left.contains("temperature"), "{left}");
    assert!(contents(&old.source.dir) == before);
    assert!(g.run(&["scheduler", "list"]).contains("brief"));

    let g = g.start();
    assert_eq!(g.send(&letter), 250);
    g.settle();
    assert!(g.model.requests().is_empty());
    let reply = g.ask(&Letter::new(ANN, "And now?").header("In-Reply-To", "<to-ann@example.test>")).text();
    assert!(reply.contains(&anns) && reply.contains(&sent), "{reply}");
    assert!(!reply.contains(&bobs) && !reply.contains(&old.notes) && g.model.prompt_with("I replied").is_none());
    assert!(g.ask(&Letter::new(OWNER, "What is someone's order?")).text().contains(&old.notes));
}

#[test]
fn a_second_import_takes_only_what_is_new_and_brings_nobody_back() {
    let (old, g, forgotten) = (Old::new(), Gateway::empty(), word());
    old.exchange("ann", &forgotten, "Noted.");
    g.run(&["import", old.path()]);
    g.run(&["identity", "forget", ANN, "--yes"]);
    old.exchange("bob", "Hello", "Noted.");

    let again = g.json(&["import", old.path()]);
    assert_eq!((&again["personas"], &again["messages"], &again["settings"]), (&json!([]), &json!(2), &json!([])));
    assert_eq!(g.list(&["thread", "list"]).len(), 1);
    assert_eq!(g.files_holding(&forgotten), [""; 0]);
    assert!(g.fail(&["import", g.scratch.path().to_str().unwrap()]).contains("no Protege workspace"));
}
