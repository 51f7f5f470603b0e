//! Limits the total memory that large messages use. Work that does not fit waits.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The bytes per permit. A semaphore hands out fewer than 2³² permits at once, too few to count single bytes.
const UNIT: usize = 1 << 10;
/// Anything smaller is admitted at once, so that ordinary mail never waits behind large messages.
const TRIFLE: usize = 1 << 20;

pub(crate) struct ByteBudget {
    free: Arc<Semaphore>,
    units: u32,
}

/// A reservation of memory, which is released on drop.
#[derive(Default)]
pub(crate) struct Room(Option<OwnedSemaphorePermit>);

impl ByteBudget {
    pub fn of(bytes: usize) -> Self {
        let units = u32::try_from(bytes.div_ceil(UNIT)).unwrap_or(u32::MAX);
        Self { free: Semaphore::new(units as usize).into(), units }
    }

    pub async fn take(&self, bytes: usize) -> Room {
        match self.units_for(bytes) {
            0 => Room::default(),
            units => Room(self.free.clone().acquire_many_owned(units).await.ok()),
        }
    }

    pub fn try_take(&self, bytes: usize) -> Option<Room> {
        self.free.clone().try_acquire_many_owned(self.units_for(bytes)).ok().map(|permit| Room(Some(permit)))
    }

    /// Returns the permits needed for `bytes`.
    /// A request larger than the whole budget takes all of it, and so runs alone.
    fn units_for(&self, bytes: usize) -> u32 {
        if bytes < TRIFLE { 0 } else { u32::try_from(bytes / UNIT).unwrap_or(u32::MAX).min(self.units) }
    }
}

impl Room {
    pub fn shrink_to(&mut self, bytes: usize) {
        if let Some(permit) = &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(bytes / UNIT)));
        }
    }
}
