//! Finding the persona that someone means on the command line.

use std::sync::Arc;

use anyhow::{Result, bail};
use postal::address::Address;

use super::{Persona, Registry};

impl Registry {
    /// Parses a full address, or completes a bare name with our domain.
    pub fn address_for(&self, name: &str) -> Option<Address> {
        if name.contains('@') { name.parse() } else { format!("{}@{}", name.trim(), self.domain).parse() }.ok()
    }

    /// Returns the persona's name, or its id if the persona has been deleted.
    pub fn name_of(&self, id: &str) -> String {
        self.get(id).map_or(id.into(), |persona| persona.profile.name().into())
    }

    /// Finds a persona by id, local part, alias or address, or by a unique prefix of an id or local part.
    pub fn select(&self, selector: &str) -> Result<Arc<Persona>> {
        let wanted = selector.trim().to_lowercase();
        if let Some(persona) = self.get(&wanted).or_else(|| self.at(&self.address_for(&wanted)?)) {
            return Ok(persona);
        }
        let prefix = wanted.trim_end_matches(['.', '…']);
        let mut candidates = self.all();
        candidates.retain(|persona| {
            !prefix.is_empty()
                && (persona.id().starts_with(prefix) || persona.profile.email_local_part.starts_with(prefix))
        });
        match candidates.as_slice() {
            [persona] => Ok(persona.clone()),
            [] => {
                let problems: String = self.problems().iter().map(|problem| format!("\n{problem}")).collect();
                bail!("no persona matches {selector:?}; `protege persona list` shows them{problems}")
            }
            _ => {
                let labels: Vec<_> = candidates.iter().map(|persona| persona.label()).collect();
                bail!("{selector:?} could be any of: {}", labels.join(", "))
            }
        }
    }
}
