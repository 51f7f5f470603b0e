//! Small named values that outlive the process.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Json, Sql};
use super::{Hub, Result};

impl Hub {
    pub async fn state<T: DeserializeOwned + Send + 'static>(&self, key: &str) -> Result<Option<T>> {
        let key = key.to_owned();
        let value = self.db.read(move |db| db.value("SELECT value FROM state WHERE key = ?", [key])).await?;
        Ok(value.map(|Json(value)| value))
    }

    pub async fn set_state<T: Serialize + Send + 'static>(&self, key: &str, value: T) -> Result<()> {
        let values = (key.to_owned(), Json(value));
        self.db.write(move |db| db.run("INSERT OR REPLACE INTO state VALUES (?, ?)", values).map(drop)).await
    }
}
