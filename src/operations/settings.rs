//! Changing `protege.toml` and `.secrets`. Comments and all other keys stay as they are.

use anyhow::{Context, Result};
use postal::files;
use toml_edit::{DocumentMut, Item, TableLike, Value};

use crate::config::Config;
use crate::workspace::{Workspace, read_or_empty};

#[derive(Clone)]
pub struct Settings(DocumentMut);

impl Settings {
    pub fn read(workspace: &Workspace) -> Result<Self> {
        Ok(Self(read_or_empty(&workspace.config_file())?.parse().context("protege.toml")?))
    }

    /// Returns whether a dotted key, such as `owner` or `model.name`, is set.
    pub fn has(&self, key: &str) -> bool {
        key.split('.').try_fold(self.0.as_item(), |item, name| item.get(name)).is_some()
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) -> Result<()> {
        let (table, name) = self.place(key)?;
        *table.entry(name).or_insert(Item::None) = toml_edit::value(value);
        Ok(())
    }

    /// Sets a key to a list, or removes the key if the list is empty.
    pub(crate) fn set_list<'a>(&mut self, key: &str, items: impl Iterator<Item = &'a str>) -> Result<()> {
        let list: toml_edit::Array = items.collect();
        if list.is_empty() { self.remove(key) } else { self.set(key, list) }
    }

    pub fn remove(&mut self, key: &str) -> Result<()> {
        if self.has(key) {
            self.place(key).map(|(table, name)| table.remove(name))?;
        }
        Ok(())
    }

    fn place<'a>(&mut self, key: &'a str) -> Result<(&mut dyn TableLike, &'a str)> {
        let Some((table, name)) = key.split_once('.') else { return Ok((self.0.as_table_mut(), key)) };
        Ok((
            self.0
                .entry(table)
                .or_insert(toml_edit::table())
                .as_table_like_mut()
                .with_context(|| format!("{table} is not a table"))?,
            name,
        ))
    }

    pub fn config(&self) -> Result<Config> {
        Config::parse(&self.0.to_string())
    }

    /// Validates the settings and writes `protege.toml`. Invalid settings are not written.
    pub fn save(&self, workspace: &Workspace) -> Result<()> {
        self.config()?;
        Ok(files::write_atomic(&workspace.config_file(), self.0.to_string().as_bytes())?)
    }
}

/// Stores a secret in `.secrets`, replacing any earlier value.
pub fn add_secret(workspace: &Workspace, name: &str, value: &str) -> Result<()> {
    workspace.keep_secret(name, value)
}
