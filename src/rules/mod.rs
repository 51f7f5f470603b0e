//! Applies the operator's rules to a message before the model sees it, and decides when a writer is handed to a person.

mod asking;
mod file;
mod matching;
pub mod trust;

use std::time::Duration;

use chrono::DateTime;
use postal::address::Address;

pub use self::file::{Rule, Rules};
pub use self::matching::matching;
use crate::envelope::EMAIL;
use crate::gateway::{Gateway, Notice};
use crate::identity::Standing;
use crate::mail::{self, Kind};
use crate::outgoing::verbatim;
use crate::oversight::hand_off::colleagues_of;
use crate::persona::{Persona, Roles};
use crate::store::{self, DeskState, Job, Priority, Status, Teammate};
use crate::team::{self, Need};

const HAND_OFF_REPLY: &str = "I have passed this on to a person, who will answer you here.";

#[derive(Default)]
pub struct RuleOutcome {
    pub is_silent: bool,
    /// The reply needs no approval, unless a check or a rule holds it.
    pub is_trusted: bool,
    pub referral: Option<ForcedHandOff>,
}

/// A hand-off to a colleague that happens whatever the model does.
pub struct ForcedHandOff {
    pub to: Address,
    pub note: String,
    pub reply: String,
    /// If false, the model runs first, since it can choose the colleague and write in the customer's language.
    pub is_at_once: bool,
}

/// Applies labels, assignments and holds at once, and returns what the caller must still do. If `insisted` is set, no
/// rule can prevent the run.
pub async fn apply(
    gateway: &Gateway,
    persona: &Persona,
    job: &Job,
    standing: &Standing,
    insisted: bool,
) -> store::Result<RuleOutcome> {
    let (hub, message) = (&gateway.hub, &job.envelope.message);
    if job.envelope.scheduled {
        return Ok(RuleOutcome::default());
    }
    let mut rules = match Rules::of(persona) {
        Ok(rules) => rules,
        Err(error) => {
            // Every reply is held, because one of the unreadable rules may have been meant to hold this one.
            gateway.notify(unreadable(persona, &error)).await?;
            Rules { all: vec![Rule { approval: Some(true), ..Rule::default() }], ..Rules::default() }
        }
    };
    rules.all.retain(|rule| rule.enabled != Some(false));
    let at = DateTime::from_timestamp_millis(job.received_at).unwrap_or_default();
    let met = matching(gateway, persona, &rules.all, (&job.id, &job.thread), (message, at)).await?;
    let met: Vec<_> = met.into_iter().map(|n| &rules.all[n]).collect();
    if met.iter().any(|rule| rule.approval == Some(true)) {
        hub.hold_by_rule(&job.id).await?;
    }
    let may_ask = !standing.is_admin()
        && message.kind == Kind::Person
        && persona.grants().roles("hand_off", None, Roles::Anyone) != Roles::Nobody;
    let is_asking = may_ask && asking::asks_for_person(&mail::unquoted(&message.subject, message.own_words()));
    // A rule may not silence a run that must also answer earlier mail.
    let may_stop = !met.is_empty() && !insisted && !is_asking && hub.left_to(&job.id).await? == 0;
    for rule in met.iter().filter(|rule| !rule.name.is_empty()) {
        mark_thread(gateway, persona, job, rule, rule.silent && may_stop).await?;
    }
    let is_trusted = trust::lets_through(gateway, job, &rules.all, &met).await?;
    let mut steering =
        RuleOutcome { is_silent: may_stop && met.iter().any(|rule| rule.silent), is_trusted, referral: None };
    if insisted || job.envelope.route.is_none() {
        return Ok(steering);
    }

    let by_rule = met.iter().find_map(|rule| Some((rule.hand_off.as_deref()?, &rule.name)));
    let note = match (by_rule, rules.person_after) {
        (Some((_, rule)), _) => format!("The rule {rule:?} hands this over."),
        _ if !may_ask => return Ok(steering),
        _ if is_asking => "The writer asks for a person.".into(),
        (_, Some(limit))
            if message.channel == EMAIL && !steering.is_silent && hub.count_run(&job.id).await? >= limit.get() =>
        {
            format!("{limit} answers have not settled this.")
        }
        _ => return Ok(steering),
    };
    let named = by_rule.and_then(|(name, _)| colleague(gateway, persona, name));
    match named.or_else(|| colleagues_of(&gateway.config, persona).next().map(|(_, address)| address.clone())) {
        Some(to) => {
            let reply = rules.hand_off_reply.clone().unwrap_or(HAND_OFF_REPLY.into());
            let reply = if by_rule.is_some() && steering.is_silent { String::new() } else { reply.trim().into() };
            steering.referral =
                Some(ForcedHandOff { to, note, reply, is_at_once: by_rule.is_some() || job.attempts > 0 });
        }
        None => {
            let text = format!(
                "{note} There is no colleague with a mail address, so the persona goes on in thread {}.",
                job.thread
            );
            let (topic, subject) = (format!("needs a person {}", job.thread), "A conversation needs a person".into());
            gateway
                .notify(Notice {
                    topic,
                    quiet: Duration::from_hours(24),
                    persona: Some(persona.id().into()),
                    subject,
                    text,
                })
                .await?;
        }
    }
    Ok(steering)
}

