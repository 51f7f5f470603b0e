//! Reads the header fields that show how a mail got here.

use chrono::{DateTime, Utc};

use super::head::{self, Head};
use super::{Kind, Mail, Mailbox, machines};

pub struct RoutingHeaders<'a>(Head<'a>);

impl<'a> RoutingHeaders<'a> {
    pub fn of(raw: &'a [u8]) -> Self {
        Self(Head::split(raw).map_or(Head { fields: Vec::new() }, |(head, _)| head))
    }

    pub fn mailboxes(&self, name: &str) -> Vec<Mailbox> {
        self.0.mailboxes(name)
    }

    /// Returns whether the field is present and not empty. Its value need not be valid.
    pub fn has(&self, name: &str) -> bool {
        self.0.raw(name).is_some_and(|value| !value.trim_ascii().is_empty())
    }

    /// Returns the time of the newest Received field, which comes from our server, our relay or the mailbox's provider.
    pub fn received_at(&self) -> Option<DateTime<Utc>> {
        head::date(self.0.raw("Received")?.rsplit(|byte| *byte == b';').next()?)
    }

    /// Reclassifies the mail as if `person` had sent it, ignoring the headers that the forwarder added.
    pub fn classify_forwarded(&self, mail: &mut Mail, person: &Mailbox, forwarder_is_author: bool) {
        if matches!(mail.kind, Kind::Person | Kind::Bulk) {
            let (kind, reason) =
                machines::classify_forwarded(&self.0, person.address.as_str(), forwarder_is_author).unzip();
            (mail.kind, mail.reason) = (kind.unwrap_or(Kind::Person), reason);
        }
    }
}
