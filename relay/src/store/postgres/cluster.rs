//! How nodes learn of each other: notifications, heartbeats, and who holds which socket.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, bail};
use async_trait::async_trait;
use parking_lot::Mutex;
use postal::key::PublicKey;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_postgres::{AsyncMessage, Client};

use super::Postgres;
use super::pool::PATIENCE;
use crate::store::{Cluster, Hear, News, Result};

/// The number of keys per notification, whose payload is limited to 8,000 bytes.
const KEYS_AT_ONCE: usize = 128;
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

/// Keys that have new letters. They are announced in batches after the commit, because PostgreSQL serialises the
/// commits of transactions that use NOTIFY.
#[derive(Default)]
pub struct Unannounced {
    keys: Mutex<HashSet<PublicKey>>,
    added: Notify,
}

/// Sends an empty notification, which means that anything may have changed. Other notifications list a node and keys.
pub async fn announce_anything(client: &Client) -> anyhow::Result<()> {
    Ok(client.batch_execute("NOTIFY protege_relay").await?)
}

impl Postgres {
    pub(super) async fn is_served_elsewhere(&self, key: PublicKey) -> Result<bool> {
        let sql = "SELECT node <> $2 FROM sockets WHERE key = $1 AND (node = $2 OR node IN (SELECT id FROM nodes))
                   ORDER BY turn DESC LIMIT 1";
        let elsewhere = self.pool.run(|db| async move { db.value(sql, &[&key.to_string(), &self.node]).await });
        Ok(elsewhere.await? == Some(true))
    }

    async fn stay_connected(&self, hear: Hear<'_>) -> anyhow::Result<Infallible> {
        let connect = self.endpoint.config.connect(self.endpoint.tls.clone());
        let (client, mut connection) = timeout(PATIENCE, connect).await.context("no answer in time")??;
        let listen = async {
            while let Some(message) = std::future::poll_fn(|context| connection.poll_message(context)).await {
                let AsyncMessage::Notification(notification) = message? else { continue };
                let mut words = notification.payload().split_whitespace();
                match words.next() {
                    None => hear(News::Anything),
                    Some(node) if node == self.node => {}
                    Some(_) => words.filter_map(|key| key.parse().ok()).for_each(|key| hear(News::Letter(key))),
                }
            }
            bail!("the connection was closed")
        };
        tokio::select! {
            ended = listen => ended,
            ended = self.speak(&client, hear) => ended,
        }
    }

    async fn speak(&self, client: &Client, hear: Hear<'_>) -> anyhow::Result<Infallible> {
        // Notifications in both directions were lost while this node was disconnected, so make every node recheck.
        timeout(PATIENCE, client.batch_execute("LISTEN protege_relay; NOTIFY protege_relay")).await??;
        let (connected_at, mut beat_at) = (Instant::now(), Instant::now());
        loop {
            tokio::select! {
                biased;
                () = sleep_until(beat_at) => {
                    // After a database outage, give every node one lease period to renew its leases.
                    let may_take_over = connected_at.elapsed() >= self.lease;
                    timeout(PATIENCE, self.beat(client, may_take_over, hear)).await??;
                    beat_at = Instant::now() + self.lease / 3;
                }
                () = self.unannounced.added.notified() => {
                    let keys = std::mem::take(&mut *self.unannounced.keys.lock());
                    let keys: Vec<String> = keys.iter().map(ToString::to_string).collect();
                    let payloads: Vec<String> =
                        keys.chunks(KEYS_AT_ONCE).map(|keys| format!("{} {}", self.node, keys.join(" "))).collect();
                    let sql = "SELECT pg_notify('protege_relay', unnest($1))";
                    let types = tokio_postgres::types::Type::TEXT_ARRAY;
                    timeout(PATIENCE, client.execute_typed(sql, &[(&payloads, types)])).await??;
                }
            }
        }
    }

