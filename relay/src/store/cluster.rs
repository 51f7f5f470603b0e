//! What a store must also do when several nodes share it (docs/cluster.md).

use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use postal::key::PublicKey;

use super::records::Result;

pub enum News {
    /// Another node has spooled a letter for this key.
    Letter(PublicKey),
    DeliveryDue,
    /// The operator has given an order, or notifications may have been missed.
    Anything,
}

pub type Hear<'a> = &'a (dyn Fn(News) + Send + Sync);

#[async_trait]
pub trait Cluster: Send + Sync {
    /// Stores the proposed key files unless another node's came first. Returns the cluster's key files, by name.
    async fn agree_on(&self, proposed: Vec<(String, String)>) -> Result<Vec<(String, String)>>;

    /// Sends this node's heartbeats, passes notifications to `hear`, and frees the work of nodes that have gone silent.
    async fn follow(&self, hear: Hear<'_>) -> Infallible;
    async fn retire(&self) -> Result<()>;
    /// Tells the other nodes that a letter for `key` has been committed.
    fn announce(&self, key: PublicKey);

    /// Records that these keys are logged in on `socket`, so that their letters are delivered through this node.
    async fn attend(&self, socket: &str, keys: &[PublicKey]) -> Result<()>;
    async fn leave(&self, socket: &str) -> Result<()>;
    async fn is_present(&self, key: PublicKey) -> Result<bool>;

    /// Returns how long a delivery's lease lasts without renewal.
    fn lease_time(&self) -> Duration;
    /// Renews a delivery's lease. Returns false if another node has taken over the delivery.
    async fn renew(&self, delivery: i64, attempts: u32) -> Result<bool>;
}
