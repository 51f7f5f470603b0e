//! How many connections each client has open.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use postal::net::client_of;

pub struct Seats {
    per_client: usize,
    taken: Mutex<HashMap<IpAddr, usize>>,
}

pub struct Seat(Arc<Seats>, IpAddr);

impl Seats {
    pub fn new(per_client: usize) -> Arc<Self> {
        Arc::new(Self { per_client, taken: Mutex::default() })
    }

    pub fn take(self: &Arc<Self>, ip: IpAddr) -> Option<Seat> {
        let (client, mut taken) = (client_of(ip), self.taken.lock());
        (taken.get(&client).copied().unwrap_or(0) < self.per_client).then(|| {
            *taken.entry(client).or_default() += 1;
            Seat(self.clone(), client)
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.0.taken.lock();
        if let Some(others @ 1..) = taken.remove(&self.1).map(|count| count - 1) {
            taken.insert(self.1, others);
        }
    }
}
