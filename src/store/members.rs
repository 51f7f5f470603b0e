//! The team's members, and the log of what each has done.

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::identities::operator_contact;
use super::sql::{self, Json, Name, Sql};
use super::{Hub, Result, now};
use crate::contact::{Contact, EMAIL};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TeamRole {
    Viewer,
    Agent,
    Admin,
}

#[derive(Clone, Serialize)]
pub(crate) struct Teammate {
    /// The mail address in lower case. For an API token, or an owner without an address, this is some other label.
    #[serde(rename = "email")]
    pub address: String,
    pub name: String,
    pub role: TeamRole,
    /// The ids of the personas that the member may access. Empty means all.
    pub personas: Vec<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub(crate) struct AuditEntry {
    pub id: i64,
    pub at: DateTime<Utc>,
    pub actor: String,
    pub action: String,
    pub thread: Option<String>,
}

impl Hub {
    pub(crate) async fn teammates(&self) -> Result<Vec<Teammate>> {
        let read = |row: &Row| {
            Ok(Teammate {
                address: row.get(0)?,
                name: row.get(1)?,
                role: sql::name(row, 2)?,
                personas: sql::json(row, 3)?,
            })
        };
        self.db.look_up(|db| db.rows("SELECT * FROM members ORDER BY name, address", [], read)).await
    }

    /// Adds the member, or updates the member with the same address.
    pub(crate) async fn save_teammate(&self, Teammate { address, name, role, personas }: Teammate) -> Result<()> {
        let sql =
            "INSERT INTO members VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET name = ?2, role = ?3, personas = ?4";
        self.db.write(move |db| db.run(sql, params![address, name, Name(role), Json(personas)]).map(drop)).await
    }

    /// Removes the member, ends their sessions and tickets, and returns their threads to the team. Returns false if
    /// there is no such member.
    pub(crate) async fn remove_teammate(&self, address: String) -> Result<bool> {
        let remove = move |db: &Connection| {
            if db.run("DELETE FROM members WHERE address = ?", [&address])? == 0 {
                return Ok(false);
            }
            let (them, team) = (Contact::new(EMAIL, &address), operator_contact());
            db.run("UPDATE desk SET assignee = NULL WHERE assignee = ?", [&address])?;
            db.run("UPDATE handed_messages SET colleague = ? WHERE colleague = ?", params![team, them])?;
            db.run("UPDATE hand_offs SET colleague = ? WHERE colleague = ?", params![team, them]).map(|_| true)
        };
        self.db.write(remove).await
    }

    pub(crate) async fn record_action(&self, actor: &str, action: &str, thread: Option<&str>) -> Result<()> {
        let (actor, action, thread) = (actor.to_owned(), action.to_owned(), thread.map(String::from));
        self.db.write(move |db| record(db, &actor, &action, thread.as_deref())).await
    }

    /// Returns the audit log of one thread or of all threads, newest first.
    pub(crate) async fn audit(
        &self,
        thread: Option<String>,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<AuditEntry>> {
        let scope = if thread.is_some() { "thread = ?1" } else { "?1 IS NULL" };
        let sql = format!("SELECT * FROM audit WHERE {scope} AND id < ?2 ORDER BY id DESC LIMIT ?3");
        let read = |row: &Row| {
            Ok(AuditEntry {
                id: row.get(0)?,
                at: sql::time(row, 1)?,
                actor: row.get(2)?,
                action: row.get(3)?,
                thread: row.get(4)?,
            })
        };
        self.db.read(move |db| db.rows(&sql, params![thread, before.unwrap_or(i64::MAX), limit], read)).await
    }
}

pub(super) fn record(db: &Connection, actor: &str, action: &str, thread: Option<&str>) -> rusqlite::Result<()> {
    let sql = "INSERT INTO audit (at, actor, action, thread) VALUES (?, ?, ?, ?)";
    db.run(sql, params![now(), actor, action, thread]).map(drop)
}
