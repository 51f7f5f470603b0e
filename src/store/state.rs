//! Small named values that outlive the process.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sql::{Json, Sql};
use super::{Hub, Result};

impl Hub {
    /// Removes the key from the stored claims for each relay. Otherwise the key would be released there once its
    /// persona is gone.
    pub(crate) async fn disown_key(&self, key: postal::key::PublicKey) -> Result<()> {
        let sql = "UPDATE state SET value = json_set(value, '$.keys', json((
                       SELECT json_group_array(listed.value) FROM json_each(state.value, '$.keys') listed WHERE listed.value != ?)))
                   WHERE key LIKE 'relay claims %'";
        self.db.write(move |db| db.run(sql, [key.to_string()]).map(drop)).await
    }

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
