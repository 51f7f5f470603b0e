//! Presents a persona's history to programs as a mailbox: mail by Message-ID, with labels and pagination.

use rusqlite::{Connection, Row, named_params, params};

use super::history::record;
use super::identities::BLOCKED;
use super::mail_search::all_of;
use super::sql::{self, Json, Sql};
use super::{Direction, History, Record, Result, is_spam};
use crate::envelope::{EMAIL, Message, Trust};
use crate::mail::Kind;
use crate::ticket::Ticket;

pub(crate) const UNREAD: &str = "unread";
/// Labels for the gateway's verdicts. They are derived from the reason a message was set aside, and are not stored.
const VERDICTS: [&str; 3] = ["spam", "blocked", "unauthenticated"];
/// Labels that no program can add or remove.
pub(crate) const FIXED_LABELS: [&str; 6] = ["received", "sent", "bounce", VERDICTS[0], VERDICTS[1], VERDICTS[2]];
/// How many messages are added to the list in one transaction, so that filing never waits long.
const BATCH: usize = 500;
const COLUMNS: &str = "messages.id, thread, direction, messages.at, set_aside, content, seq, mail.message_id,
    (SELECT json_group_array(label) FROM mail_labels WHERE message = seq), iif(job IS answers, NULL, job)";
const UNLISTED: &str = "seq > coalesce((SELECT max(message) FROM mail), 0)";
/// A query for the messages that contain the words `:terms`, or have `:name` in a party's address or a writer's name.
const FOUND: &str = "SELECT rowid FROM mail_index WHERE mail_index MATCH :terms
    UNION SELECT message FROM message_parties WHERE instr(substr(contact, 7), :name)
    UNION SELECT seq FROM threads CROSS JOIN messages ON thread = threads.id
          WHERE instr(lower(writers), :name) AND instr(lower(content ->> '$.speaker.name'), :name)";

pub(crate) struct ListedMail {
    pub record: Record,
    pub seq: i64,
    pub message_id: String,
    pub labels: Vec<String>,
    /// The job that sent the mail, unless that was the run for the message that it answers.
    pub send: Option<String>,
}

/// One page of a list that is ordered by time and then by id.
#[derive(Clone, Default)]
pub(crate) struct Span {
    pub before: Option<i64>,
    pub after: Option<i64>,
    pub ascending: bool,
    /// The pagination cursor: the time and id of the previous page's last item.
    pub position: Option<(i64, String)>,
    pub limit: u32,
}

/// Conditions that must all hold. Texts are in lower case, and match as substrings.
#[derive(Clone, Default)]
pub(crate) struct MailFilter {
    pub labels: Vec<String>,
    /// A message with one of these labels is left out.
    pub hidden: Vec<&'static str>,
    pub from: Vec<String>,
    pub to: Vec<String>,
    pub subject: Vec<String>,
    pub text: Vec<String>,
    /// The whole address or domain of a proven sender.
    pub proven_from: Option<String>,
    /// Words of a message, or part of an address or a name. Only the list queries apply it, and `admits` does not.
    pub query: Option<String>,
}

/// Returns the verdict label, if this is mail that the gateway would not have given to a model.
pub(super) fn verdict(set_aside: Option<&str>, message: &Message) -> Option<&'static str> {
    match set_aside? {
        reason if is_spam(Some(reason)) => Some(VERDICTS[0]),
        BLOCKED => Some(VERDICTS[1]),
        reason if reason.starts_with("held") && message.speaker.trust == Trust::Unproven => Some(VERDICTS[2]),
        _ => None,
    }
}

/// Returns whether programs see this message: it must be mail, and not a colleague's answer to a ticket.
pub(super) fn is_listed(message: &Message) -> bool {
    message.channel == EMAIL && Ticket::answered_by(message).is_none()
}

