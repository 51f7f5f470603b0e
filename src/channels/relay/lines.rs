//! Tracks which socket each key sends on, and the submissions that await an answer there.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use postal::frame::Version;
use postal::frame::control::Control;
use postal::frame::link::Writer;
use postal::frame::stream::Stream;
use postal::key::PublicKey;
use postal::retry::Failure;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

/// This allows for a large mail on a slow connection (RFC 5321 §4.5.3.2.6). A dead socket is detected much sooner.
const ANSWER_WITHIN: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Lines(Mutex<HashMap<PublicKey, Arc<Line>>>);

pub struct Line {
    pub version: Version,
    /// The largest mail that the relay takes.
    pub max_bytes: usize,
    writer: Writer,
    awaited: Mutex<HashMap<String, oneshot::Sender<Control>>>,
    closed: CancellationToken,
}

/// A guard that keeps a line open. Dropping it fails all submissions that still await an answer.
pub struct Open<'a> {
    lines: &'a Lines,
    line: Arc<Line>,
}

impl Lines {
    pub fn open(&self, version: Version, writer: Writer, max_bytes: usize) -> Open<'_> {
        let (awaited, closed) = Default::default();
        Open { lines: self, line: Arc::new(Line { version, max_bytes, writer, awaited, closed }) }
    }

    pub fn of(&self, key: PublicKey) -> Option<Arc<Line>> {
        self.0.lock().get(&key).cloned()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

impl Line {
    pub async fn submit(&self, stream: Stream) -> Result<Control, Failure> {
        let (id, (sender, answer)) = (stream.id.clone(), oneshot::channel());
        self.awaited.lock().insert(id.clone(), sender);
        let exchange = async {
            self.writer.stream(self.version, stream).await;
            answer.await.ok()
        };
        let answer = tokio::time::timeout(ANSWER_WITHIN, self.closed.run_until_cancelled(exchange)).await;
        self.awaited.lock().remove(&id);
        answer.ok().flatten().flatten().ok_or_else(|| Failure::temporary("the relay has not confirmed it"))
    }
}

impl Open<'_> {
    /// Replaces the set of keys that send on this line.
    pub fn carry(&self, keys: impl IntoIterator<Item = PublicKey>) {
        let mut lines = self.lines.0.lock();
        lines.retain(|_, line| !Arc::ptr_eq(line, &self.line));
        lines.extend(keys.into_iter().map(|key| (key, self.line.clone())));
    }

    pub fn answer(&self, answer: Control) {
        let (Control::Receipt { id, .. } | Control::RelayDeliveryResult { stream_id: id, .. }) = &answer else {
            return;
        };
        if let Some(awaited) = self.line.awaited.lock().remove(id) {
            awaited.send(answer).ok();
        }
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.carry([]);
        self.line.closed.cancel();
    }
}
