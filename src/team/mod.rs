//! The team members behind the personas. This is the only place that decides what each member may do.

pub mod mail;
pub mod presence;
mod reminders;
pub mod sign_in;

pub use self::reminders::keep_time;
use crate::contact::{Contact, EMAIL};
use crate::gateway::Gateway;
use crate::store::identities::operator_contact;
use crate::store::{self, TeamRole, Teammate};

/// The address used for an owner who has no mail address.
const OPERATOR: &str = "operator";

/// The permission that an action requires.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// Reading threads, drafts and the queue.
    See,
    /// Replying, approving, assigning and the like.
    Work,
    /// Personas, tools, knowledge, people, members and the audit log.
    Administer,
}

/// The personas that an action affects.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Only the member's own personas. The action itself filters out the rest.
    Theirs,
    Persona(&'a str),
    AllPersonas,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Forbidden(&'static str);

impl Teammate {
    pub fn permit(&self, need: Need, scope: Scope<'_>) -> Result<(), Forbidden> {
        let is_within = match scope {
            Scope::Theirs => true,
            Scope::Persona(id) => self.personas.iter().any(|own| own == id),
            Scope::AllPersonas => false,
        };
        match (self.role, need) {
            (TeamRole::Admin, _) => Ok(()),
            (_, Need::Administer) => Err(Forbidden("only an admin can do that")),
            _ if !is_within && !self.personas.is_empty() => {
                Err(Forbidden("that goes beyond the personas that you work for"))
            }
            (TeamRole::Viewer, Need::Work) => Err(Forbidden("as a viewer, you can read but not change anything")),
            _ => Ok(()),
        }
    }

    pub fn may(&self, need: Need, persona: &str) -> bool {
        self.permit(need, Scope::Persona(persona)).is_ok()
    }

    pub fn is_admin(&self) -> bool {
        self.role == TeamRole::Admin
    }

    /// Returns the member that represents an API token, whose rights the API has already checked.
    pub fn program(token: &str) -> Self {
        Self { address: format!("api:{token}"), name: token.into(), role: TeamRole::Admin, personas: Vec::new() }
    }

    /// Returns the contact that is recorded as the author of this member's replies.
    pub fn as_author(&self, gateway: &Gateway) -> Contact {
        if self.address == owner(gateway).address { operator_contact() } else { Contact::new(EMAIL, &self.address) }
    }
}

/// Returns the owner. Anyone who uses the command line acts as the owner, since they have the workspace's files.
pub fn owner(gateway: &Gateway) -> Teammate {
    let address = gateway.config.owner.as_ref().map_or(OPERATOR.into(), |owner| owner.as_str().to_lowercase());
    Teammate { address, name: "Owner".into(), role: TeamRole::Admin, personas: Vec::new() }
}

/// Returns all members, starting with the owner.
pub async fn all(gateway: &Gateway) -> store::Result<Vec<Teammate>> {
    let (owner, mut others) = (owner(gateway), gateway.hub.teammates().await?);
    others.retain(|member| member.address != owner.address);
    Ok([vec![owner], others].concat())
}

pub async fn at(gateway: &Gateway, address: &str) -> store::Result<Option<Teammate>> {
    let address = address.trim().to_lowercase();
    let folded = address.parse::<postal::address::Address>().map_or(address, |parsed| parsed.as_str().to_lowercase());
    Ok(all(gateway).await?.into_iter().find(|member| member.address == folded))
}

/// Returns the member that a message's sender claims to be.
pub async fn writing_as(gateway: &Gateway, contact: &Contact) -> store::Result<Option<Teammate>> {
    if contact.channel() == EMAIL { at(gateway, contact.address()).await } else { Ok(None) }
}

/// Returns whom to notify when a thread needs a person: its assignee, or else everyone who works for its persona.
pub async fn responsible(gateway: &Gateway, persona: &str, assignee: Option<&str>) -> store::Result<Vec<Teammate>> {
    let mut able = all(gateway).await?;
    able.retain(|member| member.may(Need::Work, persona));
    Ok(able
        .iter()
        .find(|member| Some(&*member.address) == assignee)
        .map_or_else(|| able.clone(), |it| vec![it.clone()]))
}