impl ListedMail {
    /// Returns the addresses in this header field.
    pub fn addresses(&self, field: &str) -> Vec<String> {
        let Record { message, direction, .. } = &self.record;
        let has = |name: &str| message.headers.iter().find(|(known, _)| known == name);
        match has(field) {
            Some((_, list)) => list.split(", ").map(Into::into).collect(),
            // A persona's own mail is stored without these headers, so use its parties.
            None if field == "To" && *direction == Direction::Outbound && has("Cc").is_none() => {
                message.parties.iter().filter(|it| it.channel() == EMAIL).map(|it| it.address().into()).collect()
            }
            None => Vec::new(),
        }
    }
}

impl MailFilter {
    pub fn shows(&self, mail: &ListedMail) -> bool {
        !mail.labels.iter().any(|label| self.hidden.contains(&&**label))
    }

    /// Returns whether each condition holds for at least one of `mails`.
    pub fn admits(&self, mails: &[ListedMail]) -> bool {
        let all_in = |parts: &[String], text: fn(&ListedMail) -> String| {
            parts.iter().all(|part| mails.iter().any(|mail| text(mail).to_lowercase().contains(part)))
        };
        let is_from = |ListedMail { record, .. }: &ListedMail, wanted: &str| {
            let (speaker, address) = (&record.message.speaker, record.message.speaker.contact.address());
            let is_proven = record.direction == Direction::Inbound && speaker.trust >= Trust::Proven;
            is_proven && (address == wanted || address.rsplit('@').next() == Some(wanted))
        };
        !mails.is_empty()
            && self.proven_from.iter().all(|wanted| mails.iter().any(|mail| is_from(mail, wanted)))
            && self.labels.iter().all(|label| mails.iter().any(|mail| mail.labels.contains(label)))
            && all_in(&self.from, |ListedMail { record, .. }| {
                let speaker = &record.message.speaker;
                format!("{} <{}>", speaker.name.as_deref().unwrap_or_default(), speaker.contact.address())
            })
            && all_in(&self.to, |mail| [mail.addresses("To"), mail.addresses("Cc")].concat().join(" "))
            && all_in(&self.subject, |mail| mail.record.message.subject.clone())
            && all_in(&self.text, |ListedMail { record, .. }| {
                format!("{}\n{}", record.message.subject, record.message.text)
            })
    }

    /// Returns the label to look up in the index. It avoids `received` and `sent`, which each match about half the
    /// mail.
    fn leading_label(&self) -> Option<&String> {
        let stored = self.labels.iter().filter(|label| !VERDICTS.contains(&label.as_str()));
        stored.min_by_key(|label| FIXED_LABELS[..2].contains(&label.as_str()))
    }

    /// Returns the values of `:terms` and `:name` for [`FOUND`].
    fn search_values(&self) -> (Option<String>, Option<String>) {
        self.query.as_ref().map(|query| (all_of(query).unwrap_or("\"\"".into()), query.trim().to_lowercase())).unzip()
    }
}

impl Span {
    /// Returns the SQL condition and order for paging by these two columns. `:at` and `:id` are the cursor.
    fn sql(&self, at: &str, id: &str) -> String {
        let (beyond, order) = if self.ascending { (">", "ASC") } else { ("<", "DESC") };
        // Use a single bound on each side, since an index scan can use no more.
        let (near, far) = if self.ascending { (">=", "<") } else { ("<=", ">") };
        format!(
            "{at} {near} :near AND {at} {far} :far AND (:id IS NULL OR ({at}, {id}) {beyond} (:at, :id))
             ORDER BY {at} {order}, {id} {order}"
        )
    }

    /// Returns the values for `:near` and `:far`.
    fn bounds(&self) -> (i64, i64) {
        let (after, before) = (self.after.unwrap_or(i64::MIN), self.before.unwrap_or(i64::MAX));
        let position = self.position.as_ref().map(|(at, _)| *at);
        match self.ascending {
            true => (after.saturating_add(1).max(position.unwrap_or(i64::MIN)), before),
            false => (before.saturating_sub(1).min(position.unwrap_or(i64::MAX)), after),
        }
    }
}

