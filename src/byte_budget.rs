//! A bound on the memory that large messages take together. Work that finds no room waits.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Permits are counted in these, since a semaphore hands out at most 2³² at once.
const UNIT: usize = 1 << 10;
/// Less than this is let in at once, so that no plain mail waits behind large ones.
const TRIFLE: usize = 1 << 20;

pub(crate) struct ByteBudget {
    free: Arc<Semaphore>,
    units: u32,
}

/// It is given back when this is dropped.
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

    /// What is larger than the whole budget gets all of it, and so goes alone.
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