/// Predicts for a trial message whether rules would keep the persona silent, and whether it would go to a person.
pub async fn foresee(
    gateway: &Gateway,
    persona: &Persona,
    message: &crate::envelope::Message,
) -> anyhow::Result<(bool, bool)> {
    let mut rules = Rules::of(persona)?.all;
    rules.retain(|rule| rule.enabled != Some(false));
    let met = matching(gateway, persona, &rules, ("", ""), (message, chrono::Utc::now())).await?;
    let is_handed = met.iter().any(|n| rules[*n].hand_off.is_some()) || asking::asks_for_person(message.own_words());
    Ok((met.iter().any(|n| rules[*n].silent), is_handed))
}

/// Returns a description of each colleague or member that the rules name but that does not exist.
pub async fn faults(gateway: &Gateway, persona: &Persona, rules: &Rules) -> store::Result<Vec<String>> {
    let mut faults = Vec::new();
    for Rule { name, assign, hand_off, .. } in &rules.all {
        if let Some(to) = hand_off.as_ref().filter(|to| colleague(gateway, persona, to).is_none()) {
            faults.push(format!("rule {name:?} hands off to {to:?}, who is neither in handOff nor the owner"));
        }
        if let Some(to) = assign
            && member(gateway, persona, to).await?.is_none()
        {
            faults.push(format!("rule {name:?} assigns to {to:?}, who is no member that works for this persona"));
        }
    }
    Ok(faults)
}

fn colleague(gateway: &Gateway, persona: &Persona, wanted: &str) -> Option<Address> {
    let is_it = |(name, address): &(&str, &Address)| {
        [name, address.as_str()].iter().any(|it| it.eq_ignore_ascii_case(wanted.trim()))
    };
    colleagues_of(&gateway.config, persona).find(is_it).map(|(_, address)| address.clone())
}

async fn member(gateway: &Gateway, persona: &Persona, wanted: &str) -> store::Result<Option<Teammate>> {
    let is_it = |it: &Teammate| [&it.name, &it.address].iter().any(|it| it.eq_ignore_ascii_case(wanted.trim()));
    Ok(team::all(gateway).await?.into_iter().find(|it| is_it(it) && it.may(Need::Work, persona.id())))
}

/// Applies the rule's changes to the thread. An existing assignee or priority is never overridden.
async fn mark_thread(
    gateway: &Gateway,
    persona: &Persona,
    job: &Job,
    rule: &Rule,
    is_silent: bool,
) -> store::Result<()> {
    let assignee = match &rule.assign {
        Some(wanted) => member(gateway, persona, wanted).await?,
        None => None,
    };
    // The assignee is notified only if the persona stays silent. Otherwise a draft or a hand-off will notify them.
    let link = || team::mail::thread_link(gateway, persona.id(), &job.thread);
    let told = assignee.iter().filter(|_| is_silent && !rule.resolve);
    let notices =
        told.filter_map(|to| team::mail::notice(gateway, persona, to, "A thread was assigned to you", link()));
    let notices = notices.map(|parcel| (job.id.clone(), parcel)).collect();
    let (labels, priority, approval) =
        (rule.label.clone(), rule.priority, rule.approval == Some(true) && job.attempts == 0);
    let status = is_silent.then_some(if rule.resolve { Status::Resolved } else { Status::Open });
    let change = move |state: &mut DeskState| {
        let mut done = Vec::from_iter(approval.then(|| "made its answer wait for approval".to_owned()));
        if let Some(member) = assignee.filter(|_| state.assignee.is_none()) {
            done.push(format!("assigned it to {}", member.address));
            state.assignee = Some(member.address);
        }
        if let Some(priority) = priority.filter(|it| state.priority == Priority::Normal && *it != Priority::Normal) {
            done.push(format!("set its priority to {priority:?}").to_lowercase());
            state.priority = priority;
        }
        if labels.iter().any(|label| !state.labels.contains(label)) {
            done.push("changed its labels".into());
            state.labels.extend(labels);
            state.labels.sort();
            state.labels.dedup();
        }
        if let Some(status) = status {
            done.push("kept the persona silent".into());
            // A thread that was already open stays open, because it still needs a person.
            (state.status, state.snoozed_until) =
                (if state.status == Status::Open { Status::Open } else { status }, None);
        }
        done
    };
    let place = (persona.id().into(), job.thread.clone());
    gateway.hub.change_desk(place, format!("rule “{}”", rule.name), change, notices).await.map(drop)
}

fn unreadable(persona: &Persona, error: &anyhow::Error) -> Notice {
    Notice {
        topic: format!("rules of {}", persona.id()),
        quiet: Duration::from_hours(1),
        persona: Some(persona.id().into()),
        subject: format!("The rules of {} cannot be read", persona.profile.name()),
        text: format!("{}\nUntil the file is corrected, replies wait for approval.", verbatim(&format!("{error:#}"))),
    }
}
