//! The transaction before a `250`. It deduplicates and threads a message, charges the reply budgets and queues it.

use rusqlite::{Connection, params};
use sha2::{Digest, Sha256};

use super::identities::{Meeting, forms, is_admin, meet};
use super::messages::keep_original;
use super::sql::{Json, Sql};
use super::threading::{self, People, Place};
use super::{
    Hub, Network, Result, activity, bridges, budgets, desk, events, given_ids, hand_offs, jobs, lanes, mail_events,
    mailbox_drafts, now, outbox, outcomes, overtaking, spam, work,
};
use crate::config::Limits;
use crate::envelope::{Arrival, Contact, Envelope, Handling, Trust};
use crate::ids::{MessageId, ThreadId};
use crate::mail::Kind;
use crate::ticket::Ticket;
use crate::work::Work;

pub struct Accepted {
    pub id: String,
    pub persona: String,
    /// True if the message had already been accepted. `id` is then the earlier id.
    pub duplicate: bool,
}

/// What a channel knows about an arrival besides its envelopes.
#[derive(Default)]
pub(crate) struct ArrivalContext {
    /// The declared forwarder that delivered the message.
    pub forwarder: Option<Contact>,
    /// True if the speaker's address belongs to a colleague, to whom a persona hands off threads.
    pub from_colleague: bool,
    /// True if a colleague has answered in a group. The answer is filed beside the mail that it cites, and gets no run.
    pub is_members_answer: bool,
    /// The spam filter's reason, if it flagged the message.
    pub spam: Option<String>,
    pub network: Option<Network>,
    /// A second fingerprint that also identifies the message as a redelivery.
    pub earlier_fingerprint: Option<Vec<u8>>,
    /// The draft's id, if this is a draft that a colleague sent from the persona's mailbox. That starts no hand-off.
    pub sent_draft: Option<String>,
    /// The receiving personas that have no model. They send no replies, so no reply budget is charged for them.
    pub without_model: Vec<String>,
}

impl Hub {
    pub async fn accept(&self, arrival: Arrival, limits: Limits, meeting: Meeting) -> Result<Vec<Accepted>> {
        self.accept_under(arrival, ArrivalContext::default(), limits, meeting).await
    }

    pub(crate) async fn accept_under(
        &self,
        mut arrival: Arrival,
        circumstances: ArrivalContext,
        limits: Limits,
        meeting: Meeting,
    ) -> Result<Vec<Accepted>> {
        let size = arrival.raw.as_ref().map_or(0, Vec::len);
        let new_work = self.new_work.clone();
        let accept_all = move |db: &Connection| {
            // Notify from inside the transaction, so that the worker's claim can join it and share its fsync.
            new_work.notify_one();
            given_ids::translate(db, &mut arrival)?;
            let envelopes = std::mem::take(&mut arrival.envelopes);
            let mut intake = Intake { arrival, circumstances, limits, meeting, original: None, is_news: false };
            let accept = |envelope: Envelope| match Work::from(envelope) {
                Work::Inbound(envelope) => intake.accept(db, envelope),
                other => {
                    let thread = intake.arrival.thread.as_deref().map(ThreadId::from);
                    work::queue(db, other, thread, &intake.arrival.fingerprint)
                }
            };
            let accepted = envelopes.into_iter().map(accept).collect::<rusqlite::Result<Vec<_>>>()?;
            bridges::advance(db, &intake.arrival.cursors)?;
            Ok((accepted, intake.is_news))
        };
        let accepted = self.db.write_sized(size, accept_all).await;
        self.failing.store(accepted.is_err(), std::sync::atomic::Ordering::Relaxed);
        let (accepted, is_news) = accepted?;
        if is_news {
            self.new_people.notify_one();
        }
        Ok(accepted)
    }
}

/// One arrival, while it is being accepted for each of its personas.
struct Intake {
    arrival: Arrival,
    circumstances: ArrivalContext,
    limits: Limits,
    meeting: Meeting,
    original: Option<i64>,
    /// True if the owner should be told about a new sender.
    is_news: bool,
}

