//! Who will see what a run writes. Every read that can reach a prompt takes one.

use super::Hub;
use super::sql::Json;
use crate::envelope::Contact;

pub type IdentityId = i64;

/// One person in an audience, or a group whose members are unknown.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// Whose memories they may be told. A group has none, nor has an address that is only provisionally linked.
    pub identity: Option<IdentityId>,
    /// Every address that is confirmed to reach them.
    pub contacts: Vec<Contact>,
}

/// The speaker and everyone the reply goes to, apart from admins, who never narrow it.
#[derive(Clone, Debug)]
pub struct Audience {
    members: Vec<Member>,
}

/// True of a `messages` row if each member in `:members` was party to it.
pub(super) const WAS_PARTY: &str = "NOT EXISTS (
    SELECT 1 FROM json_each(:members) member WHERE NOT EXISTS (
        SELECT 1 FROM json_each(member.value) address
        CROSS JOIN message_parties party ON party.message = messages.seq AND party.contact = address.value))";

impl Hub {
    /// The audience that may read everything. It takes the hub to make it, and a run and its tools have none.
    pub fn admins(&self) -> Audience {
        Audience { members: Vec::new() }
    }
}

impl Audience {
    #[deprecated = "without members it reads everything; use `Audience::among` or `Hub::admins`"]
    pub fn of(members: Vec<Member>) -> Self {
        Self { members }
    }

    /// Admins alone, who may read everything.
    #[deprecated = "use `Hub::admins`"]
    pub fn admins() -> Self {
        Self { members: Vec::new() }
    }

    /// Without members, it reads only what is public.
    pub fn among(mut members: Vec<Member>) -> Self {
        if members.is_empty() {
            members.push(Member { identity: None, contacts: Vec::new() });
        }
        Self { members }
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The value for `:members` in [`WAS_PARTY`].
    pub(super) fn contacts(&self) -> Json<Vec<Vec<Contact>>> {
        Json(self.members.iter().map(|member| member.contacts.clone()).collect())
    }
}
