//! A cache of loaded models, by name.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::Mutex;
use tokio::time::Instant;

/// Failures are cached this long. Without a network, each caller would otherwise wait for its own download to fail.
const REMEMBER_FAILURE: Duration = Duration::from_secs(120);

enum Slot<T> {
    Ready(Arc<T>),
    Failed(Instant, String),
}

pub struct Shelf<T>(Mutex<BTreeMap<String, Slot<T>>>);

impl<T> Shelf<T> {
    pub const fn new() -> Self {
        Self(Mutex::const_new(BTreeMap::new()))
    }

    pub async fn get(&self, name: &str, load: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let mut slots = self.0.lock().await;
        match slots.get(name) {
            Some(Slot::Ready(model)) => return Ok(model.clone()),
            Some(Slot::Failed(at, why)) if at.elapsed() < REMEMBER_FAILURE => return Err(anyhow!("{why}")),
            _ => {}
        }
        let loaded = load.await.map(Arc::new).map_err(|error| error.context(name.to_owned()));
        let slot = match &loaded {
            Ok(model) => Slot::Ready(model.clone()),
            Err(error) => Slot::Failed(Instant::now(), format!("{error:#}")),
        };
        slots.insert(name.to_owned(), slot);
        loaded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_remembered_for_a_while_and_a_model_for_good() {
        let shelf = Shelf::new();
        assert!(shelf.get("m", async { Err(anyhow!("offline")) }).await.is_err());
        assert_eq!(shelf.get("m", async { Ok(1) }).await.unwrap_err().to_string(), "m: offline");
        tokio::time::advance(REMEMBER_FAILURE).await;
        assert_eq!(*shelf.get("m", async { Ok(2) }).await.unwrap(), 2);
        assert_eq!(*shelf.get("m", async { Ok(3) }).await.unwrap(), 2);
    }
}