impl Intake {
    fn accept(&mut self, db: &Connection, mut envelope: Envelope) -> rusqlite::Result<Accepted> {
        let (persona, key) = (envelope.persona.clone(), dedupe_key(&self.arrival.fingerprint, &envelope));
        let earlier_key = self.circumstances.earlier_fingerprint.as_ref().map(|earlier| dedupe_key(earlier, &envelope));
        for key in [key].into_iter().chain(earlier_key) {
            if let Some(id) = db.value("SELECT id FROM messages WHERE dedupe_key = ?", [key])? {
                return Ok(Accepted { id, persona, duplicate: true });
            }
        }
        if let (None, Some(raw)) = (self.original, &self.arrival.raw) {
            self.original = Some(keep_original(db, raw)?);
        }
        let (id, visitor) = (MessageId::generate(), forms::visitor(db, &envelope.message)?);
        let is_proven_colleague = self.circumstances.from_colleague && envelope.message.speaker.trust >= Trust::Proven;
        let score = self.circumstances.spam.as_deref().filter(|_| !self.arrival.exempt && !is_proven_colleague);
        let rating = outcomes::rating_in(db, &persona, &envelope.message)?;
        if let Some((_, Some(_))) = rating {
            envelope.handling = Handling::Keep("it is a rating".into());
        }
        let is_spam = spam::set_aside(db, &mut envelope, visitor.as_ref(), score)?;
        self.is_news |= meet(db, &mut envelope, self.meeting)?;
        let place = match &rating {
            Some((thread, _)) => threading::in_thread(thread.clone(), &envelope),
            None => self.place(db, &id, &envelope, visitor.as_ref())?,
        };
        let (speaker, forwarder) = (envelope.message.speaker.clone(), &self.circumstances.forwarder);
        let network = self.circumstances.network.as_ref();
        let way = lanes::Way { forwarder: forwarder.as_ref(), is_for_another: visitor.is_some(), network };
        let (lane, source) = lanes::of(db, &speaker, &way)?;
        db.run(
            "INSERT INTO messages (id, persona, thread, conversation, speaker, forwarder, dedupe_key, original,
                                   received_at, route, lane, source) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                id,
                persona,
                place.thread,
                place.conversation,
                speaker.contact,
                forwarder,
                key,
                self.original,
                now(),
                envelope.route.as_ref().map(Json),
                lane,
                source
            ],
        )?;
        if is_spam {
            spam::note(db, &id)?;
        }
        if let Some(visitor) = &visitor {
            self.is_news |= forms::record(db, &id, &mut envelope, visitor)?;
        }
        let (mut is_our_bounce, has_model) = (false, !self.circumstances.without_model.contains(&persona));
        if let Some(bounce) = &self.arrival.bounce {
            is_our_bounce = outbox::record_bounce(db, &persona, bounce)?;
        } else if speaker.trust >= Trust::Proven && envelope.message.kind == Kind::Person && !envelope.scheduled {
            outbox::lift_suppression(db, &speaker.contact)?;
        }
        if self.limits.enabled && has_model && envelope.handling == Handling::Run {
            let payer = budgets::Payer {
                place: &place,
                forwarder: forwarder.as_ref(),
                is_for_another: visitor.is_some(),
                exempt: self.arrival.exempt,
                network,
            };
            budgets::charge(db, &mut envelope, &payer, &self.limits)?;
        }
        let (answers_ticket, is_handed_off) =
            (answers_ticket(db, &envelope)?, hand_offs::colleague_in(db, &place)?.is_some());
        // No model is needed for an answer to a ticket, or for a message in a conversation that is handed off.
        let needs_model = has_model && envelope.handling == Handling::Run && !answers_ticket && !is_handed_off;
        jobs::enqueue_message(db, &id, &place, &envelope, needs_model)?;
        if let Some(draft) = &self.circumstances.sent_draft {
            mailbox_drafts::settle(db, draft, &id)?;
        } else if let Handling::TakeOver(colleague) = &envelope.handling {
            overtaking::take_over(db, &id, colleague)?;
        } else {
            activity::count_message(db)?;
            events::message_received(db, &id, &envelope)?;
            // Our own bounces have an event of their own. Reporting them as received mail could make the agent answer.
            if !is_our_bounce {
                mail_events::received(db, &id, &place.thread, &envelope)?;
            }
        }
        let is_first = *place.thread == *id;
        if !is_first {
            overtaking::mark_stale(db, &place.thread)?;
        }
        match rating {
            _ if is_spam || answers_ticket => {}
            Some((thread, Some(is_good))) => outcomes::count_rating(db, &thread, is_good)?,
            _ => outcomes::count_message(db, &place.thread, &envelope, is_first)?,
        }
        desk::arrived(
            db,
            &place.thread,
            &envelope,
            desk::Arrived { is_first, is_spam, answers_ticket, is_handed_off },
        )?;
        Ok(Accepted { id: id.to_string(), persona, duplicate: false })
    }

    fn place(
        &self,
        db: &Connection,
        id: &MessageId,
        envelope: &Envelope,
        visitor: Option<&Contact>,
    ) -> rusqlite::Result<Place> {
        let Arrival { thread, cites, .. } = &self.arrival;
        let message = &envelope.message;
        if let Some(thread) = thread {
            message
                .external_id
                .iter()
                .try_for_each(|it| super::messages::join_thread(db, &envelope.persona, it, thread))?;
            return Ok(threading::in_thread(thread.as_str().into(), envelope));
        }
        if self.circumstances.is_members_answer {
            let place = threading::beside_cited(db, id, envelope, cites)?;
            return overtaking::answered_in_group(db, &place.thread, &message.parties).map(|()| place);
        }
        let is_staff =
            !cites.is_empty() && (self.circumstances.from_colleague || is_admin(db, &message.speaker.contact)?);
        threading::place(db, id, envelope, &People::of(envelope, visitor, is_staff), cites)
    }
}

fn answers_ticket(db: &Connection, envelope: &Envelope) -> rusqlite::Result<bool> {
    let is_ours = "SELECT 1 FROM drafts WHERE ticket = ?1 UNION ALL SELECT 1 FROM handed_messages WHERE ticket = ?1
                   UNION ALL SELECT 1 FROM errands WHERE ticket = ?1 UNION ALL SELECT 1 FROM errand_questions WHERE ticket = ?1";
    match Ticket::answered_by(&envelope.message) {
        Some(ticket) => Ok(db.value::<bool>(is_ours, [ticket.to_string()])?.is_some()),
        None => Ok(false),
    }
}

pub(super) fn dedupe_key(fingerprint: &[u8], envelope: &Envelope) -> [u8; 32] {
    let message = &envelope.message;
    let parts = [&envelope.persona, message.speaker.contact.as_str(), message.external_id.as_deref().unwrap_or("")];
    Sha256::new_with_prefix(parts.join("\0")).chain_update([0]).chain_update(fingerprint).finalize().into()
}