    async fn beat(&self, client: &Client, may_take_over: bool, hear: Hear<'_>) -> anyhow::Result<()> {
        let sql = "INSERT INTO nodes VALUES ($1, now() + make_interval(secs => $2))
                   ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until";
        client.execute(sql, &[&self.node, &self.lease.as_secs_f64()]).await?;
        if may_take_over {
            let sql = "UPDATE deliveries SET due_at = 0 WHERE id IN
                       (SELECT id FROM deliveries WHERE due_at IS NULL AND leased_until < now() FOR UPDATE SKIP LOCKED)";
            client.execute(sql, &[]).await?;
            // Notify all nodes, because a dead node may have committed a letter without announcing it.
            let sql = "WITH dead AS (DELETE FROM nodes WHERE alive_until < now() RETURNING id)
                       SELECT pg_notify('protege_relay', '') FROM dead";
            if client.execute(sql, &[]).await? > 0 {
                tracing::warn!("another node has fallen silent; its work is taken over");
            }
        }
        let sql = "SELECT FROM deliveries WHERE due_at <= $1 LIMIT 1";
        if client.execute(sql, &[&postal::db::now()]).await? > 0 {
            hear(News::DeliveryDue);
        }
        Ok(())
    }
}

#[async_trait]
impl Cluster for Postgres {
    async fn agree_on(&self, proposed: Vec<(String, String)>) -> Result<Vec<(String, String)>> {
        let (names, pems): &(Vec<_>, Vec<_>) = &proposed.into_iter().unzip();
        let agreed = self.pool.run(|db| async move {
            let sql = "INSERT INTO secrets SELECT * FROM unnest($1::text[], $2::text[]) ON CONFLICT DO NOTHING";
            db.run(sql, &[names, pems]).await?;
            let rows = db.rows("SELECT name, pem FROM secrets", &[]).await?;
            rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
        });
        agreed.await
    }

    async fn follow(&self, hear: Hear<'_>) -> Infallible {
        loop {
            let Err(error) = self.stay_connected(hear).await;
            tracing::warn!(error = format!("{error:#}"), "out of touch with PostgreSQL");
            sleep(RECONNECT_AFTER).await;
        }
    }

    async fn retire(&self) -> Result<()> {
        let retired = self.pool.run(|db| async move {
            db.run("DELETE FROM nodes WHERE id = $1", &[&self.node]).await?;
            announce_anything(db.client()).await
        });
        retired.await
    }

    fn announce(&self, key: PublicKey) {
        self.unannounced.keys.lock().insert(key);
        self.unannounced.added.notify_one();
    }

    async fn attend(&self, socket: &str, keys: &[PublicKey]) -> Result<()> {
        let keys: &Vec<String> = &keys.iter().map(ToString::to_string).collect();
        let sql = "INSERT INTO sockets SELECT $1, unnest($2::text[]), $3 ON CONFLICT DO NOTHING";
        self.pool.run(|db| async move { db.run(sql, &[&socket, keys, &self.node]).await }).await.map(drop)
    }

    async fn leave(&self, socket: &str) -> Result<()> {
        let sql = "WITH gone AS (DELETE FROM sockets WHERE socket = $1 RETURNING key)
                   SELECT key FROM gone WHERE EXISTS (SELECT FROM sockets WHERE key = gone.key AND node <> $2)";
        let served_elsewhere = self.pool.run(|db| async move { db.rows(sql, &[&socket, &self.node]).await }).await?;
        served_elsewhere
            .iter()
            .filter_map(|row| super::columns::parsed(row, 0).ok())
            .for_each(|key| self.announce(key));
        Ok(())
    }

    async fn is_present(&self, key: PublicKey) -> Result<bool> {
        let sql = "SELECT FROM sockets WHERE key = $1 AND node IN (SELECT id FROM nodes)";
        self.pool.run(|db| async move { db.run(sql, &[&key.to_string()]).await }).await
    }

    fn lease_time(&self) -> Duration {
        self.lease
    }

    async fn renew(&self, delivery: i64, attempts: u32) -> Result<bool> {
        let sql = "UPDATE deliveries SET due_at = NULL, leased_until = now() + make_interval(secs => $3)
                   WHERE id = $1 AND attempts = $2 AND leased_until IS NOT NULL";
        let (attempts, seconds) = (i64::from(attempts), self.lease.as_secs_f64());
        self.pool.run(|db| async move { db.run(sql, &[&delivery, &attempts, &seconds]).await }).await
    }
}