impl History {
    /// Returns a page of matching mail, with one item more than the limit if there is another page.
    pub(crate) async fn list_mail(&self, filter: MailFilter, span: Span) -> Result<Vec<ListedMail>> {
        self.catch_up(&filter).await?;
        let (source, list) = match filter.leading_label() {
            Some(_) => ("mail_labels listed CROSS JOIN mail USING (message)", "listed"),
            None => ("mail", "mail"),
        };
        let sql = format!(
            "SELECT {COLUMNS} FROM {source} CROSS JOIN messages ON seq = mail.message WHERE mail.message_id NOT NULL
             AND {labelled} AND {found} AND {span}",
            labelled = if filter.leading_label().is_some() { "label = :label" } else { ":label IS NULL" },
            found = match filter.query {
                Some(_) => format!("mail.message IN ({FOUND})"),
                None => "coalesce(:terms, :name) IS NULL".into(),
            },
            span = span.sql(&format!("{list}.at"), &format!("{list}.message")),
        );
        let read = move |db: &Connection| {
            let ((near, far), (terms, name)) = (span.bounds(), filter.search_values());
            let (at, id) = span.position.map(|(at, seq)| (at, seq.parse::<i64>().unwrap_or(0))).unzip();
            let values = named_params! {
                ":label": filter.leading_label(), ":terms": terms, ":name": name,
                ":near": near, ":far": far, ":at": at, ":id": id,
            };
            let is_wanted = |mail: &ListedMail| filter.shows(mail) && filter.admits(std::slice::from_ref(mail));
            let mut statement = db.prepare_cached(&sql)?;
            let mails = statement.query_map(values, listed)?.filter(|mail| mail.as_ref().map_or(true, is_wanted));
            mails.take(span.limit as usize + 1).collect()
        };
        self.db.read(read).await
    }

    /// Works like [`Self::list_mail`] for threads. Each comes with its update time, and its mail oldest first.
    pub(crate) async fn list_mail_threads(
        &self,
        filter: MailFilter,
        span: Span,
    ) -> Result<Vec<(i64, Vec<ListedMail>)>> {
        self.catch_up(&filter).await?;
        let sql = format!(
            "SELECT id, updated_at FROM threads WHERE (:label IS NULL OR EXISTS (
                 SELECT 1 FROM messages CROSS JOIN mail_labels ON message = seq WHERE thread = threads.id AND label = :label))
             AND {found} AND {span}",
            found = match filter.query {
                Some(_) => format!("id IN (SELECT thread FROM messages WHERE seq IN ({FOUND}))"),
                None => "coalesce(:terms, :name) IS NULL".into(),
            },
            span = span.sql("updated_at", "id"),
        );
        let read = move |db: &Connection| {
            let ((near, far), (terms, name), (at, id)) = (span.bounds(), filter.search_values(), span.position.unzip());
            let values = named_params! {
                ":label": filter.leading_label(), ":terms": terms, ":name": name,
                ":near": near, ":far": far, ":at": at, ":id": id,
            };
            let (mut statement, mut threads) = (db.prepare_cached(&sql)?, Vec::new());
            let mut rows = statement.query(values)?;
            while threads.len() <= span.limit as usize
                && let Some(row) = rows.next()?
            {
                let mut mails = in_thread(db, row.get_ref(0)?.as_str()?)?;
                mails.retain(|mail| filter.shows(mail));
                if filter.admits(&mails) {
                    threads.push((row.get(1)?, mails));
                }
            }
            Ok(threads)
        };
        self.db.read(read).await
    }

    /// Returns the thread's mail, oldest first.
    pub(crate) async fn mail_in(&self, thread: &str) -> Result<Vec<ListedMail>> {
        self.catch_up(&MailFilter::default()).await?;
        let thread = thread.to_owned();
        self.db.read(move |db| in_thread(db, &thread)).await
    }

    /// Finds a mail by its Message-ID, with or without angle brackets, or by the id of its record.
    pub(crate) async fn mail(&self, id: &str) -> Result<Option<ListedMail>> {
        self.catch_up(&MailFilter::default()).await?;
        let sql = format!(
            "SELECT {COLUMNS} FROM mail CROSS JOIN messages ON seq = message WHERE message_id NOT NULL AND message = coalesce(
                 (SELECT seq FROM messages WHERE id = ?1), (SELECT message FROM mail WHERE message_id = ?2))"
        );
        let values = [id.to_owned(), format!("<{}>", id.trim().trim_start_matches('<').trim_end_matches('>'))];
        Ok(self.db.read(move |db| db.rows(&sql, values, listed)).await?.pop())
    }

    /// Adds and removes labels. A label that is in both lists is removed.
    pub(crate) async fn relabel(&self, message_ids: Vec<String>, add: Vec<String>, remove: Vec<String>) -> Result<()> {
        self.catch_up(&MailFilter::default()).await?;
        let relabel = move |db: &Connection| {
            let these = "FROM mail WHERE message_id IN (SELECT value FROM json_each(?1))";
            let sql = format!(
                "INSERT OR IGNORE INTO mail_labels SELECT message, value, at FROM (SELECT * {these}), json_each(?2)"
            );
            db.run(&sql, [Json(&message_ids), Json(&add)])?;
            let sql = format!(
                "DELETE FROM mail_labels
                 WHERE message IN (SELECT message {these}) AND label IN (SELECT value FROM json_each(?2))"
            );
            db.run(&sql, [Json(&message_ids), Json(&remove)]).map(drop)
        };
        self.db.write(relabel).await
    }

    async fn catch_up(&self, filter: &MailFilter) -> Result<()> {
        if filter.query.is_some() {
            self.index_all().await?;
        }
        let sql = format!("SELECT 1 FROM messages WHERE {UNLISTED}");
        if self.db.look_up(|db| db.value::<bool>(&sql, [])).await?.is_some() {
            while self.db.write(list_more).await? == BATCH {}
        }
        Ok(())
    }
}

