//! The people who will see what a run writes. Every read that can reach a prompt takes an `Audience`.

use super::Hub;
use super::sql::Json;
use crate::envelope::Contact;

pub type IdentityId = i64;

/// One person in an audience, or a group whose members are unknown.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// The identity whose memories this member may be told. `None` for a group or a provisionally linked address.
    pub identity: Option<IdentityId>,
    /// Every address that is confirmed to reach them.
    pub contacts: Vec<Contact>,
}

/// The speaker and everyone the reply goes to. Admins are left out, since they never restrict what a run may read.
#[derive(Clone, Debug)]
pub struct Audience {
    members: Vec<Member>,
}

/// An SQL condition on a `messages` row: every member in `:members` was party to the message.
pub(super) const WAS_PARTY: &str = "NOT EXISTS (
    SELECT 1 FROM json_each(:members) member WHERE NOT EXISTS (
        SELECT 1 FROM json_each(member.value) address
        CROSS JOIN message_parties party ON party.message = messages.seq AND party.contact = address.value))";

impl Hub {
    /// Returns the audience that may read everything. It is a method of the hub so that runs and tools cannot call it.
    pub fn admins(&self) -> Audience {
        Audience { members: Vec::new() }
    }
}

impl Audience {
    #[deprecated = "without members it reads everything; use `Audience::among` or `Hub::admins`"]
    pub fn of(members: Vec<Member>) -> Self {
        Self { members }
    }

    /// Returns the audience of admins alone, who may read everything.
    #[deprecated = "use `Hub::admins`"]
    pub fn admins() -> Self {
        Self { members: Vec::new() }
    }

    /// Returns an audience of these members. An audience without members reads only what is public.
    pub fn among(mut members: Vec<Member>) -> Self {
        if members.is_empty() {
            members.push(Member { identity: None, contacts: Vec::new() });
        }
        Self { members }
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// Returns the value for `:members` in [`WAS_PARTY`].
    pub(super) fn contacts(&self) -> Json<Vec<Vec<Contact>>> {
        Json(self.members.iter().map(|member| member.contacts.clone()).collect())
    }
}
