//! Assigns a mail to a thread and a conversation. Citing a Message-ID is not enough: the writer must belong there.

use rusqlite::{Connection, Result, params};

use super::identities::contacts_of;
use super::messages::{join_thread, thread_of};
use super::sql::{Json, Sql};
use super::{Hub, Parcel};
use crate::contact::{Contact, EMAIL};
use crate::envelope::{Envelope, Handling, Trust};
use crate::ids::{ConversationId, MessageId, ThreadId};
use crate::mail::Kind;

/// A prompt draws on at most this many ancestors of its thread, and as many branches.
const RELATED_THREADS: u32 = 8;
const UNPROVEN_SIDE: &str = "unproven";

/// The part that someone has had in a thread, as `thread_members` stores it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Part {
    Recipient = 0,
    OnlyCopied = 1,
    Writer = 2,
    ProvenWriter = 3,
}

pub(super) struct Place {
    pub thread: ThreadId,
    pub conversation: ConversationId,
}

impl Place {
    pub fn main(thread: ThreadId) -> Self {
        Self { conversation: thread.main_conversation(), thread }
    }
}

/// The people involved in one mail.
pub(super) struct People {
    /// The author of the mail's text. For a contact form, that is the visitor.
    writer: Contact,
    proven: bool,
    /// The form that sent the mail, and whether it is proven.
    carrier: Option<(Contact, bool)>,
    /// The other recipients of the reply and, if the mail is proven, the other recipients of the mail.
    others: Vec<Contact>,
    /// True if the writer is a proven admin or colleague of the persona.
    is_staff: bool,
}

impl People {
    /// Collects the people of a mail. `visitor` is the person for whom the sender sent it.
    pub fn of(envelope: &Envelope, visitor: Option<&Contact>, is_staff: bool) -> Self {
        let speaker = &envelope.message.speaker;
        let proven = speaker.trust >= Trust::Proven;
        let writer = visitor.unwrap_or(&speaker.contact).clone();
        let mut others = envelope.reply_recipients();
        others.extend(envelope.message.parties.iter().filter(|_| proven).cloned());
        others.sort();
        others.dedup();
        others.retain(|other| *other != writer && *other != speaker.contact);
        let carrier = visitor.map(|_| (speaker.contact.clone(), proven));
        Self { writer, proven: proven && visitor.is_none(), carrier, others, is_staff: is_staff && proven }
    }
}

/// Places a message whose thread is already known. In a group, each speaker has a conversation of their own.
pub(super) fn in_thread(thread: ThreadId, envelope: &Envelope) -> Place {
    let message = &envelope.message;
    let conversation = match message.parties.iter().any(Contact::is_group) {
        true => thread.side_conversation(message.speaker.contact.as_str()),
        false if message.channel == EMAIL && message.speaker.trust < Trust::Proven => {
            thread.side_conversation(UNPROVEN_SIDE)
        }
        false => thread.main_conversation(),
    };
    Place { thread, conversation }
}

