//! Records what each run's prompt was made of, so that the operator can see why it answered as it did.

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::memory::MemoryId;
use super::sql::{Json, Sql};
use super::tokens::digest;
use super::{Hub, Result};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trace {
    pub layers: Vec<TracedLayer>,
    pub memories: Vec<MemoryId>,
    /// The threads whose summaries were in the prompt.
    pub summaries: Vec<String>,
    /// The number of turns in the prompt: the message, the earlier messages and their tool calls.
    pub turns: usize,
    pub turn_tokens: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TracedLayer {
    pub name: String,
    pub tokens: usize,
    pub text: LayerText,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LayerText {
    /// Text that only this run had. It is deleted with the run's message.
    Own(String),
    /// Text that is stored once, however many runs share it.
    Shared(String),
    NotKept,
}

impl Hub {
    pub async fn trace(&self, message: &str) -> Result<Option<Trace>> {
        let message = message.to_owned();
        let read = move |db: &Connection| {
            let Some(Json::<Trace>(mut trace)) =
                db.value("SELECT trace FROM run_traces WHERE message = ?", [message])?
            else {
                return Ok(None);
            };
            for layer in &mut trace.layers {
                if let LayerText::Shared(key) = &layer.text {
                    layer.text = db
                        .value("SELECT text FROM prompt_layers WHERE digest = ?", [key])?
                        .map_or(LayerText::NotKept, LayerText::Shared);
                }
            }
            Ok(Some(trace))
        };
        self.db.read(read).await
    }
}

pub(super) fn record(db: &Connection, message: &str, mut trace: Trace) -> rusqlite::Result<()> {
    for layer in &mut trace.layers {
        if let LayerText::Shared(text) = &mut layer.text {
            let key = data_encoding::BASE64_NOPAD.encode(&digest(text)[..15]);
            db.run("INSERT OR IGNORE INTO prompt_layers VALUES (?, ?)", [&key, text])?;
            *text = key;
        }
    }
    db.run("INSERT OR REPLACE INTO run_traces VALUES (?, ?)", params![message, Json(trace)]).map(drop)
}

pub(super) fn drop_unused_layers(db: &Connection) -> rusqlite::Result<()> {
    let sql = "DELETE FROM prompt_layers WHERE digest NOT IN (
        SELECT DISTINCT coalesce(value ->> '$.text.shared', '') FROM run_traces, json_each(trace, '$.layers'))";
    db.run(sql, []).map(drop)
}
