//! One identity for each person: recognised, linked, merged and erased.

mod bridge;
mod conflicts;
mod forgetting;
mod linking;
mod merging;
mod resolving;

use serde_json::Value;

use crate::support::*;

const ANN_AT_WORK: &str = "ann@work.example.org";

/// Returns the new identity's id.
fn add(g: &Gateway, name: &str, role: &str, address: &str) -> String {
    g.json(&["identity", "add", name, "--role", role, "--channel", &format!("email:{address}")])["id"].to_string()
}

fn show(g: &Gateway, selector: &str) -> Value {
    g.json(&["identity", "show", selector])
}

fn people(g: &Gateway) -> Vec<Value> {
    g.list(&["identity", "list", "--type", "human"])
}

/// Ann says a secret in a thread that anyone can cite.
fn ann_tells(g: &Gateway) -> String {
    let secret = word();
    g.ask(&Letter::new(ANN, &secret).header("Message-ID", "<root@example.org>"));
    secret
}

fn follow_up(from: &str) -> Letter {
    Letter::new(from, "And?").header("In-Reply-To", "<root@example.org>")
}

fn hub(g: &Gateway) -> rusqlite::Connection {
    rusqlite::Connection::open(g.dir.join("memory/hub.db")).unwrap()
}

/// Every row of every table whose name starts with one of `prefixes`.
fn dump(g: &Gateway, prefixes: &[&str]) -> Vec<String> {
    let db = hub(g);
    let rows = |sql: &str| -> Vec<Vec<rusqlite::types::Value>> {
        let mut statement = db.prepare(sql).unwrap();
        let columns = statement.column_count();
        statement.query_map([], |row| (0..columns).map(|at| row.get(at)).collect()).unwrap().flatten().collect()
    };
    let tables = rows("SELECT name FROM sqlite_schema WHERE type = 'table'").into_iter().flatten();
    let tables =
        tables.filter_map(|name| if let rusqlite::types::Value::Text(name) = name { Some(name) } else { None });
    let wanted = tables.filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)));
    wanted.map(|name| format!("{name}: {:?}", rows(&format!("SELECT * FROM {name}")))).collect()
}
