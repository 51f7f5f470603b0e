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
    /// The operator has given an order, or news may have been missed.
    Anything,
}

pub type Hear<'a> = &'a (dyn Fn(News) + Send + Sync);

#[async_trait]
pub trait Cluster: Send + Sync {
    /// Key files by name: the first that any node proposed.
    async fn agree_on(&self, proposed: Vec<(String, String)>) -> Result<Vec<(String, String)>>;

    /// Keeps this node a member, and frees the work of those that have fallen silent.
    async fn follow(&self, hear: Hear<'_>) -> Infallible;
    async fn retire(&self) -> Result<()>;
    /// Tells the other nodes of a letter that is committed.
    fn announce(&self, key: PublicKey);

    /// From now on, these keys' letters are for this node.
    async fn attend(&self, socket: &str, keys: &[PublicKey]) -> Result<()>;
    async fn leave(&self, socket: &str) -> Result<()>;
    async fn is_present(&self, key: PublicKey) -> Result<bool>;

    /// How long a delivery stays with a node that does not renew it.
    fn lease_time(&self) -> Duration;
    /// False if another node has taken the delivery.
    async fn renew(&self, delivery: i64, attempts: u32) -> Result<bool>;
}
