//! Drafts that a program has written, to send later itself or to have sent at a scheduled time.

use rusqlite::{Connection, Params, Row, params};

use super::sql::{self, Json, Sql};
use super::{Hub, Result, now};
use crate::mail::Composition;

#[derive(Clone)]
pub(crate) struct AgentDraft {
    pub id: String,
    pub persona: String,
    pub client_id: Option<String>,
    /// The API token whose budget is charged if the draft is sent at `send_at`.
    pub token: String,
    pub send_at: Option<i64>,
    /// Why the scheduled send failed.
    pub failure: Option<String>,
    pub created_at: i64,
    /// Increases with every change, so that a send or an update can detect a concurrent change.
    pub updated_at: i64,
    pub content: Composition,
}

impl Hub {
    /// Returns the drafts of one persona, or of all personas.
    pub(crate) async fn agent_drafts(&self, persona: Option<String>) -> Result<Vec<AgentDraft>> {
        let filter = if persona.is_some() { "persona = ?" } else { "? IS NULL" };
        self.db.read(move |db| select(db, filter, [persona])).await
    }

    pub(crate) async fn agent_draft(&self, id: &str) -> Result<Option<AgentDraft>> {
        let id = id.to_owned();
        Ok(self.db.read(move |db| select(db, "id = ?", [id])).await?.pop())
    }

    pub(crate) async fn next_scheduled_draft(&self) -> Result<Option<AgentDraft>> {
        Ok(self
            .db
            .read(|db| select(db, "send_at NOT NULL AND failure IS NULL ORDER BY send_at LIMIT 1", []))
            .await?
            .pop())
    }

    pub(crate) async fn draft_file(&self, id: &str) -> Result<Option<Vec<u8>>> {
        let id = id.to_owned();
        self.db.read(move |db| db.value("SELECT bytes FROM agent_draft_files WHERE id = ?", [id])).await
    }

    /// Adds the draft and returns it, or returns the persona's existing draft with the same client id.
    pub(crate) async fn add_agent_draft(&self, new: AgentDraft) -> Result<AgentDraft> {
        let size = new.content.files.iter().map(|file| file.bytes.len()).sum();
        let add = move |db: &Connection| {
            let AgentDraft { id, persona, client_id, token, send_at, created_at, updated_at, content, .. } = &new;
            if let Some(known) = select(db, "persona = ? AND client_id = ?", params![persona, client_id])?.pop() {
                return Ok(known);
            }
            db.run(
                "INSERT INTO agent_drafts VALUES (?, ?, ?, ?, ?, NULL, ?, ?, ?)",
                params![id, persona, client_id, token, send_at, created_at, updated_at, Json(content)],
            )?;
            keep_files(db, &new).map(|()| new)
        };
        self.db.write_sized(size, add).await
    }

    /// Updates the draft. Returns `None` if it has been changed, sent or deleted since it was read.
    pub(crate) async fn change_agent_draft(&self, mut draft: AgentDraft) -> Result<Option<AgentDraft>> {
        let size = draft.content.files.iter().map(|file| file.bytes.len()).sum();
        let change = move |db: &Connection| {
            let read_at = draft.updated_at;
            draft.updated_at = now().max(read_at + 1);
            let AgentDraft { id, token, send_at, failure, updated_at, content, .. } = &draft;
            let sql = "UPDATE agent_drafts SET token = ?, send_at = ?, failure = ?, updated_at = ?, content = ?
                       WHERE id = ? AND updated_at = ?";
            match db.run(sql, params![token, send_at, failure, updated_at, Json(content), id, read_at])? {
                0 => Ok(None),
                _ => keep_files(db, &draft).map(|()| Some(draft)),
            }
        };
        self.db.write_sized(size, change).await
    }

    /// Deletes the draft. Returns false if it has already been deleted or sent.
    pub(crate) async fn delete_agent_draft(&self, id: String) -> Result<bool> {
        Ok(self.db.write(move |db| db.run("DELETE FROM agent_drafts WHERE id = ?", [id])).await? > 0)
    }
}

fn keep_files(db: &Connection, AgentDraft { id, content, .. }: &AgentDraft) -> rusqlite::Result<()> {
    let kept: Vec<_> = content.files.iter().map(|file| &file.id).collect();
    let sql = "DELETE FROM agent_draft_files WHERE draft = ? AND id NOT IN (SELECT value FROM json_each(?))";
    db.run(sql, params![id, Json(kept)])?;
    for file in &content.files {
        db.run("INSERT OR IGNORE INTO agent_draft_files VALUES (?, ?, ?)", params![file.id, id, file.bytes])?;
    }
    Ok(())
}

fn select(db: &Connection, filter: &str, values: impl Params) -> rusqlite::Result<Vec<AgentDraft>> {
    let draft = |row: &Row| {
        let (id, persona, client_id, token, send_at, failure, created_at, updated_at) = row.try_into()?;
        Ok(AgentDraft {
            id,
            persona,
            client_id,
            token,
            send_at,
            failure,
            created_at,
            updated_at,
            content: sql::json(row, 8)?,
        })
    };
    db.rows(&format!("SELECT * FROM agent_drafts WHERE {filter}"), values, draft)
}
