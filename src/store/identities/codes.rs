//! One-time codes, which prove that two addresses belong to the same person.

use std::time::Duration;

use rusqlite::{Connection, Result, params};

use super::bindings::{bind_as_news, claim, holder};
use super::{Basis, Identity, conflicts, existing, forms, merge};
use crate::envelope::Contact;
use crate::store::sql::{Sql, after};
use crate::store::{self, Hub, Parcel, Role, now, outbox};

const ATTEMPTS: u32 = 5;
/// The daily limit on codes sent to one person, and also on codes requested by one person.
const CODES_A_DAY: u32 = 3;
const DAY: Duration = Duration::from_hours(24);

pub struct CodeRequest {
    /// The requester's address, which must be proven.
    pub from: Contact,
    /// An address of the identity that the requester claims to be. With `None`, their provisional link is used.
    pub claims: Option<Contact>,
    pub code: String,
    pub lifetime: Duration,
    /// The id of the code's parcel. It stays the same if the request is repeated after a crash.
    pub parcel_id: String,
}

impl Hub {
    /// Sends the code if the claimed identity exists and may be linked. The result does not reveal whether it was sent.
    pub async fn send_code(
        &self,
        request: CodeRequest,
        render: impl Fn(&Contact) -> Option<Parcel> + Send + 'static,
    ) -> store::Result<()> {
        self.db.write(move |db| send(db, request, render)).await?;
        self.new_parcels.notify_one();
        Ok(())
    }

    /// Merges the proven sender into the claimed identity if the code is right. Returns whether they are now linked.
    pub async fn redeem_code(&self, from: Contact, code: String) -> store::Result<bool> {
        let linked = self.db.write(move |db| redeem(db, &from, &code)).await;
        self.new_people.notify_one();
        linked
    }
}

fn send(db: &Connection, request: CodeRequest, render: impl Fn(&Contact) -> Option<Parcel>) -> Result<()> {
    let CodeRequest { from, claims, code, lifetime, parcel_id } = request;
    let target = match &claims {
        Some(contact) => holder(db, contact)?,
        None => db.value("SELECT claims FROM identity_links WHERE contact = ?", [&from])?,
    };
    let is_repeat = db.value::<bool>("SELECT 1 FROM outbox WHERE id = ?", [&parcel_id])?.is_some();
    let (Some(claimant), Some(target), false) = (holder(db, &from)?, target, is_repeat) else { return Ok(()) };
    let (claimant, target) = (existing(db, claimant)?, existing(db, target)?);
    let confirmed = target.channels.iter().filter(|binding| !matches!(binding.basis, Basis::Unproven | Basis::Name));
    let mut confirmed = confirmed.filter(|binding| claims.as_ref().is_none_or(|named| *named == binding.contact));
    let Some(parcel) = confirmed.find_map(|binding| render(&binding.contact)) else { return Ok(()) };
    let budgets = [format!("codes for identity {}", target.id), format!("codes at the request of {}", claimant.id)];
    if may_merge(db, &claimant, &target)? && charge(db, &budgets)? {
        claim(db, &from, target.id)?;
        let sql = "UPDATE identity_links SET code = ?, code_expires_at = ?, attempts = 0 WHERE contact = ?";
        db.run(sql, params![code, after(lifetime), from])?;
        outbox::enqueue(db, &Parcel { id: parcel_id, ..parcel })?;
    }
    Ok(())
}

fn redeem(db: &Connection, from: &Contact, code: &str) -> Result<bool> {
    let sql = "UPDATE identity_links SET attempts = attempts + 1
               WHERE contact = ? AND code_expires_at > ? AND attempts < ? RETURNING iif(code = ?, claims, NULL)";
    let (Some(target), Some(claimant)) = (db.value(sql, params![from, now(), ATTEMPTS, code])?, holder(db, from)?)
    else {
        // Report success if a code has already linked the address, so that a repeat after a crash gets the same answer.
        let sql = "SELECT basis = 'code' FROM identity_channels WHERE contact = ?1
                   AND NOT EXISTS (SELECT 1 FROM identity_links WHERE contact = ?1)";
        return Ok(db.value(sql, [from])?.unwrap_or(false));
    };
    if !may_merge(db, &existing(db, claimant)?, &existing(db, target)?)? {
        return Ok(false);
    }
    merge::merge(db, target, claimant)?;
    bind_as_news(db, from, target, Basis::Code).map(|()| true)
}

/// Returns whether a code may merge the two identities. The claimant must have only the address being proven, and the
/// operator must not have ruled against the link.
fn may_merge(db: &Connection, claimant: &Identity, target: &Identity) -> Result<bool> {
    let is_person = |identity: &Identity| identity.agent_id.is_none() && identity.role != Role::Blocked;
    let roles_agree = claimant.role == target.role || [claimant.role, target.role].contains(&Role::Unknown);
    Ok(claimant.id != target.id
        && claimant.channels.len() == 1
        && is_person(claimant)
        && is_person(target)
        && roles_agree
        // Anyone can type the code into a form, and would then be told what the form's other visitors wrote.
        && !forms::has_carried_for_others(db, &[claimant.contacts(), target.contacts()].concat())?
        && !conflicts::is_dismissed(db, claimant.id, target.id)?)
}

/// Charges all of the budgets. Returns false, and charges none, if one is spent.
fn charge(db: &Connection, budgets: &[String]) -> Result<bool> {
    for budget in budgets {
        let sql = "SELECT sum(amount) FROM budget_charges WHERE budget = ? AND expires_at > ?";
        if db.value(sql, params![budget, now()])? >= Some(CODES_A_DAY) {
            return Ok(false);
        }
    }
    let sql = "INSERT INTO budget_charges VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET amount = amount + 1";
    budgets.iter().try_for_each(|budget| db.run(sql, params![budget, after(DAY)]).map(drop)).map(|()| true)
}

impl Hub {
    /// Returns whether this address has a provisional link or an outstanding code.
    pub(crate) async fn has_pending_link(&self, contact: &Contact) -> store::Result<bool> {
        let sql = "SELECT 1 FROM identity_links WHERE contact = ?";
        Ok(self.db.look_up(|db| db.value::<bool>(sql, [contact])).await?.is_some())
    }
}
