//! Group commit: writes that arrive during one fsync share the next one, so no batching timer is needed.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::{Error, Result};
use crate::sql::Sql;

/// The most bytes that may be queued for the writer. Further callers wait for room.
const QUEUE_BYTES: usize = 64 << 20;
const REQUEST_OVERHEAD: usize = 4 << 10;
/// A transaction stops taking new requests once it has this many.
const FULL_BATCH: usize = 256;

/// It is boxed so that the code around it is compiled once, and not for each of hundreds of changes.
type Change = Box<dyn FnOnce(&Connection) -> rusqlite::Result<Output> + Send>;
type Output = Box<dyn Any + Send>;

struct Request {
    change: Change,
    /// The type name of the change's closure, by which a fail point knows it.
    name: &'static str,
    room: std::result::Result<OwnedSemaphorePermit, AcquireError>,
    answer: oneshot::Sender<Result<Output>>,
}

pub struct Writer {
    queue: Mutex<Queue>,
    room: Arc<Semaphore>,
    pub changed: watch::Sender<()>,
}

struct Queue {
    waiting: Vec<Request>,
    /// Absent while a thread is committing with it.
    connection: Option<Connection>,
}

impl Writer {
    pub fn new(connection: Connection) -> Arc<Self> {
        let queue = Mutex::new(Queue { waiting: Vec::new(), connection: Some(connection) });
        Arc::new(Self { queue, room: Arc::new(Semaphore::new(QUEUE_BYTES)), changed: watch::Sender::new(()) })
    }

    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        bytes: usize,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let name = std::any::type_name_of_val(&change);
        let output = self.submit(bytes, name, Box::new(move |db| Ok(Box::new(change(db)?)))).await?;
        Ok(*output.downcast().expect("a change returns its own type"))
    }

    async fn submit(self: &Arc<Self>, bytes: usize, name: &'static str, change: Change) -> Result<Output> {
        let weight = bytes.saturating_add(REQUEST_OVERHEAD).min(QUEUE_BYTES) as u32;
        let room = self.room.clone().acquire_many_owned(weight).await;
        let (answer, answered) = oneshot::channel();
        self.enqueue(Request { change, name, room, answer });
        answered.await.map_err(|_| Error::NotCommitted("the writer stopped".into()))?
    }

    fn enqueue(self: &Arc<Self>, request: Request) {
        let mut queue = self.queue.lock();
        queue.waiting.push(request);
        if let Some(connection) = queue.connection.take() {
            drop(queue);
            let writer = self.clone();
            tokio::task::spawn_blocking(move || writer.drain(connection));
        }
    }

    fn drain(&self, connection: Connection) {
        loop {
            self.commit_waiting(&connection);
            let mut queue = self.queue.lock();
            if queue.waiting.is_empty() {
                queue.connection = Some(connection);
                return;
            }
        }
    }

    fn commit_waiting(&self, connection: &Connection) {
        let (begun, mut batch, mut written) = (connection.run("BEGIN IMMEDIATE", []), Vec::new(), Vec::new());
        while batch.len() < FULL_BATCH {
            let arrived = std::mem::take(&mut self.queue.lock().waiting);
            if arrived.is_empty() {
                break;
            }
            for Request { change, name, room, answer } in arrived {
                let before = connection.total_changes();
                batch.push((in_savepoint(connection, change), room, answer));
                written.extend((connection.total_changes() != before).then_some(name));
            }
        }
        #[cfg(debug_assertions)]
        super::fail_points::reach("before", &written);
        let committed = begun.and_then(|_| connection.run("COMMIT", [])).map(drop);
        #[cfg(debug_assertions)]
        super::fail_points::reach("after", &written);
        if !connection.is_autocommit() {
            let _ = connection.run("ROLLBACK", []);
        }
        for (result, room, answer) in batch {
            drop(room);
            let _ = answer.send(match &committed {
                Err(error) => Err(Error::NotCommitted(error.to_string())),
                Ok(()) => result,
            });
        }
        if !written.is_empty() {
            self.changed.send_replace(());
        }
    }
}

fn in_savepoint(writer: &Connection, change: Change) -> Result<Output> {
    // A full disk can end the batch's transaction early; a savepoint would then commit on its own.
    if writer.is_autocommit() {
        return Err(Error::NotCommitted("no transaction".into()));
    }
    writer.run("SAVEPOINT request", [])?;
    let result = match catch_unwind(AssertUnwindSafe(|| change(writer))) {
        Ok(result) => result.map_err(Error::from),
        Err(_) => Err(Error::NotCommitted("the change panicked".into())),
    };
    if result.is_err() && writer.run("ROLLBACK TO request", []).is_err() {
        let _ = writer.run("ROLLBACK", []);
        return result;
    }
    writer.run("RELEASE request", [])?;
    result
}
