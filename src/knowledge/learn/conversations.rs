//! Groups past mail into the conversations that a team answered, and removes the customers' names and addresses.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use mail_parser::mailbox::mbox::MessageIterator;
use regex::{Captures, Regex};

use crate::mail::substance;
use crate::mail::{self, Kind, Mailbox};

const MAIL_CHARS: usize = 2_500;
const MAILS_EACH: usize = 6;
const MAX_MAIL_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct PastMail(Vec<Letter>);

struct Letter {
    thread: String,
    date: Option<DateTime<Utc>>,
    from: Mailbox,
    to: Vec<Mailbox>,
    is_reply: bool,
    subject: String,
    own: String,
    /// The quoted text. In a Sent folder, this is the only record of the customer's question.
    quoted: String,
}

pub struct PastExchange {
    pub from: postal::address::Address,
    pub subject: String,
    /// Questions with their answers. The last pair is this exchange.
    pub turns: Vec<(String, String)>,
}

pub struct Conversation {
    pub text: String,
    /// The words of the customers' names, and their addresses in lower case.
    customers: HashSet<String>,
}

impl PastMail {
    /// Reads an mbox, a single mail, or a folder of either, such as a Maildir.
    pub fn read(path: &Path) -> Result<Self> {
        let mut all = Self::default();
        for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
            let entry = entry.map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display()))?;
            if entry.path().is_file() {
                all.add_file(entry.path()).with_context(|| format!("cannot read {}", entry.path().display()))?;
            }
        }
        Ok(all)
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let mut file = BufReader::new(fs::File::open(path)?);
        let start = file.fill_buf()?;
        let skipped = start.len() - start.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(start).trim_ascii_start().len();
        file.consume(skipped);
        if file.buffer().starts_with(b"From ") {
            for message in MessageIterator::new(file) {
                self.add(message?.contents());
            }
        } else if path.metadata()?.len() <= MAX_MAIL_BYTES {
            self.add(fs::read(path)?.get(skipped..).unwrap_or_default());
        }
        Ok(())
    }

    pub fn add(&mut self, raw: &[u8]) {
        let Ok(mail) = mail::read(&postal::wire::with_crlf(raw)) else { return };
        let (Some(from), Kind::Person) = (mail.from, mail.kind) else { return };
        let start = |text: &str| text.chars().take(MAIL_CHARS).collect::<String>();
        let own = mail::unquoted(&mail.subject, &mail.new_text);
        let own_lines: HashSet<_> = own.lines().collect();
        let quoted: Vec<_> = mail.text.lines().filter(|line| !own_lines.contains(line.trim())).collect();
        self.0.push(Letter {
            thread: mail.references.first().cloned().or(mail.message_id).unwrap_or_else(|| self.0.len().to_string()),
            is_reply: mail.in_reply_to.is_some() || mail::reply_subject(&mail.subject) == mail.subject,
            quoted: start(&quoted.join("\n")),
            own: start(&substance(&own)),
            to: [mail.to, mail.cc].concat(),
            date: mail.date,
            subject: mail.subject,
            from,
        });
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Guesses the team: the address that has replied to the most distinct people.
    pub fn likely_team(&self) -> Vec<String> {
        let mut answered = HashMap::<_, HashSet<_>>::new();
        for letter in self.0.iter().filter(|letter| letter.is_reply) {
            let to = letter.to.iter().map(|to| to.address.folded());
            answered.entry(letter.from.address.folded().to_string()).or_default().extend(to);
        }
        Vec::from_iter(answered.into_iter().max_by_key(|(from, to)| (to.len(), from.clone())).map(|(from, _)| from))
    }

    /// Returns the threads that the team replied in, latest first. Each has its oldest mail first.
    fn answered_threads(&self, team: &[String]) -> Vec<Vec<&Letter>> {
        let mut threads = HashMap::<_, Vec<_>>::new();
        self.0.iter().for_each(|letter| threads.entry(&letter.thread).or_default().push(letter));
        let mut threads: Vec<_> = threads.into_values().collect();
        threads.iter_mut().for_each(|letters| letters.sort_by_key(|letter| letter.date));
        threads.retain(|letters| letters.iter().any(|letter| letter.is_reply && is_in(team, &letter.from)));
        threads.sort_by_key(|letters| std::cmp::Reverse(letters.last().map(|last| (last.date, &last.thread))));
        threads
    }

    /// Returns each customer mail that is directly followed by a team mail, starting with the latest conversation.
    pub fn exchanges(&self, team: &[String]) -> Vec<PastExchange> {
        let mut exchanges = Vec::new();
        for letters in self.answered_threads(team) {
            let mut earlier = Vec::new();
            for pair in letters.windows(2).filter(|pair| !is_in(team, &pair[0].from) && is_in(team, &pair[1].from)) {
                let (from, subject) = (pair[0].from.address.clone(), pair[0].subject.clone());
                earlier.push((pair[0].own.clone(), pair[1].own.clone()));
                exchanges.push(PastExchange { from, subject, turns: earlier.clone() });
            }
        }
        exchanges
    }

    /// Returns the anonymised conversations that `team` answered, latest first.
    pub fn answered_by(self, team: &[String]) -> Vec<Conversation> {
        let is_team = |who: &Mailbox| is_in(team, who);
        let threads = self.answered_threads(team);
        let conversation = |letters: Vec<&Letter>| {
            let people =
                letters.iter().flat_map(|letter| letter.to.iter().chain([&letter.from])).filter(|who| !is_team(who));
            let marks = |who: &Mailbox| {
                let words = who.name.iter().flat_map(|name| name.split(|c: char| !c.is_alphabetic()));
                let words = words.filter(|word| word.chars().count() > 1 && word.starts_with(char::is_uppercase));
                words.map(String::from).chain([who.address.as_str().to_lowercase()]).collect::<Vec<_>>()
            };
            let mut text = String::new();
            for (n, Letter { from, subject, own, quoted, date, .. }) in letters.iter().take(MAILS_EACH).enumerate() {
                text.extend((n == 0).then(|| format!("Subject: {subject}\n")));
                text.extend(
                    (n == 0 && is_team(from) && !quoted.is_empty())
                        .then(|| format!("Customer, as quoted:\n{quoted}\n")),
                );
                let (who, when) =
                    (if is_team(from) { "Team" } else { "Customer" }, date.map(|it| it.format(", %F").to_string()));
                text += &format!("{who}{}:\n{own}\n", when.unwrap_or_default());
            }
            let whole = Conversation { text: text.replace('<', "‹"), customers: people.flat_map(marks).collect() };
            Conversation { text: without_customers(&whole.text, std::slice::from_ref(&whole)), ..whole }
        };
        threads.into_iter().map(conversation).collect()
    }
}

fn is_in(team: &[String], who: &Mailbox) -> bool {
    let names = [who.address.as_str(), who.address.domain()];
    team.iter().any(|member| names.iter().any(|it| it.eq_ignore_ascii_case(member.trim().trim_start_matches('@'))))
}

pub fn without_customers(text: &str, conversations: &[Conversation]) -> String {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\w.+-]+@[\w-]+(\.[\w-]+)+|\w+").expect("the pattern is valid"));
    let replacement = |found: &Captures<'_>| {
        let word = if found[0].contains('@') { found[0].to_lowercase() } else { found[0].into() };
        if conversations.iter().any(|it| it.customers.contains(&word)) {
            "[customer]".into()
        } else {
            found[0].to_owned()
        }
    };
    WORD.replace_all(text, replacement).into()
}
