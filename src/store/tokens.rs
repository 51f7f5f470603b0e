//! Tokens for the API. Only their digests are kept.

use chrono::{DateTime, Utc};
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::sql::{self, Json, Sql};
use super::{Hub, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    /// Post messages, and read the replies to them
    Send,
    /// Read personas, threads, drafts, identities and memories
    Read,
    /// Read and change all of those
    Manage,
    /// Read /metrics
    Metrics,
}

impl std::fmt::Display for Right {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: String,
    pub rights: Vec<Right>,
    /// The ids of the personas that the token may access. Empty means all.
    pub personas: Vec<String>,
    pub created_at: DateTime<Utc>,
}

const SELECT: &str = "SELECT name, rights, personas, created_at FROM api_tokens";

impl Hub {
    /// Creates the token and returns its secret, or `None` if the name is taken.
    pub async fn create_token(&self, token: Token) -> Result<Option<String>> {
        let secret = format!("protege_{}", new_secret());
        let digest = digest(&secret);
        let create = move |db: &rusqlite::Connection| {
            let Token { name, rights, personas, created_at } = token;
            let values = params![name, digest, Json(rights), Json(personas), created_at.timestamp_millis()];
            db.run("INSERT OR IGNORE INTO api_tokens VALUES (?, ?, ?, ?, ?)", values)
        };
        Ok((self.db.write(create).await? > 0).then_some(secret))
    }

    pub async fn token(&self, secret: &str) -> Result<Option<Token>> {
        let digest = digest(secret);
        Ok(self.db.read(move |db| db.rows(&format!("{SELECT} WHERE digest = ?"), [digest], token)).await?.pop())
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.db.read(|db| db.rows(&format!("{SELECT} ORDER BY name"), [], token)).await
    }

    /// Deletes the token. Returns false if no token has that name.
    pub async fn revoke_token(&self, name: String) -> Result<bool> {
        Ok(self.db.write(move |db| db.run("DELETE FROM api_tokens WHERE name = ?", [name])).await? > 0)
    }
}

pub(super) fn new_secret() -> String {
    data_encoding::HEXLOWER.encode(&rand::random::<[u8; 24]>())
}

/// Hashes a secret. Secrets are long and random, so a fast hash is enough.
pub(super) fn digest(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}

pub(super) fn token(row: &Row) -> rusqlite::Result<Token> {
    Ok(Token {
        name: row.get(0)?,
        rights: sql::json(row, 1)?,
        personas: sql::json(row, 2)?,
        created_at: sql::time(row, 3)?,
    })
}
