//! `knowledge.db`, a cache of the conversions and embeddings of `knowledge/`. It can be deleted, and is not backed up.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;
use postal::db::Database;
use rusqlite::{Connection, Row, params};

use super::Result;
use super::sql::{Json, Sql, json};

const FILE: &str = "knowledge.db";
const MIGRATIONS: &[&str] = &[include_str!("migrations/knowledge_1_cache.sql")];

/// A file's text and whether it is truncated, or the reason why it has no text.
pub(crate) type Conversion = std::result::Result<(String, bool), String>;
/// Embeddings, keyed by the hash of their passage.
pub(crate) type Vectors = HashMap<u64, Box<[u8]>>;

#[derive(Clone)]
pub(crate) struct KnowledgeCache(Database);

impl KnowledgeCache {
    pub fn exists(memory: &Path) -> bool {
        memory.join(FILE).exists()
    }

    /// Returns the workspace's cache, which is opened once and shared by all of its personas.
    pub fn shared(memory: &Path) -> Result<Self> {
        static OPEN: LazyLock<Mutex<HashMap<PathBuf, KnowledgeCache>>> = LazyLock::new(Mutex::default);
        let mut open = OPEN.lock();
        if let Some(cache) = open.get(memory) {
            return Ok(cache.clone());
        }
        let cache = Self(Database::open(&memory.join(FILE), MIGRATIONS)?);
        Ok(open.entry(memory.into()).or_insert(cache).clone())
    }

    pub async fn conversion(&self, persona: &str, file: &str, digest: Vec<u8>) -> Result<Option<Conversion>> {
        let sql = "SELECT outcome FROM conversions WHERE persona = ? AND file = ? AND digest = ?";
        let values = (persona.to_owned(), file.to_owned(), digest);
        Ok(self.0.read(move |db| db.rows(sql, values, |row| json(row, 0))).await?.pop())
    }

    pub async fn keep_conversion(&self, persona: &str, file: &str, digest: Vec<u8>, outcome: Conversion) -> Result<()> {
        let values = (persona.to_owned(), file.to_owned(), digest, Json(outcome));
        self.0.write(move |db| db.run("REPLACE INTO conversions VALUES (?, ?, ?, ?)", values).map(drop)).await
    }

    pub async fn vectors(&self, persona: &str, model: &str, files: Vec<String>) -> Result<Vectors> {
        let sql = "SELECT passage, vector FROM passage_vectors
                   WHERE persona = ? AND file IN (SELECT value FROM json_each(?)) AND model = ?";
        let values = (persona.to_owned(), Json(files), model.to_owned());
        let pair = |row: &Row| Ok((row.get::<_, i64>(0)?.cast_unsigned(), row.get::<_, Vec<u8>>(1)?.into()));
        Ok(self.0.read(move |db| db.rows(sql, values, pair)).await?.into_iter().collect())
    }

    /// Stores the vectors. `finished` lists all passages of each fully embedded file, whose other vectors are deleted.
    pub async fn keep_vectors(
        &self,
        persona: &str,
        model: &str,
        vectors: Vec<(String, u64, Box<[u8]>)>,
        finished: Vec<(Vec<u64>, String)>,
    ) -> Result<()> {
        let (persona, model) = (persona.to_owned(), model.to_owned());
        let write = move |db: &Connection| {
            for (file, passage, vector) in vectors {
                let values = params![persona, file, passage.cast_signed(), model, &*vector];
                db.run("REPLACE INTO passage_vectors VALUES (?, ?, ?, ?, ?)", values)?;
            }
            for (passages, file) in finished {
                let sql = "DELETE FROM passage_vectors
                           WHERE persona = ? AND file = ? AND passage NOT IN (SELECT value FROM json_each(?))";
                let passages: Vec<_> = passages.into_iter().map(u64::cast_signed).collect();
                db.run(sql, params![persona, file, Json(passages)])?;
            }
            Ok(())
        };
        self.0.write(write).await
    }

    pub async fn keep_only(&self, persona: &str, files: Vec<String>) -> Result<()> {
        let (persona, files) = (persona.to_owned(), Json(files));
        let write = move |db: &Connection| {
            let gone = "WHERE persona = ? AND file NOT IN (SELECT value FROM json_each(?))";
            db.run(&format!("DELETE FROM passage_vectors {gone}"), params![persona, files])?;
            db.run(&format!("DELETE FROM conversions {gone}"), params![persona, files])
        };
        // A deleted file's text must not linger in the WAL.
        if self.0.write(write).await? > 0 { self.0.scrub().await } else { Ok(()) }
    }

    pub async fn forget_all_but(memory: &Path, personas: Vec<String>) -> Result<()> {
        if !Self::exists(memory) {
            return Ok(());
        }
        let personas = Json(personas);
        let write = move |db: &Connection| {
            let gone = "WHERE persona NOT IN (SELECT value FROM json_each(?))";
            db.run(&format!("DELETE FROM passage_vectors {gone}"), [&personas])?;
            db.run(&format!("DELETE FROM conversions {gone}"), [&personas]).map(drop)
        };
        Self::shared(memory)?.0.write(write).await
    }
}
