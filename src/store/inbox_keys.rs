//! API keys that are limited to inboxes, and the secret that signs links to files.

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Params, Row, params};

use super::sql::{self, Json, Sql};
use super::tokens::{digest, new_secret, token};
use super::{Hub, Result, Token, now};

/// How much of a secret is stored in the clear: enough to tell keys apart, and far too little to guess the rest.
const PREFIX_CHARS: usize = 14;

/// An API token, which may be an inbox key.
pub(crate) struct Credential {
    pub token: Token,
    pub inbox_key: Option<InboxKey>,
}

#[derive(Clone)]
pub(crate) struct InboxKey {
    pub label: String,
    pub prefix: String,
    pub updated_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl Hub {
    /// Creates an inbox key and returns its secret.
    pub(crate) async fn create_inbox_key(
        &self,
        Token { name, personas, .. }: Token,
        label: String,
        expires_at: Option<DateTime<Utc>>,
    ) -> Result<String> {
        let secret = format!("protege_{}", new_secret());
        let (digest, prefix) = (digest(&secret), secret.chars().take(PREFIX_CHARS).collect::<String>());
        let create = move |db: &Connection| {
            let (at, expires_at) = (now(), expires_at.map(|time| time.timestamp_millis()));
            db.run("INSERT INTO api_tokens VALUES (?, ?, '[]', ?, ?)", params![name, digest, Json(personas), at])?;
            db.run("INSERT INTO inbox_keys VALUES (?, ?, ?, ?, ?)", params![name, label, prefix, at, expires_at])
        };
        self.db.write(create).await.map(|_| secret)
    }

    pub(crate) async fn credential(&self, secret: &str) -> Result<Option<Credential>> {
        Ok(self.db.look_up(|db| select(db, "digest = ?", [digest(secret)])).await?.pop())
    }

    pub(crate) async fn credential_named(&self, name: &str) -> Result<Option<Credential>> {
        Ok(self.db.look_up(|db| select(db, "name = ?", [name])).await?.pop())
    }

    pub(crate) async fn inbox_keys(&self) -> Result<Vec<Credential>> {
        self.db.read(|db| select(db, "label NOT NULL", [])).await
    }

    pub(crate) async fn relabel_inbox_key(&self, name: String, label: String) -> Result<()> {
        let sql = "UPDATE inbox_keys SET label = ?, updated_at = ? WHERE token = ?";
        self.db.write(move |db| db.run(sql, params![label, now(), name]).map(drop)).await
    }

    /// Returns the secret that signs links to files, and creates it on first use.
    pub(crate) async fn link_secret(&self) -> Result<String> {
        const KEY: &str = "link secret";
        if let Some(secret) = self.state(KEY).await? {
            return Ok(secret);
        }
        let sql = "INSERT INTO state VALUES (?, ?) ON CONFLICT DO UPDATE SET value = value RETURNING value";
        self.db.write(move |db| db.query_row(sql, params![KEY, Json(new_secret())], |row| sql::json(row, 0))).await
    }
}

fn select(db: &Connection, filter: &str, values: impl Params) -> rusqlite::Result<Vec<Credential>> {
    let credential = |row: &Row| {
        let inbox_key = |label| {
            let expires_at = row.get::<_, Option<i64>>(7)?.and_then(DateTime::from_timestamp_millis);
            Ok::<_, rusqlite::Error>(InboxKey {
                label,
                prefix: row.get(5)?,
                updated_at: sql::time(row, 6)?,
                expires_at,
            })
        };
        Ok(Credential { token: token(row)?, inbox_key: row.get::<_, Option<String>>(4)?.map(inbox_key).transpose()? })
    };
    let sql = format!(
        "SELECT name, rights, personas, created_at, label, prefix, updated_at, expires_at
         FROM api_tokens LEFT JOIN inbox_keys ON token = name WHERE {filter}"
    );
    db.rows(&sql, values, credential)
}
