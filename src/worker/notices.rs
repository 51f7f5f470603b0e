//! Notices to the owner about messages that do not get their reply.

use std::time::Duration;

use crate::gateway::Notice;
use crate::outgoing::verbatim;
use crate::store::{Job, TokenBudget};

const HOURS: Duration = Duration::from_secs(3600);
const REMINDER: Duration = Duration::from_hours(6);

/// Builds the notice for a postponed job. Returns `None` if the owner was told recently and has nothing new to do.
pub fn postponed(job: &Job, detail: &str) -> Option<Notice> {
    match crate::model::split_fix(detail) {
        Some((words, fix)) => Some(refused(&job.envelope.persona, words, fix)),
        None => (job.attempts == 0 || job.age >= REMINDER).then(|| delayed(job, detail)),
    }
}

fn delayed(job: &Job, detail: &str) -> Notice {
    let persona = &job.envelope.persona;
    Notice {
        topic: format!("delayed {persona}"),
        quiet: REMINDER,
        persona: Some(persona.clone()),
        subject: "Replies are delayed".into(),
        text: format!(
            "A message could not be answered yet:\n\n{}\nNothing is lost, and its sender has seen no error. \
             It is retried for five days. `protege queue list` shows what is waiting.",
            verbatim(detail)
        ),
    }
}

/// Builds the notice that the model refuses. It has its own topic, so an earlier outage notice cannot suppress it.
fn refused(persona: &str, words: &str, fix: &str) -> Notice {
    Notice {
        topic: format!("refused {persona} {fix}"),
        quiet: REMINDER,
        persona: Some(persona.into()),
        subject: "Replies are delayed until you act: the model refuses".into(),
        text: format!(
            "Waiting is unlikely to mend this:\n\n{}\n`protege doctor` checks the model. Mail is kept and retried \
             for five days, and its senders have seen no error. After the fix, restart the gateway if you have \
             changed protege.toml or .secrets; `protege queue retry --all` then answers at once.",
            verbatim(&format!("{words}\nLikely fix: {fix}"))
        ),
    }
}

pub fn unanswered(job: &Job, detail: &str) -> Notice {
    let (id, persona) = (&job.id, &job.envelope.persona);
    let (topic, subject) = match job.envelope.responsibility() {
        Some(name) => (format!("responsibility {persona} {name}"), format!("The responsibility {name} failed")),
        None => (format!("unanswered {persona}"), "A message could not be answered".into()),
    };
    Notice {
        topic,
        quiet: HOURS,
        persona: Some(persona.clone()),
        subject,
        text: format!(
            "{}\n`protege queue retry {id}` tries again. `protege queue list` shows any others.",
            verbatim(&format!("From: {}\nWhy: {detail}", job.envelope.message.speaker.contact.label()))
        ),
    }
}

pub fn not_performed(job: &str, persona: &str, call: &str, result: &crate::store::ToolResult) -> Notice {
    let is_unknown = result.status == crate::store::CallStatus::Unknown;
    Notice {
        topic: format!("not performed {job}"),
        quiet: HOURS * 24,
        persona: Some(persona.into()),
        subject: format!(
            "An approved action {}",
            if is_unknown { "may or may not have been made" } else { "did not succeed" }
        ),
        text: format!("{}\nIts result:\n\n{}", verbatim(call), verbatim(&result.text)),
    }
}

pub fn over_budget(job: &Job, budget: &str) -> Notice {
    if budget.starts_with("unproven mail from") {
        return backscatter(job, budget);
    }
    // Notices are grouped by sender, as one loop can spend several budgets. Budgets for copies or a forwarder are
    // shared by many senders, so those notices are grouped by budget.
    let cause = if budget.starts_with("copies") || budget.starts_with("mail through") {
        budget
    } else {
        job.envelope.message.speaker.contact.as_str()
    };
    Notice {
        topic: format!("over budget {cause}"),
        quiet: HOURS * 24,
        persona: Some(job.envelope.persona.clone()),
        subject: "A reply budget is spent; this may be a mail loop".into(),
        text: format!(
            "{}\nFurther messages are stored and held, not answered. `protege queue retry {}` answers this one, \
             and `senders.exempt` in protege.toml lifts a sender's hourly budget.",
            verbatim(&format!("From: {}\nBudget: {budget}", job.envelope.message.speaker.contact.label())),
            job.id
        ),
    }
}

/// Builds the notice about held unproven mail. All networks share one topic, since a flood comes from many.
fn backscatter(job: &Job, budget: &str) -> Notice {
    Notice {
        topic: "unproven mail held".into(),
        quiet: HOURS * 24,
        persona: Some(job.envelope.persona.clone()),
        subject: "Much unproven mail is arriving, and is held".into(),
        text: format!(
            "{}\nIts senders may be forged, so a reply might reach somebody who never wrote. `protege queue list` \
             shows it, `protege queue retry --held` answers it, and `protege queue drop --held` gives it up. \
             `limits.unproven_replies_per_hour` is the limit for each network.",
            verbatim(&format!("Budget: {budget}"))
        ),
    }
}

pub fn out_of_tokens(job: &Job, budget: &TokenBudget) -> Notice {
    Notice {
        topic: format!("spent {}", budget.name),
        quiet: HOURS * 24,
        persona: Some(job.envelope.persona.clone()),
        subject: "A daily token budget is spent".into(),
        text: format!(
            "{}\nMail that draws on it waits, and is answered as the last day's use falls below it. To answer now, \
             raise the limit and run `protege queue retry --all`.",
            verbatim(&format!("Budget: {}\nLimit: {} a day", budget.name, budget.per_day))
        ),
    }
}

pub fn quarantined(id: &str, persona: String) -> Notice {
    Notice {
        topic: format!("quarantined {id}"),
        quiet: HOURS,
        persona: Some(persona),
        subject: "A message was quarantined".into(),
        text: format!(
            "Its run kept crashing, even alone. Other mail flows. `protege queue retry {id}` tries it again."
        ),
    }
}
