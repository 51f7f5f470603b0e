//! Tool calls in history. A call and its result are written and read as a pair.

use rusqlite::{Connection, Row, named_params, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::audience::WAS_PARTY;
use super::sql::{self, Json, Sql};
use super::{Audience, History, Result, Role, now};
use crate::envelope::Contact;

/// The kinds of sensitive input that a run has read, or that a tool result adds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exposure {
    /// True if the input includes anyone's history, memories or files.
    pub private: bool,
    /// True if the input includes text by someone other than the speaker.
    pub foreign: bool,
}

impl std::ops::BitOrAssign for Exposure {
    fn bitor_assign(&mut self, other: Self) {
        self.private |= other.private;
        self.foreign |= other.foreign;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    #[default]
    Done,
    Failed,
    /// It waits for approval.
    Held,
    /// It was started, and may or may not have taken effect.
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub status: CallStatus,
    pub text: String,
    #[serde(flatten)]
    pub exposure: Exposure,
    /// True if a model may have written the text. `web_fetch` then accepts no URL from it.
    pub self_made: bool,
}

/// The people for whom a tool result was obtained.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Obtained {
    pub role: Role,
    /// The speaker, if they were proven.
    pub speaker: Option<Contact>,
    /// The speaker and everyone whom the run could write to.
    pub readers: Vec<Contact>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolEvent {
    /// The message whose run made the call.
    pub message: String,
    pub step: u32,
    pub call_id: String,
    pub tool: String,
    pub arguments: Value,
    pub result: ToolResult,
    pub obtained: Obtained,
}

#[derive(Serialize, Deserialize)]
struct ResultPayload {
    #[serde(flatten)]
    result: ToolResult,
    #[serde(flatten)]
    obtained: Obtained,
}

/// A query that joins each call to its result. A call has an even step, and its result has the next step.
const PAIRS: &str = "SELECT call.message, call.step / 2, call.call_id, call.tool, call.payload, result.payload
    FROM messages CROSS JOIN thread_tool_events call ON call.message = messages.id AND call.kind = 'call'
    JOIN thread_tool_events result ON result.message = call.message AND result.step = call.step + 1";

impl History {
    /// Writes the events to history, replacing earlier copies. An event whose message was erased is dropped.
    pub async fn file_tool_events(&self, events: Vec<ToolEvent>) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO thread_tool_events
                   SELECT id, ?2, thread, ?3, ?4, ?5, ?6, ?7 FROM messages WHERE id = ?1";
        let file = move |db: &Connection| {
            for ToolEvent { message, step, call_id, tool, arguments, result, obtained } in events {
                let payload = Json(ResultPayload { result, obtained });
                db.run(sql, params![message, step * 2, "call", call_id, tool, Json(arguments), now()])?;
                db.run(sql, params![message, step * 2 + 1, "result", call_id, tool, payload, now()])?;
            }
            Ok(())
        };
        self.db.write(file).await
    }

    /// Returns the tool calls for these messages, oldest first, from the runs whose readers included all of `audience`.
    pub async fn tool_events(&self, messages: Vec<String>, audience: &Audience) -> Result<Vec<ToolEvent>> {
        let (messages, members) = (Json(messages), audience.contacts());
        let sql = format!(
            "{PAIRS} WHERE messages.id IN (SELECT value FROM json_each(:messages)) AND {WAS_PARTY} AND NOT EXISTS (
                 SELECT 1 FROM json_each(:members) member WHERE NOT EXISTS (
                     SELECT 1 FROM json_each(member.value) address, json_each(result.payload, '$.readers') reader
                     WHERE reader.value = address.value))
             ORDER BY messages.seq, call.step"
        );
        let read =
            move |db: &Connection| db.rows(&sql, named_params! {":messages": messages, ":members": members}, event);
        Ok(self.db.read(read).await?.into_iter().flatten().collect())
    }
}

/// Reads a call and its result. Returns `None` if the pair does not record whom it was obtained for.
fn event(row: &Row) -> rusqlite::Result<Option<ToolEvent>> {
    let (Ok(arguments), Ok(ResultPayload { result, obtained })) = (sql::json(row, 4), sql::json(row, 5)) else {
        return Ok(None);
    };
    let (message, step, call_id, tool) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
    Ok(Some(ToolEvent { message, step, call_id, tool, arguments, result, obtained }))
}
