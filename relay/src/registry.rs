//! Which sockets each key is logged in on.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use postal::frame::Version;
use postal::frame::control::Role;
use postal::key::PublicKey;

use crate::outlet::Outlet;

/// The sockets of each key, oldest first. Mail goes to the newest inbound socket that is still open.
#[derive(Default)]
pub struct Registry(Mutex<HashMap<PublicKey, Vec<Arc<Outlet>>>>);

impl Registry {
    /// Registers a socket for `key`. Returns the id of a version 1 socket that is closed as a result, if any.
    pub fn attach(&self, outlet: &Arc<Outlet>, key: PublicKey) -> Option<String> {
        let mut all = self.0.lock();
        let outlets = all.entry(key).or_default();
        outlets.push(outlet.clone());
        let upgraded = outlets.iter().any(|other| other.version == Version::Two);
        let superseded =
            |other: &Outlet| other.id != outlet.id && (other.role, outlet.role) == (Role::Inbound, Role::Inbound);
        let replaced = outlets.extract_if(.., |other| other.version == Version::One && (upgraded || superseded(other)));
        replaced.fold(None, |_, other| {
            other.replaced.cancel();
            Some(other.id.clone())
        })
    }

    pub fn detach(&self, outlet: &Outlet, keys: impl Iterator<Item = PublicKey>) {
        for key in keys {
            let mut all = self.0.lock();
            let Some(outlets) = all.get_mut(&key) else { continue };
            outlets.retain(|other| other.id != outlet.id);
            if outlets.is_empty() {
                all.remove(&key);
            }
            drop(all);
            self.wake(key);
        }
    }

    pub fn receiver(&self, key: PublicKey) -> Option<Arc<Outlet>> {
        self.0.lock().get(&key)?.iter().rfind(|outlet| outlet.role == Role::Inbound).cloned()
    }

    pub fn is_present(&self, key: PublicKey) -> bool {
        self.receiver(key).is_some()
    }

    /// Tells the key's socket that the spool holds a new letter for `key`.
    pub fn wake(&self, key: PublicKey) {
        if let Some(outlet) = self.receiver(key) {
            outlet.wake(key);
        }
    }

    pub fn keys_online(&self) -> usize {
        self.0.lock().len()
    }
}
