//! Working a thread as a team: finding what needs a person, and assigning, labelling, noting and resolving it.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::threads::{self, Listed};
use super::transcript::{self, Transcript};
use super::{Page, members, number};
use crate::gateway::Gateway;
use crate::oversight;
use crate::store::{
    AuditEntry, DeskFilter, DeskState, Parcel, Priority, Shelf, Status, TeamNote, Teammate, ThreadFilter,
};
use crate::team::{self, Need, Scope, mail};

const NOTE_BYTES: usize = 20_000;
const LABEL_CHARS: usize = 40;
const MAX_LABELS: usize = 20;
const ACTIONS_SHOWN: u32 = 500;
/// How many of a view's latest threads are scanned when a search, a channel or a shelf also filters the view.
const CANDIDATES: u32 = 5_000;

#[derive(Serialize, ToSchema)]
pub(crate) struct DeskThread {
    #[serde(flatten)]
    pub listed: Listed,
    #[serde(flatten)]
    pub desk: DeskState,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct DeskTranscript {
    #[serde(flatten)]
    pub transcript: Transcript,
    #[serde(flatten)]
    pub desk: DeskState,
    /// For the team alone.
    pub notes: Vec<TeamNote>,
    /// Who did what, oldest first.
    pub actions: Vec<AuditEntry>,
}

#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schema(as = ThreadChange)]
pub(crate) struct Change {
    /// `open`, `waiting` or `resolved`.
    pub status: Option<Status>,
    /// It comes back as open then, or with new mail.
    pub snooze_until: Option<DateTime<Utc>>,
    /// A member's address, or `nobody`.
    pub assignee: Option<String>,
    pub priority: Option<Priority>,
    pub add_labels: Vec<String>,
    pub remove_labels: Vec<String>,
}

/// The filters of a thread list.
#[derive(Default)]
pub(crate) struct View {
    pub threads: ThreadFilter,
    pub shelf: Option<Shelf>,
    pub desk: DeskFilter,
}

/// Lists the threads of `personas` that match `view`, newest first.
pub(crate) async fn list(
    gateway: &Gateway,
    personas: &[String],
    view: View,
    cursor: Option<&str>,
    limit: u32,
) -> Result<Page<DeskThread>> {
    let Page { items, next } = match view.desk.is_empty() || personas.is_empty() {
        true => threads::list_shelf(gateway, personas, view.threads, view.shelf, cursor, limit).await?,
        false => in_view(gateway, personas, view, cursor, limit).await?,
    };
    let mut rows = gateway.hub.desk_rows(items.iter().map(|listed| listed.thread.id.clone()).collect()).await?;
    let with_state = |listed: Listed| match rows.remove(&listed.thread.id) {
        Some(row) if row.is_internal => None,
        row => Some(DeskThread { listed, desk: row.map(|row| row.state).unwrap_or_default() }),
    };
    Ok(Page { items: items.into_iter().filter_map(with_state).collect(), next })
}

/// Lists threads by desk state. The hub picks the threads, so only the histories that hold them are opened.
async fn in_view(
    gateway: &Gateway,
    personas: &[String],
    view: View,
    cursor: Option<&str>,
    limit: u32,
) -> Result<Page<Listed>> {
    let (at, id) = cursor.map(|cursor| cursor.split_once('.').unwrap_or_default()).unzip();
    let after = (number(at)?.unwrap_or(i64::MAX), id.unwrap_or_default());
    let is_narrowed = view.threads.query.is_some() || view.threads.channel.is_some() || view.shelf.is_some();
    // Fetch two pages, because rows that share the cursor's millisecond may be dropped below.
    let wanted = if is_narrowed { CANDIDATES.max(limit) } else { limit.saturating_add(1).saturating_mul(2) };
    let mut rows =
        gateway.hub.desk_list(DeskFilter { personas: personas.into(), ..view.desk }, after.0, wanted).await?;
    rows.retain(|row| (row.updated_at, &*row.thread) < after);
    rows.truncate(if is_narrowed { usize::MAX } else { limit as usize + 1 });
    let (mut by_persona, mut found) = (BTreeMap::<_, Vec<_>>::new(), HashMap::new());
    rows.iter().for_each(|row| by_persona.entry(&row.persona).or_default().push(row.thread.clone()));
    for (persona, ids) in by_persona {
        let filter = ThreadFilter { ids: Some(ids), ..view.threads.clone() };
        for (thread, latest) in gateway.histories.of(persona).await?.shelved(filter, view.shelf, wanted).await? {
            found.insert(thread.id.clone(), Listed { persona: persona.clone(), thread, latest: Some(latest) });
        }
    }
    let items = rows.iter().filter_map(|row| Some((row.updated_at, found.remove(&row.thread)?))).collect();
    let Page { items, next } =
        Page::of(items, limit, |(at, listed): &(i64, Listed)| format!("{at}.{}", listed.thread.id));
    Ok(Page { items: items.into_iter().map(|(_, listed)| listed).collect(), next })
}

pub(crate) async fn show(gateway: &Gateway, listed: Listed, latest: usize) -> Result<DeskTranscript> {
    let (hub, id) = (&gateway.hub, listed.thread.id.clone());
    let transcript = transcript::of(gateway, listed, latest).await?;
    let mut actions = hub.audit(Some(id.clone()), None, ACTIONS_SHOWN).await?;
    actions.reverse();
    Ok(DeskTranscript { transcript, desk: hub.desk_state(&id).await?, notes: hub.notes_in(&id).await?, actions })
}

/// Builds a filter from an assignee and a label as a user typed them.
pub(crate) async fn filter(
    gateway: &Gateway,
    statuses: Vec<Status>,
    assigned: Option<&str>,
    labelled: Option<&str>,
) -> Result<DeskFilter> {
    let assignee = match assigned {
        Some(written) => Some(assignee(gateway, written).await?.map(|member| member.address).unwrap_or_default()),
        None => None,
    };
    Ok(DeskFilter { statuses, assignee, label: labelled.map(label).transpose()?, ..DeskFilter::default() })
}

fn label(written: &str) -> Result<String> {
    let label = written.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    ensure!((1..=LABEL_CHARS).contains(&label.chars().count()), "a label has between 1 and {LABEL_CHARS} characters");
    Ok(label)
}

async fn assignee(gateway: &Gateway, written: &str) -> Result<Option<Teammate>> {
    match &*written.trim().to_lowercase() {
        "" | "nobody" | "none" => Ok(None),
        who => members::find(gateway, who).await.map(Some),
    }
}

pub(crate) async fn change(gateway: &Gateway, actor: &Teammate, listed: &Listed, change: Change) -> Result<DeskState> {
    let (persona, thread) = (&listed.persona, &listed.thread.id);
    actor.permit(Need::Work, Scope::Persona(persona))?;
    let status = match (change.status, change.snooze_until) {
        (Some(Status::Spam), _) => bail!("mark its message as spam instead, which sets its sender aside too"),
        (None | Some(Status::Snoozed), Some(until)) if until > Utc::now() => Some(Status::Snoozed),
        (Some(Status::Snoozed), _) | (_, Some(_)) => bail!("a snooze needs a time in the future, and no other status"),
        (status, None) => status,
    };
    let [added, removed] = [&change.add_labels, &change.remove_labels]
        .map(|all| all.iter().map(|it| label(it)).collect::<Result<Vec<_>>>());
    let (added, removed, had) = (added?, removed?, gateway.hub.desk_state(thread).await?.labels);
    let count =
        had.iter().chain(added.iter().filter(|it| !had.contains(it))).filter(|it| !removed.contains(it)).count();
    ensure!(count <= MAX_LABELS, "a thread has at most {MAX_LABELS} labels");
    let new = match &change.assignee {
        Some(written) => Some(assignee(gateway, written).await?),
        None => None,
    };
    let mut requests = Vec::new();
    if let Some(Some(member)) = &new {
        ensure!(
            member.may(Need::Work, persona),
            "{} is {}, and cannot work this thread",
            member.address,
            members::described(gateway, member)
        );
        if member.address != actor.address {
            requests = requests_for(gateway, listed, member).await?;
        }
    }
    let apply = move |state: &mut DeskState| {
        let mut done = Vec::new();
        if let Some(new) = new.map(|it| it.map(|member| member.address)).filter(|new| *new != state.assignee) {
            done.push(format!("assigned it to {}", new.as_deref().unwrap_or("nobody")));
            state.assignee = new;
        }
        if let Some(status) = status.filter(|it| (*it, change.snooze_until) != (state.status, state.snoozed_until)) {
            let until = change.snooze_until.map(|until| until.format(" until %F %R UTC").to_string());
            done.push(format!("set it to {status:?}").to_lowercase() + &until.unwrap_or_default());
            (state.status, state.snoozed_until) = (status, change.snooze_until);
        }
        if let Some(priority) = change.priority.filter(|it| *it != state.priority) {
            done.push(format!("set its priority to {priority:?}").to_lowercase());
            state.priority = priority;
        }
        let before = state.labels.clone();
        state.labels.extend(added);
        state.labels.retain(|label| !removed.contains(label));
        state.labels.sort();
        state.labels.dedup();
        // The audit log does not name the labels, because a label can name a customer.
        done.extend((before != state.labels).then(|| "changed its labels".into()));
        done
    };
    let state =
        gateway.hub.change_desk((persona.clone(), thread.clone()), actor.address.clone(), apply, requests).await?;
    gateway.workspace.wake_gateway().map(|()| state)
}

/// Builds the mail for a new assignee: an approval request for each waiting draft, or else a notice of the assignment.
async fn requests_for(gateway: &Gateway, listed: &Listed, member: &Teammate) -> Result<Vec<(String, Parcel)>> {
    let Some(persona) = gateway.personas.get(&listed.persona) else { return Ok(Vec::new()) };
    let thread = &listed.thread.id;
    let mut requests = oversight::drafts::ask_again(gateway, &persona, thread, std::slice::from_ref(member)).await?;
    if requests.is_empty() {
        let notice = mail::notice(
            gateway,
            &persona,
            member,
            "A thread was assigned to you",
            mail::thread_link(gateway, persona.id(), thread),
        );
        requests.extend(notice.map(|parcel| (thread.clone(), parcel)));
    }
    Ok(requests)
}

/// Adds a team note and returns the addresses of the members it mentions. They are mailed only a link, because a reply
/// to that mail could quote the note to a persona.
pub(crate) async fn note(gateway: &Gateway, actor: &Teammate, listed: &Listed, text: &str) -> Result<Vec<String>> {
    let (persona, thread, text) = (&listed.persona, &listed.thread.id, text.trim().replace("\r\n", "\n"));
    actor.permit(Need::Work, Scope::Persona(persona))?;
    ensure!((1..=NOTE_BYTES).contains(&text.len()), "a note has between 1 and {NOTE_BYTES} bytes");
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| c.is_whitespace() || "(,;".contains(c)).filter_map(|word| word.strip_prefix('@'));
    let handles: Vec<_> = words.map(|word| word.trim_end_matches(|c: char| !c.is_alphanumeric())).collect();
    let is_mentioned = |member: &Teammate| {
        let name = member.name.to_lowercase();
        [name.split(' ').next(), member.address.split('@').next(), Some(&member.address)]
            .iter()
            .flatten()
            .any(|it| handles.contains(it))
    };
    let mut mentioned = team::all(gateway).await?;
    mentioned
        .retain(|member| member.address != actor.address && member.may(Need::See, persona) && is_mentioned(member));
    let notice = |member| {
        let (subject, link) =
            (format!("{} mentioned you in a note", actor.name), mail::thread_link(gateway, persona, thread));
        mail::notice(gateway, &*gateway.personas.get(persona)?, member, &subject, link)
    };
    gateway
        .hub
        .add_note(thread.clone(), actor.address.clone(), text, mentioned.iter().filter_map(notice).collect())
        .await?;
    gateway.workspace.wake_gateway().map(|()| mentioned.into_iter().map(|member| member.address).collect())
}
