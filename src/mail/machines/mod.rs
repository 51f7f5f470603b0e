//! Classifies mail as personal or automatic. Wording alone is never enough, because people write about bounces too.

mod bounce;
mod phrases;

use serde::{Deserialize, Serialize};

pub use self::bounce::{Bounce, BouncedRecipient};
use super::body::Body;
use super::head::Head;
use super::{subject, text};

/// How much of the text is searched for a mail server's phrases.
const OPENING_CHARS: usize = 1_500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Person,
    AutoReply,
    Bounce,
    Report,
    Bulk,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Person => "person",
            Self::AutoReply => "auto_reply",
            Self::Bounce => "bounce",
            Self::Report => "report",
            Self::Bulk => "bulk",
        }
    }
}

/// Returns the kind of automatic mail and the evidence for it, or `None` for a person's mail.
pub fn classify(head: &Head, subject: &str, body: &Body) -> Option<(Kind, String)> {
    let (name, address) = head.addresses("From").into_iter().next().unwrap_or_default();
    let evidence = Evidence {
        head,
        body,
        is_forward: subject::is_forward(subject),
        subject: subject.to_lowercase(),
        sender: role(&address),
        sender_name: role(&name.unwrap_or_default()),
        has_null_path: ["Return-Path", "From"].iter().filter_map(|name| head.text(name)).any(|path| is_null(&path)),
    };
    let as_kind = |kind| move |reason| (kind, reason);
    (evidence.report().map(as_kind(Kind::Report)))
        .or_else(|| evidence.bounce().map(as_kind(Kind::Bounce)))
        .or_else(|| evidence.auto_reply().map(as_kind(Kind::AutoReply)))
        .or_else(|| evidence.bulk().map(as_kind(Kind::Bulk)))
}

/// Works like [`classify`], for mail that a forwarder brought for `person` and that is no bounce, report or auto-reply.
/// It ignores list headers and a form's Auto-Submitted, because the forwarder added those.
pub fn classify_forwarded(head: &Head, person: &str, forwarder_is_author: bool) -> Option<(Kind, String)> {
    let is_set = |name: &&str| is_set(head, name);
    let is_form =
        forwarder_is_author && !["X-Original-Sender", "List-Id", "List-Post", "Mailing-List"].iter().any(is_set);
    let automatic =
        ["X-Cron-Env", "X-List-Administrivia"].into_iter().chain((!is_form).then_some("Auto-Submitted")).find(is_set);
    match role(person) {
        name if phrases::is_daemon(&name) => Some((Kind::Bounce, "comes from a mail server".into())),
        name if phrases::is_no_reply(&name) => Some((Kind::Bulk, "comes from a no-reply address".into())),
        _ => automatic.map(|name| (Kind::Bulk, format!("has the header {name}"))),
    }
}

/// Returns whether the address is a no-reply address.
pub fn is_no_reply(address: &str) -> bool {
    phrases::is_no_reply(&role(address))
}

fn is_set(head: &Head, name: &str) -> bool {
    head.keyword(name).is_some_and(|value| !matches!(&*value, "no" | "false"))
}

/// Returns the letters of the local part in lower case, so that `No_Reply+7@…` becomes `noreply`.
fn role(address: &str) -> String {
    let local = address.split(['@', '+']).next().unwrap_or_default();
    local.chars().filter(|c| c.is_alphabetic()).flat_map(char::to_lowercase).collect()
}

fn is_null(path: &str) -> bool {
    path.ends_with("<>") || role(path) == "mailerdaemon"
}

fn opening(body: &Body) -> String {
    text::one_line(&text::shortened(&body.own, OPENING_CHARS)).to_lowercase()
}

struct Evidence<'a> {
    head: &'a Head<'a>,
    body: &'a Body,
    is_forward: bool,
    subject: String,
    sender: String,
    sender_name: String,
    has_null_path: bool,
}