fn in_thread(db: &Connection, thread: &str) -> rusqlite::Result<Vec<ListedMail>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM messages CROSS JOIN mail ON message = seq
         WHERE thread = ? AND message_id NOT NULL ORDER BY messages.at, seq"
    );
    db.rows(&sql, [thread], listed)
}

fn listed(row: &Row) -> rusqlite::Result<ListedMail> {
    let (record, mut labels) = (record(row)?, sql::json::<Vec<String>>(row, 8)?);
    labels.extend(verdict(record.set_aside.as_deref(), &record.message).map(Into::into));
    Ok(ListedMail { record, seq: row.get(6)?, message_id: row.get(7)?, labels, send: row.get(9)? })
}

fn list_more(db: &Connection) -> rusqlite::Result<usize> {
    let sql = format!(
        "SELECT id, thread, direction, at, set_aside, content, seq FROM messages WHERE {UNLISTED} ORDER BY seq LIMIT {BATCH}"
    );
    let records = db.rows(&sql, [], |row| Ok((record(row)?, row.get::<_, i64>(6)?)))?;
    for (Record { id, direction, at, message, .. }, seq) in &records {
        let labels: &[&str] = match direction {
            _ if !is_listed(message) => &[],
            Direction::Inbound if message.kind == Kind::Bounce => &["received", "bounce"],
            Direction::Inbound => &["received", UNREAD],
            Direction::Outbound if message.external_id.is_some() => &["sent"],
            Direction::Outbound | Direction::Synthetic => &[],
        };
        // Anybody can reuse another mail's Message-ID. The first mail keeps it, and later ones get a generated id.
        let is_taken = db.value::<bool>("SELECT 1 FROM mail WHERE message_id = ?", [&message.external_id])?.is_some();
        let own = message.external_id.clone().filter(|own| !is_taken && !own.ends_with("@protege.invalid>"));
        let message_id = (!labels.is_empty()).then(|| own.unwrap_or(format!("<{id}@protege.invalid>")));
        db.run("INSERT INTO mail VALUES (?, ?, ?)", params![seq, message_id, at])?;
        for label in labels {
            db.run("INSERT INTO mail_labels VALUES (?, ?, ?)", params![seq, label, at])?;
        }
    }
    Ok(records.len())
}