/// Finds a mail's thread by the ids that it `cites`, nearest first, or begins a new one. Adds its people as members.
pub(super) fn place(
    db: &Connection,
    id: &MessageId,
    envelope: &Envelope,
    people: &People,
    cites: &[String],
) -> Result<Place> {
    let (persona, message) = (&envelope.persona, &envelope.message);
    let is_report = matches!(message.kind, Kind::Bounce | Kind::Report);
    let is_ours = matches!(envelope.handling, Handling::TakeOver(_));
    let (found, claim) = match () {
        () if is_report => (first_known(db, persona, cites)?, Claim::Belongs),
        () if is_ours => (of_any_recipient(db, persona, &message.parties, cites)?, Claim::Belongs),
        () => of_writer(db, persona, people, cites)?,
    };
    let thread = found.clone().unwrap_or_else(|| ThreadId::begun_by(id));
    if found.is_none()
        && let Some(parent) = first_known(db, persona, cites)?
    {
        let invited = part_in(db, &parent, &contacts_of(db, &people.writer)?)?.is_some();
        let values = params![thread, parent, invited, depth(db, &parent)? + 1];
        db.run("INSERT INTO thread_branches VALUES (?, ?, ?, ?)", values)?;
    }
    message.external_id.iter().try_for_each(|external_id| join_thread(db, persona, external_id, &thread))?;
    if is_ours {
        message.parties.iter().try_for_each(|party| enter(db, &thread, party, Part::Recipient))?;
    } else if !is_report && message.channel == EMAIL {
        if claim != Claim::Guest {
            enter_people(db, &thread, people)?;
        }
        // Store the cited ids too: a smarthost may have replaced our Message-ID with one that we only see here.
        for external_id in message.external_id.iter().chain(cites) {
            let values = params![persona, external_id, people.writer, people.proven, thread];
            db.run("INSERT OR IGNORE INTO cited_ids VALUES (?, ?, ?, ?, ?)", values)?;
        }
    }
    let conversation = match claim {
        // Anyone may have written unproven mail, so it must not delay or speak for the real person.
        _ if !people.proven => thread.side_conversation(UNPROVEN_SIDE),
        Claim::Guest => thread.side_conversation(people.writer.as_str()),
        _ => thread.main_conversation(),
    };
    Ok(Place { thread, conversation })
}

/// Places a mail that is only shown to the operator. It joins the thread that it cites, but adds no members.
pub(super) fn beside_cited(db: &Connection, id: &MessageId, envelope: &Envelope, cites: &[String]) -> Result<Place> {
    let thread = first_known(db, &envelope.persona, cites)?.unwrap_or_else(|| ThreadId::begun_by(id));
    Ok(Place { conversation: thread.side_conversation(UNPROVEN_SIDE), thread })
}

/// Returns the number of ancestors of this thread, each of which branched from the one before.
pub(super) fn depth(db: &Connection, thread: &ThreadId) -> Result<u32> {
    Ok(db.value("SELECT depth FROM thread_branches WHERE thread = ?", [thread])?.unwrap_or(0))
}

/// Adds the parcel's recipients as members of its thread, so that their answers can join it.
pub(super) fn enter_recipients(db: &Connection, parcel: &Parcel) -> Result<()> {
    let Some(thread) = parcel.thread.as_deref().map(ThreadId::from) else { return Ok(()) };
    join_thread(db, &parcel.persona, &parcel.external_id, &thread)?;
    let addresses =
        parcel.recipients.iter().filter(|to| to.channel() == EMAIL).filter_map(|to| to.address().parse().ok());
    addresses.into_iter().try_for_each(|address| enter(db, &thread, &Contact::email(&address), Part::Recipient))
}

/// Adds the only To recipient of a first mail as a writer. Such a mail is no announcement, so their answer joins the
/// thread whoever else got a copy.
pub(super) fn enter_addressee(db: &Connection, thread: &ThreadId, addressee: &Contact) -> Result<()> {
    enter(db, thread, addressee, Part::Writer)
}

/// Adds the parties of an imported message as members of its thread.
pub(super) fn enter_past(db: &Connection, thread: &ThreadId, envelope: &Envelope, is_ours: bool) -> Result<()> {
    let message = &envelope.message;
    let mut parties = message.parties.iter().filter(|party| party.channel() == EMAIL);
    let part = |party| if !is_ours && party == &message.speaker.contact { Part::Writer } else { Part::Recipient };
    parties.try_for_each(|party| enter(db, thread, party, part(party)))
}

/// Returns whether this is a mail thread in which no writer was proven.
pub(super) fn lacks_proven_writer(db: &Connection, thread: &str) -> Result<bool> {
    let sql = "SELECT max(part) < ? FROM thread_members WHERE thread = ?";
    Ok(db.value(sql, params![Part::ProvenWriter as u8, thread])?.unwrap_or(false))
}

