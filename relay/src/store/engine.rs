//! The relay's internal handle on the store. It adds the account operations that the [`Store`] trait does not have.

use std::path::Path;
use std::sync::Arc;

use super::delivery_slots::{DeliverySlots, Leased};
use super::postgres::{self, Postgres};
use super::sqlite::{self, Sqlite};
use super::{Audience, NewLetter, Result, Store, Submission, Submitted, sqlite_file};
use crate::config::Database;

#[derive(Clone)]
pub enum Engine {
    Sqlite(Arc<Sqlite>),
    Postgres(Arc<Postgres>),
}

impl Engine {
    pub fn open(workspace: &Path, database: &Database) -> anyhow::Result<Self> {
        let Some(shared) = Postgres::open(workspace, database)? else {
            return Ok(Self::Sqlite(Sqlite::open(&sqlite_file(workspace))?.into()));
        };
        postal::files::create_private_dir(&workspace.join("data"))?;
        Ok(Self::Postgres(shared.into()))
    }

    pub fn store(&self) -> Arc<dyn Store> {
        match self {
            Self::Sqlite(store) => store.clone(),
            Self::Postgres(store) => store.clone(),
        }
    }

    /// Adds a letter to the spool. `mail` is the mail's id in the trail.
    pub async fn spool(&self, letter: NewLetter, mail: String) -> Result<()> {
        match self {
            Self::Sqlite(store) => {
                store.write(letter.sealed.len(), move |db| sqlite::spool::add(db, &letter, Some(&mail))).await
            }
            Self::Postgres(store) => {
                let (letter, mail) = (&letter, mail.as_str());
                store.pool.run(|db| async move { postgres::spool::add(&db, letter, Some(mail)).await }).await
            }
        }
    }

    pub async fn submit(&self, mail: Submission, audience: Audience) -> Result<Submitted> {
        match self {
            Self::Sqlite(store) => {
                store.write(mail.raw.len(), move |db| sqlite::queue::submit(db, &mail, &audience)).await
            }
            Self::Postgres(store) => store.pool.transact(|db| postgres::queue::submit(db, &mail, &audience)).await,
        }
    }

    pub async fn lease(&self, slots: DeliverySlots) -> Result<Leased> {
        match self {
            Self::Sqlite(store) => store.write(0, move |db| sqlite::queue::lease(db, slots)).await,
            Self::Postgres(store) => store.lease_within(slots).await,
        }
    }

    /// Tells a cluster's other nodes that the operator has changed something.
    pub async fn announce_order(&self) -> Result<()> {
        if let Self::Postgres(store) = self { store.announce_order().await } else { Ok(()) }
    }
}

/// Runs a function that takes a [`super::portable::Sql`] on the configured engine, passing the arguments by reference.
///
/// `write` runs in one transaction, `read` is for queries that may be slow, and `look_up` fetches a few rows by key.
macro_rules! run {
    (write $($rest:tt)*) => { $crate::store::engine::run!(@ write(0,) transact $($rest)*) };
    (read $($rest:tt)*) => { $crate::store::engine::run!(@ db.read() run $($rest)*) };
    (look_up $($rest:tt)*) => { $crate::store::engine::run!(@ db.look_up() run $($rest)*) };
    (@ $($sqlite:ident).+($($first:tt)*) $postgres:ident $engine:expr, $($function:ident)::+($($argument:ident),*)) => {{
        use $crate::store::engine::Engine;
        use $crate::store::portable::{apart, poll_once};
        $(let $argument = $argument.to_owned();)*
        let done = match &$engine {
            Engine::Sqlite(store) => {
                let work = move |db: &rusqlite::Connection| poll_once(apart($($function)::+(db $(, &$argument)*)));
                store.$($sqlite).+($($first)* work).await.map_err(anyhow::Error::from)
            }
            Engine::Postgres(store) => {
                $(let $argument = &$argument;)*
                let work = |db| async move { apart($($function)::+(&db $(, $argument)*)).await };
                store.pool.$postgres(work).await.map_err(anyhow::Error::from)
            }
        };
        done.and_then(|done| done.map_err(anyhow::Error::from))
    }};
}
pub(crate) use run;
