//! A person in the loop: drafts that wait for the owner, threads handed to a colleague, and token budgets.

pub mod answers;
pub mod drafts;
pub mod hand_off;

use crate::config::LOCAL_DOMAIN;
use crate::contact::LOCAL;
use crate::envelope::{Contact, EMAIL, Speaker, Trust};
use crate::gateway::Gateway;
use crate::identity::Standing;
use crate::persona::{Approval, Persona};
use crate::store::TokenBudget;

/// Whether what the persona writes to `recipients` in this run must wait as a draft.
pub fn needs_approval(gateway: &Gateway, persona: &Persona, standing: &Standing, recipients: &[Contact]) -> bool {
    let is_owner = |one: &Contact| Some(one) == gateway.config.owner_contact.as_ref() || one.channel() == LOCAL;
    // The owner would only be asked whether to send it to themselves.
    let mut others = recipients.iter().filter(|recipient| !is_owner(recipient)).peekable();
    match persona.profile.approval {
        Some(Approval::None) => false,
        Some(Approval::Strangers) if standing.role.is_stranger() => others.peek().is_some(),
        Some(Approval::Strangers) => false,
        Some(Approval::All) => others.peek().is_some(),
        None => {
            gateway.model_of(persona).is_embedded() && others.any(|recipient| is_outside(gateway, persona, recipient))
        }
    }
}

fn is_outside(gateway: &Gateway, persona: &Persona, recipient: &Contact) -> bool {
    let has_way_out = gateway.config.delivers_outside() || persona.mailboxes().next().is_some();
    let stays_here = |address: postal::address::Address| {
        !has_way_out || address.domain() == LOCAL_DOMAIN || gateway.personas.at(&address).is_some()
    };
    recipient.is_chat() || recipient.channel() == EMAIL && !recipient.address().parse().is_ok_and(stays_here)
}

/// The budgets that a run for this speaker draws on.
pub fn token_budgets(gateway: &Gateway, persona: &Persona, speaker: &Speaker, standing: &Standing) -> Vec<TokenBudget> {
    let limits = &gateway.config.limits;
    if !limits.enabled {
        return Vec::new();
    }
    let per_day = persona.profile.tokens_per_day.unwrap_or(limits.persona_tokens_per_day).get();
    let mut budgets = vec![TokenBudget { name: format!("tokens of {}", persona.id()), per_day }];
    if standing.role.is_stranger() {
        // Forgeries draw on a budget of their own, so that they cannot silence the real person.
        let pool = if speaker.trust >= Trust::Proven { "" } else { " (unproven mail)" };
        let name = format!("tokens for {}{pool}", speaker.contact);
        budgets.push(TokenBudget { name, per_day: limits.stranger_tokens_per_day.get() });
    }
    budgets
}
