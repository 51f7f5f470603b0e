//! The webhooks that programs make through the API.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Params, params};
use serde::{Deserialize, Serialize};
use url::Url;

use super::sql::{self, Json, Sql, remaining};
use super::{Hub, Result, hook_calls};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Webhook {
    pub id: String,
    /// The limited API key that created the webhook, if any.
    pub owner: Option<String>,
    pub client_id: Option<String>,
    pub url: Url,
    pub secret: String,
    pub event_types: Vec<String>,
    pub headers: BTreeMap<String, String>,
    pub enabled: bool,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    /// The ids of the personas whose events the webhook gets. Empty means all.
    #[serde(skip)]
    pub personas: Vec<String>,
}

impl Hub {
    /// Returns the webhooks of one limited key, or all webhooks.
    pub(crate) async fn webhooks(&self, owner: Option<String>) -> Result<Vec<Webhook>> {
        self.db.read(move |db| select(db, "?1 IS NULL OR owner = ?1", [owner])).await
    }

    pub(crate) async fn webhook(&self, id: &str) -> Result<Option<Webhook>> {
        Ok(self.db.look_up(|db| select(db, "id = ?", [id])).await?.pop())
    }

    /// Adds the webhook and returns it. If the owner already has one with this client id, returns that one instead.
    pub(crate) async fn add_webhook(&self, new: Webhook) -> Result<Webhook> {
        let add = move |db: &Connection| {
            if let Some(known) = select(db, "owner IS ? AND client_id = ?", [&new.owner, &new.client_id])?.pop() {
                return Ok(known);
            }
            db.run("INSERT INTO webhooks VALUES (?, ?, ?, ?)", params![new.id, new.owner, new.client_id, Json(&new)])?;
            subscribe(db, &new).map(|()| new)
        };
        self.db.write(add).await
    }

    pub(crate) async fn change_webhook(&self, webhook: Webhook) -> Result<()> {
        let change = move |db: &Connection| {
            if db.run("UPDATE webhooks SET content = ? WHERE id = ?", params![Json(&webhook), webhook.id])? > 0 {
                subscribe(db, &webhook)?;
            }
            // Wake the sender, since calls may have been waiting while the webhook was disabled.
            hook_calls::announce();
            Ok(())
        };
        self.db.write(change).await
    }

    pub(crate) async fn delete_webhook(&self, id: String) -> Result<()> {
        self.db.write(move |db| db.run("DELETE FROM webhooks WHERE id = ?", [id]).map(drop)).await
    }

    /// Returns each enabled webhook that has calls waiting, with the time until the first is due. This runs as a write,
    /// so that it waits for the transaction that announced a call.
    pub(crate) async fn awaited_webhooks(&self) -> Result<Vec<(String, Duration)>> {
        let find = |db: &Connection| {
            let (mut awaited, mut hook) = (Vec::new(), String::new());
            while let Some(next) =
                db.value("SELECT min(hook) FROM hook_calls WHERE state = 'waiting' AND hook > ?", [&hook])?
            {
                hook = next;
                let first = "SELECT (SELECT min(due_at) FROM hook_calls WHERE hook = ?1 AND state = 'waiting')
                             FROM webhooks WHERE id = ?1 AND content ->> 'enabled'";
                awaited.extend(db.value(first, [&hook])?.map(|due_at| (hook.clone(), remaining(due_at))));
            }
            Ok(awaited)
        };
        self.db.write(find).await
    }
}

fn select(db: &Connection, filter: &str, values: impl Params) -> rusqlite::Result<Vec<Webhook>> {
    let sql = format!(
        "SELECT content, (SELECT json_group_array(persona) FROM webhook_personas WHERE webhook = id AND persona != '')
         FROM webhooks WHERE {filter}"
    );
    db.rows(&sql, values, |row| Ok(Webhook { personas: sql::json(row, 1)?, ..sql::json(row, 0)? }))
}

fn subscribe(db: &Connection, Webhook { id, personas, .. }: &Webhook) -> rusqlite::Result<()> {
    db.run("DELETE FROM webhook_personas WHERE webhook = ?", [id])?;
    let all = personas.is_empty().then_some("");
    for persona in personas.iter().map(String::as_str).chain(all) {
        db.run("INSERT OR IGNORE INTO webhook_personas VALUES (?, ?)", [persona, id])?;
    }
    Ok(())
}