impl Hub {
    /// Returns the thread, its ancestors, and the branches in which people answered mail from this thread.
    pub(crate) async fn related_threads(&self, thread: &str) -> super::Result<Vec<ThreadId>> {
        let sql = "WITH RECURSIVE ancestors (thread) AS (
                       SELECT ?1 UNION SELECT parent FROM ancestors JOIN thread_branches USING (thread) LIMIT ?2 + 1)
                   SELECT thread FROM ancestors UNION ALL
                   SELECT * FROM (
                       SELECT thread FROM thread_branches WHERE parent = ?1 AND invited ORDER BY thread DESC LIMIT ?2)";
        self.db.look_up(|db| db.rows(sql, params![thread, RELATED_THREADS], |row| row.get(0))).await
    }

    pub(crate) async fn parent_of(&self, thread: &str) -> super::Result<Option<String>> {
        let sql =
            "SELECT parent FROM thread_branches WHERE thread = ? AND parent IN (SELECT thread FROM thread_members)";
        self.db.look_up(|db| db.value(sql, [thread])).await
    }

    /// Returns a map from each branched thread to its parent.
    pub(crate) async fn thread_parents(&self) -> super::Result<std::collections::HashMap<String, String>> {
        let pairs = self.db.read(|db| db.rows("SELECT thread, parent FROM thread_branches", [], |row| row.try_into()));
        Ok(pairs.await?.into_iter().collect())
    }
}

/// Deletes the rows of threads that have no message left. `candidates`, if given, limits which threads are checked.
pub(super) fn drop_empty_threads(db: &Connection, candidates: Option<&[String]>) -> Result<()> {
    ["thread_ids", "cited_ids", "thread_members", "thread_branches", "desk", "team_notes", "outcomes"]
        .into_iter()
        .try_for_each(|table| {
            let sql = format!(
                "DELETE FROM {table} WHERE (?1 IS NULL OR thread IN (SELECT value FROM json_each(?1)))
             AND thread NOT IN (SELECT thread FROM messages)"
            );
            db.run(&sql, [candidates.map(Json)]).map(drop)
        })
}

fn of_writer(db: &Connection, persona: &str, people: &People, cites: &[String]) -> Result<(Option<ThreadId>, Claim)> {
    if cites.is_empty() {
        return Ok((None, Claim::None));
    }
    let (addresses, mut best) = (contacts_of(db, &people.writer)?, (None, Claim::None));
    for cited in cites {
        let mut threads = cited_by(db, persona, cited, &addresses, people.proven)?;
        threads.extend(thread_of(db, persona, cited)?.as_deref().map(ThreadId::from));
        for thread in threads {
            match claim_on(db, &thread, people, &addresses)? {
                Claim::Belongs => return Ok((Some(thread), Claim::Belongs)),
                claim if claim > best.1 => best = (Some(thread), claim),
                _ => {}
            }
        }
    }
    Ok(best)
}

/// How strong a mail's right to join a thread is. A mail joins the cited thread on which its claim is strongest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Claim {
    None,
    /// The writer is the only person who has merely received mail from the thread. They get a side conversation.
    Guest,
    /// The writer was the only person copied in the thread, and now writes without the others.
    WasCopied,
    Belongs,
}

fn claim_on(db: &Connection, thread: &ThreadId, people: &People, addresses: &[Contact]) -> Result<Claim> {
    // A proven writer may ask for the reply at another address, and stays in their thread.
    if let Some((carrier, true)) = &people.carrier
        && part_in(db, thread, &contacts_of(db, carrier)?)? == Some(Part::ProvenWriter)
    {
        return Ok(Claim::Belongs);
    }
    let mut included = 0;
    for other in people.others.iter().chain(people.carrier.iter().map(|(carrier, _)| carrier)) {
        match part_in(db, thread, &contacts_of(db, other)?)? {
            Some(_) => included += 1,
            // Only a proven writer can bring somebody new in.
            None if !people.proven => return Ok(Claim::None),
            None => {}
        }
    }
    let sql = "SELECT count(*) FROM (
        SELECT 1 FROM thread_members WHERE thread = ? AND contact NOT IN (SELECT value FROM json_each(?)) LIMIT 2)";
    let others_there = || db.value::<u32>(sql, params![thread, Json(addresses)]).map(Option::unwrap_or_default);
    Ok(match part_in(db, thread, addresses)? {
        Some(Part::Writer | Part::ProvenWriter) => Claim::Belongs,
        _ if people.is_staff && included > 0 => Claim::Belongs,
        Some(Part::OnlyCopied) if included > 0 => Claim::Belongs,
        Some(Part::OnlyCopied) => Claim::WasCopied,
        // A reply to all stays in the thread. A reply to only the sender of an announcement does not.
        Some(Part::Recipient) if included >= others_there()? => Claim::Belongs,
        Some(Part::Recipient) if is_only_guest(db, thread, addresses)? => Claim::Guest,
        Some(Part::Recipient) | None => Claim::None,
    })
}