impl Evidence<'_> {
    fn field(&self, names: &[&str]) -> Option<String> {
        names.iter().find(|name| is_set(self.head, name)).map(|name| format!("has the header {name}"))
    }

    fn keyword(&self, name: &str, values: &[&str]) -> Option<String> {
        let value = self.head.keyword(name).filter(|value| values.contains(&value.as_str()))?;
        Some(format!("has {name}: {value}"))
    }

    fn is_report_type(&self) -> bool {
        self.head.keyword("Content-Type").is_some_and(|value| value == "multipart/report")
    }

    /// Returns whether the mail has such a report part and also looks like a server's, since a person may forward one.
    fn has_part(&self, ending: &str) -> bool {
        let is_from_server = || self.is_daemon() || self.is_postmaster() || self.is_program();
        let is_titled = || phrases::any_starts(phrases::BOUNCE_SUBJECTS, &self.subject);
        self.body.reports.iter().any(|(media_type, _)| media_type.ends_with(ending))
            && (self.is_report_type() || is_from_server() || is_titled())
    }

    fn is_daemon(&self) -> bool {
        phrases::is_daemon(&self.sender) || phrases::is_daemon(&self.sender_name)
    }

    /// Returns whether the sender is a postmaster. Unlike a daemon, a postmaster may be a person.
    fn is_postmaster(&self) -> bool {
        self.sender == "postmaster" || matches!(&*self.sender_name, "postmaster" | "mailadministrator")
    }

    /// Returns whether some program sent the mail, not necessarily a mail server.
    fn is_program(&self) -> bool {
        self.has_null_path || self.is_unanswerable() || self.field(&["Auto-Submitted"]).is_some()
    }

    fn is_unanswerable(&self) -> bool {
        phrases::is_no_reply(&self.sender) && !self.has_reply_address()
    }

    fn has_reply_address(&self) -> bool {
        self.head.mailboxes("Reply-To").iter().any(|mailbox| !is_no_reply(mailbox.address.as_str()))
    }

    fn has_bounce_subject(&self) -> bool {
        phrases::any_in(phrases::BOUNCE_SUBJECTS, &self.subject)
    }

    fn report(&self) -> Option<String> {
        let is_feedback = self.body.reports.iter().any(|(media_type, _)| media_type.ends_with("feedback-report"));
        let encloses_mail = !self.body.enclosed.is_empty();
        let reason = if (is_feedback && !self.is_forward)
            || (encloses_mail && self.subject.starts_with("complaint about message from"))
        {
            "is an abuse report"
        } else if self.has_part("disposition-notification") {
            "is a read receipt"
        } else if self.has_part("delivery-status") {
            return bounce::is_success(self.body).then(|| "is a notice of successful delivery".into());
        } else if self.subject.trim_start_matches("[preview] ").starts_with("report domain:") {
            "is a DMARC or TLS report"
        } else if self.is_report_type() && !self.head.text("Content-Type")?.to_lowercase().contains("delivery-status") {
            return (!self.is_daemon() && !self.has_bounce_subject()).then(|| "is a multipart/report".into());
        } else {
            return None;
        };
        Some(reason.into())
    }

    fn bounce(&self) -> Option<String> {
        if self.has_part("delivery-status") || self.is_report_type() {
            return Some("is a delivery status notification".into());
        }
        if let Some(reason) = self.field(&["X-Failed-Recipients"]).filter(|_| !self.is_forward) {
            return Some(reason);
        }
        if self.is_daemon() {
            return Some("comes from a mail server".into());
        }
        let sounds_failed = || phrases::any_in(phrases::BOUNCE_TEXTS, &opening(self.body));
        let signs = || [self.has_bounce_subject(), sounds_failed(), bounce::has_server_detail(self.body)];
        let count = || signs().into_iter().filter(|&sign| sign).count();
        let is_bounce = if self.is_forward || self.vacation_subject().is_some() {
            false
        } else if self.is_postmaster() {
            count() >= 1
        } else if self.is_program() {
            count() >= 2 || (self.has_null_path && phrases::any_starts(phrases::BOUNCE_SUBJECTS, &self.subject))
        } else {
            // Mail from an ordinary address is a bounce only if the subject, first line and details all look like one.
            let first_line = self.body.own.lines().find(|line| line.contains(char::is_alphabetic)).unwrap_or_default();
            phrases::any_starts(phrases::BOUNCE_SUBJECTS, &self.subject)
                && phrases::any_in(phrases::BOUNCE_TEXTS, &text::shortened(first_line, 200).to_lowercase())
                && !opening(self.body).contains('?')
                && bounce::has_server_detail(self.body)
        };
        is_bounce.then(|| "reads as a mail server's failure notice".into())
    }

    fn vacation_subject(&self) -> Option<String> {
        let prefix = subject::prefix(&self.subject)?;
        // A person may announce an absence with the same words, so those count only in a reply.
        let is_answer = self.head.raw("In-Reply-To").is_some() || self.head.raw("References").is_some();
        (phrases::AUTO_REPLY_PREFIXES.split('|').any(|known| prefix == known)
            || (is_answer && phrases::ABSENCE_PREFIXES.split('|').any(|known| prefix == known)))
        .then(|| format!("has a subject that starts with \"{prefix}:\""))
    }

    fn auto_reply(&self) -> Option<String> {
        self.keyword("Auto-Submitted", &["auto-replied"])
            .or_else(|| self.field(&["X-Autoreply", "X-Autorespond", "X-Autoresponder", "X-Autoreply-From"]))
            .or_else(|| self.field(&["X-Mail-Autoreply", "X-Vacation", "X-FC-MachineGenerated"]))
            .or_else(|| self.keyword("Precedence", &["auto_reply", "auto-reply"]))
            .or_else(|| self.keyword("X-Precedence", &["auto_reply"]))
            .or_else(|| self.keyword("X-Apple-Action", &["vacation"]))
            .or_else(|| self.keyword("X-Autogenerated", &["reply"]))
            .or_else(|| self.keyword("X-Post-MessageClass", &["9"]))
            .or_else(|| self.vacation_subject())
            .or_else(|| self.has_null_path.then(|| "has an empty return path".into()))
    }

    fn bulk(&self) -> Option<String> {
        self.field(&["Auto-Submitted"])
            .or_else(|| self.keyword("Precedence", &["bulk", "junk", "list"]))
            .or_else(|| self.field(&["List-Unsubscribe", "List-Id", "List-Post", "Mailing-List", "X-MLServer"]))
            .or_else(|| self.field(&["X-Mailman-Version", "X-List-Administrivia", "X-Cron-Env"]))
            .or_else(|| self.is_unanswerable().then(|| "comes from a no-reply address and has no Reply-To".into()))
    }
}
