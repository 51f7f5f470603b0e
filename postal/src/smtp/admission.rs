//! Admission control for connections and memory. When either runs out, stalled or greedy connections are evicted.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

/// Memory is reserved in blocks of this size. A connection's first block is free, so a short mail never waits.
const BLOCK: usize = 64 << 10;
/// The shared memory holds this many mails of the largest size.
const LARGEST_MAILS: usize = 4;
const LEAST_MEMORY: usize = 16 << 20;
const MEMORY_WAIT: Duration = Duration::from_millis(250);
/// A connection is stalled after this long without a block of data or a finished mail.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Admission {
    max_connections: usize,
    max_per_client: usize,
    blocks: usize,
    memory: Arc<Semaphore>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    next_id: u64,
    seats: HashMap<u64, Occupant>,
}

struct Occupant {
    client: IpAddr,
    progress: Instant,
    blocks: usize,
    committing: bool,
    leave: CancellationToken,
}

impl Occupant {
    fn is_stalled(&self, now: Instant) -> bool {
        now - self.progress >= PATIENCE
    }
}

impl Table {
    /// Evicts the connection with the highest `rank` that is not committing. Returns false if none has a rank.
    fn evict<R: Ord>(&mut self, rank: impl Fn(u64, &Occupant) -> Option<R>) -> bool {
        let movable = self.seats.iter().filter(|(_, seat)| !seat.committing);
        let chosen = movable.filter_map(|(id, seat)| Some((rank(*id, seat)?, *id))).max();
        chosen.and_then(|(_, id)| self.seats.remove(&id)).inspect(|seat| seat.leave.cancel()).is_some()
    }
}

impl Admission {
    pub fn new(max_connections: usize, max_per_client: usize, max_message_size: usize) -> Arc<Self> {
        let blocks = max_message_size.saturating_mul(LARGEST_MAILS).max(LEAST_MEMORY) / BLOCK;
        Arc::new(Self {
            max_connections,
            max_per_client,
            blocks,
            memory: Semaphore::new(blocks).into(),
            table: Mutex::default(),
        })
    }

    /// Admits a connection, or returns `None` if there is no room. `leave` is cancelled if the connection is evicted.
    pub fn admit(self: &Arc<Self>, client: IpAddr, leave: CancellationToken, now: Instant) -> Option<Seat> {
        let mut table = self.table();
        let held = table.seats.values().filter(|seat| seat.client == client).count();
        let has_room = if held >= self.max_per_client {
            table.evict(|_, seat| (seat.client == client && seat.is_stalled(now)).then_some(Reverse(seat.progress)))
        } else if table.seats.len() >= self.max_connections {
            let mut counts = HashMap::<IpAddr, usize>::new();
            table.seats.values().for_each(|seat| *counts.entry(seat.client).or_default() += 1);
            table.evict(|_, seat| {
                let count = counts[&seat.client];
                (seat.is_stalled(now) || count > held + 1).then_some((count, Reverse(seat.progress)))
            })
        } else {
            true
        };
        has_room.then(|| {
            table.next_id += 1;
            let id = table.next_id;
            table.seats.insert(id, Occupant { client, progress: now, blocks: 0, committing: false, leave });
            Seat { admission: self.clone(), id, memory: Vec::new() }
        })
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock()
    }
}

pub struct Seat {
    admission: Arc<Admission>,
    id: u64,
    memory: Vec<OwnedSemaphorePermit>,
}

impl Seat {
    /// Reserves memory for a mail of `size` bytes. Returns false if there is not enough.
    pub async fn reserve(&mut self, size: usize) -> bool {
        while self.memory.len() < size / BLOCK {
            let Some(block) = self.next_block().await else { return false };
            self.memory.push(block);
            self.update(|seat| (seat.blocks, seat.progress) = (self.memory.len(), Instant::now()));
        }
        true
    }

    async fn next_block(&self) -> Option<OwnedSemaphorePermit> {
        let memory = &self.admission.memory;
        if let Ok(block) = memory.clone().try_acquire_owned() {
            return Some(block);
        }
        // Another connection may get the freed memory first, so check again after each timeout.
        while self.make_room() {
            if let Ok(block) = tokio::time::timeout(MEMORY_WAIT, memory.clone().acquire_owned()).await {
                return block.ok();
            }
        }
        None
    }

    /// Returns whether memory will soon be free, and evicts another connection if that is necessary.
    fn make_room(&self) -> bool {
        let (mut table, now) = (self.admission.table(), Instant::now());
        let arriving: usize = table.seats.values().filter(|seat| !seat.committing).map(|seat| seat.blocks).sum();
        table.seats.contains_key(&self.id)
            && (arriving < self.admission.blocks
                || table.evict(|id, seat| {
                    let gives_way = seat.blocks > self.memory.len() || (seat.blocks > 0 && seat.is_stalled(now));
                    (id != self.id && gives_way).then_some((seat.is_stalled(now), seat.blocks))
                }))
    }

    /// Protects the connection from eviction until [`Self::release`] is called.
    pub fn begin_commit(&self) {
        self.update(|seat| seat.committing = true);
    }

    /// Frees the mail's memory. Only an accepted mail resets the stall timer.
    pub fn release(&mut self, accepted: bool) {
        self.memory = Vec::new();
        self.update(|seat| {
            (seat.blocks, seat.committing) = (0, false);
            if accepted {
                seat.progress = Instant::now();
            }
        });
    }

    fn update(&self, change: impl FnOnce(&mut Occupant)) {
        self.admission.table().seats.get_mut(&self.id).map(change);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.admission.table().seats.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(admission: &Arc<Admission>, host: u8, now: Instant) -> Option<(Seat, CancellationToken)> {
        let leave = CancellationToken::new();
        Some((admission.admit([127, 0, 0, host].into(), leave.clone(), now)?, leave))
    }

    #[test]
    fn a_stalled_connection_gives_way_unless_it_is_committing() {
        for admission in [Admission::new(2, 9, 0), Admission::new(9, 2, 0)] {
            let start = Instant::now();
            let (busy, idle) = (admit(&admission, 1, start).unwrap(), admit(&admission, 1, start).unwrap());
            busy.0.begin_commit();
            assert!(admit(&admission, 1, start).is_none());
            assert!(admit(&admission, 1, start + PATIENCE).is_some());
            assert_eq!((busy.1.is_cancelled(), idle.1.is_cancelled()), (false, true));
        }
    }

    #[tokio::test]
    async fn the_largest_mail_gives_way_when_memory_runs_out() {
        let admission = Admission::new(9, 9, 0);
        let (mut large, told_to_leave) = admit(&admission, 1, Instant::now()).unwrap();
        assert!(large.reserve(LEAST_MEMORY).await);
        assert!(!large.reserve(LEAST_MEMORY + BLOCK).await);
        let (mut small, _) = admit(&admission, 2, Instant::now()).unwrap();
        assert!(small.reserve(BLOCK - 1).await && !told_to_leave.is_cancelled());
        let leaving = async {
            told_to_leave.cancelled().await;
            drop(large);
        };
        assert!(tokio::join!(small.reserve(BLOCK * 3), leaving).0);
    }
}