fn is_only_guest(db: &Connection, thread: &ThreadId, addresses: &[Contact]) -> Result<bool> {
    let sql = "SELECT 1 FROM thread_members WHERE thread = ? AND part = ? AND contact NOT IN (SELECT value FROM json_each(?))";
    Ok(db.value::<bool>(sql, params![thread, Part::Recipient as u8, Json(addresses)])?.is_none())
}

/// Finds the thread for a mail that a colleague sent from the persona's mailbox: a cited one that a recipient is in.
fn of_any_recipient(db: &Connection, persona: &str, to: &[Contact], cites: &[String]) -> Result<Option<ThreadId>> {
    for cited in cites {
        let mut threads = cited_by(db, persona, cited, to, false)?;
        threads.extend(thread_of(db, persona, cited)?.as_deref().map(ThreadId::from));
        for thread in threads {
            if part_in(db, &thread, to)?.is_some() {
                return Ok(Some(thread));
            }
        }
    }
    Ok(None)
}

fn first_known(db: &Connection, persona: &str, cites: &[String]) -> Result<Option<ThreadId>> {
    let found = cites.iter().find_map(|cited| thread_of(db, persona, cited).transpose()).transpose()?;
    Ok(found.as_deref().map(ThreadId::from))
}

/// Returns the threads in which mail from these addresses has carried or cited the id. With `proven`, only proven mail
/// counts, so that a forger cannot draw proven mail into their thread.
fn cited_by(db: &Connection, persona: &str, id: &str, addresses: &[Contact], proven: bool) -> Result<Vec<ThreadId>> {
    let sql = "SELECT thread FROM json_each(?) CROSS JOIN cited_ids
               ON persona = ? AND external_id = ? AND contact = value AND proven >= ? ORDER BY proven DESC";
    db.rows(sql, params![Json(addresses), persona, id, proven], |row| row.get(0))
}

fn part_in(db: &Connection, thread: &ThreadId, addresses: &[Contact]) -> Result<Option<Part>> {
    let sql = "SELECT max(part) FROM json_each(?) CROSS JOIN thread_members ON thread = ? AND contact = value";
    let stored: Option<u8> = db.value(sql, params![Json(addresses), thread])?;
    let parts = [Part::Recipient, Part::OnlyCopied, Part::Writer, Part::ProvenWriter];
    Ok(parts.into_iter().find(|part| Some(*part as u8) == stored))
}

fn enter_people(db: &Connection, thread: &ThreadId, people: &People) -> Result<()> {
    enter(db, thread, &people.writer, if people.proven { Part::ProvenWriter } else { Part::Writer })?;
    people.carrier.iter().try_for_each(|(carrier, _)| enter(db, thread, carrier, Part::OnlyCopied))?;
    let part = if people.others.len() == 1 { Part::OnlyCopied } else { Part::Recipient };
    people.others.iter().try_for_each(|other| enter(db, thread, other, part))
}

fn enter(db: &Connection, thread: &ThreadId, contact: &Contact, part: Part) -> Result<()> {
    let sql = "INSERT INTO thread_members VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET part = ?3 WHERE part < ?3";
    db.run(sql, params![thread, contact, part as u8]).map(drop)
}
