//! A person in the loop: drafts that wait for the owner, threads handed to a colleague, and token budgets.

pub mod answers;
pub mod drafts;
pub mod hand_off;

use crate::config::LOCAL_DOMAIN;
use crate::contact::LOCAL;
use crate::envelope::{Contact, EMAIL, Envelope, Message, Speaker, Trust};
use crate::gateway::Gateway;
use crate::identity::{self, Standing};
use crate::persona::{Approval, Persona};
use crate::store::{self, Lane, TokenBudget};

/// The share of a persona's tokens that strangers may use. The rest is reserved for the owner and vouched-for people.
const STRANGERS_PERCENT: u8 = 90;
/// The share of a lane's tokens for one domain, network or forwarder.
/// It is high because many customers use the same mail provider.
const SOURCE_PERCENT: u8 = 75;

/// Returns whether the persona's mail to `recipients` in this run must wait as a draft.
pub fn needs_approval(gateway: &Gateway, persona: &Persona, standing: &Standing, recipients: &[Contact]) -> bool {
    let is_owner = |one: &Contact| Some(one) == gateway.config.owner_contact.as_ref() || one.channel() == LOCAL;
    // Mail to the owner is exempt, since the owner would only be approving a mail to themselves.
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

/// Works like [`needs_approval`] for another agent's mail. The agent picks the recipients, so each one's role counts.
pub(crate) async fn agent_needs_approval(
    gateway: &Gateway,
    persona: &Persona,
    envelope: &Envelope,
) -> store::Result<bool> {
    let readers = envelope.readers();
    if needs_approval(gateway, persona, &identity::resolve(gateway, persona, envelope).await?, &readers) {
        return Ok(true);
    }
    for reader in readers.into_iter().filter(|_| persona.profile.approval == Some(Approval::Strangers)) {
        let speaker = Speaker { contact: reader.clone(), name: None, trust: Trust::Proven, evidence: String::new() };
        let theirs = Envelope::new(persona.id(), Message::new(speaker, String::new(), String::new()), None);
        if needs_approval(gateway, persona, &identity::resolve(gateway, persona, &theirs).await?, &[reader]) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_outside(gateway: &Gateway, persona: &Persona, recipient: &Contact) -> bool {
    let has_way_out = gateway.config.delivers_outside() || persona.mailboxes().next().is_some();
    let stays_here = |address: postal::address::Address| {
        !has_way_out || address.domain() == LOCAL_DOMAIN || gateway.personas.at(&address).is_some()
    };
    recipient.is_chat() || recipient.channel() == EMAIL && !recipient.address().parse().is_ok_and(stays_here)
}

/// Returns the lane budgets that a run draws on besides its [`token_budgets`]. `source` is its message's origin.
pub(crate) fn lane_budgets(gateway: &Gateway, persona: &Persona, lane: Lane, source: Option<&str>) -> Vec<TokenBudget> {
    if !gateway.config.limits.enabled || lane == Lane::Vouched {
        return Vec::new();
    }
    let part = |whose: &str, whole: u32, percent: u8| TokenBudget {
        name: format!("tokens of {} for {whose}", persona.id()),
        per_day: (u64::from(whole) * u64::from(percent)).div_ceil(100) as u32,
    };
    let all = tokens_per_day(gateway, persona);
    let mut budgets = vec![part("strangers", all, STRANGERS_PERCENT)];
    budgets.extend(
        (lane == Lane::Unproven).then(|| part("unproven mail", all, gateway.additions().limits.unproven_percent)),
    );
    let (kind, own_lane) =
        (if lane == Lane::Unproven { "unproven mail" } else { "mail" }, budgets[budgets.len() - 1].per_day);
    budgets.extend(source.map(|source| part(&format!("{kind} from {source}"), own_lane, SOURCE_PERCENT)));
    budgets
}

fn tokens_per_day(gateway: &Gateway, persona: &Persona) -> u32 {
    persona.profile.tokens_per_day.unwrap_or(gateway.config.limits.persona_tokens_per_day).get()
}

/// Returns the budgets that a run for this speaker draws on.
pub fn token_budgets(gateway: &Gateway, persona: &Persona, speaker: &Speaker, standing: &Standing) -> Vec<TokenBudget> {
    let limits = &gateway.config.limits;
    if !limits.enabled {
        return Vec::new();
    }
    let per_day = tokens_per_day(gateway, persona);
    let mut budgets = vec![TokenBudget { name: format!("tokens of {}", persona.id()), per_day }];
    if standing.role.is_stranger() {
        // Unproven mail has a separate budget, so that a forger cannot silence the real person.
        let pool = if speaker.trust >= Trust::Proven { "" } else { " (unproven mail)" };
        let name = format!("tokens for {}{pool}", speaker.contact);
        budgets.push(TokenBudget { name, per_day: limits.stranger_tokens_per_day.get() });
    }
    budgets
}
