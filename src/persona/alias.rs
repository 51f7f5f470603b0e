//! Parses and validates a persona's aliases.

use anyhow::{Result, anyhow, ensure};
use postal::address::Address;
use postal::key::PublicKey;

pub const POSTMASTER: &str = "postmaster";

/// Returns the address that an alias stands for. A bare name gets `domain` appended.
pub fn parse(alias: &str, domain: &str) -> Result<Address> {
    let alias = alias.trim().to_lowercase();
    let full = if alias.contains('@') { alias.clone() } else { format!("{alias}@{domain}") };
    let address: Address = full.parse().map_err(|_| anyhow!("alias {alias:?} cannot be part of a mail address"))?;
    ensure!(!address.local().contains('"'), "alias {alias:?} cannot be part of a mail address");
    ensure!(
        !address.local().contains('+'),
        "alias {alias:?} has a plus sign; every plus form of an alias works already"
    );
    ensure!(address.name() != POSTMASTER, "alias {alias:?} is reserved: that mail goes to the owner");
    ensure!(address.name().parse::<PublicKey>().is_err(), "alias {alias:?} has the form of a key address");
    Ok(address)
}
