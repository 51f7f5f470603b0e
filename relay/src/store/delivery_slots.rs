//! Limits on concurrent deliveries, so that no domain or account can take all the delivery slots.

use std::collections::HashMap;

use super::{Delivery, Room};

/// The leased deliveries, each with its account, and the time when more are due.
pub type Leased = (Vec<(Delivery, String)>, Option<i64>);

pub fn without_accounts((leased, due_at): Leased) -> (Vec<Delivery>, Option<i64>) {
    (leased.into_iter().map(|(delivery, _)| delivery).collect(), due_at)
}

#[derive(Clone)]
pub struct DeliverySlots {
    room: Room,
    /// An account may use `1 / shares` of all slots, of the bytes, and of each domain's slots.
    shares: usize,
    whole: (usize, usize),
    /// The number and bytes of running deliveries, by account and domain. An empty domain holds the account's total.
    busy: HashMap<(String, String), (usize, usize)>,
}

impl From<Room> for DeliverySlots {
    fn from(room: Room) -> Self {
        Self::shared(room, 1)
    }
}

impl DeliverySlots {
    pub fn shared(room: Room, shares: usize) -> Self {
        Self { whole: (room.deliveries, room.bytes), room, shares, busy: HashMap::new() }
    }

    pub fn is_left(&self) -> bool {
        self.room.deliveries > 0 && self.room.bytes > 0
    }

    /// Returns the domains, accounts and pairs that are at their limit, as "domain", "account " or "account domain".
    pub fn full(&self) -> Vec<String> {
        let domains =
            self.room.busy.iter().filter(|(_, count)| **count >= self.room.per_domain).map(|(name, _)| name.clone());
        let shares = self.busy.iter().filter(|((_, domain), (count, bytes))| {
            let slots = if domain.is_empty() { self.whole.0 } else { self.room.per_domain };
            count * self.shares >= slots || bytes * self.shares >= self.whole.1
        });
        domains.chain(shares.map(|((account, domain), _)| format!("{account} {domain}"))).collect()
    }

    pub fn take(&mut self, account: &str, domain: &str, bytes: usize) {
        let room = &mut self.room;
        (room.deliveries, room.bytes) = (room.deliveries.saturating_sub(1), room.bytes.saturating_sub(bytes));
        *room.busy.entry(domain.into()).or_default() += 1;
        for domain in ["", domain] {
            let busy = self.busy.entry((account.into(), domain.into())).or_default();
            *busy = (busy.0 + 1, busy.1 + bytes);
        }
    }
}
