//! Removes the details that could identify a customer from a conversation.

use std::collections::HashMap;

use super::ANYONE;
use crate::checks::{Detail, Kind, details};
use crate::envelope::Message;
use crate::mail::substance;

/// A number with at least this many digits is taken for an order number, an account number or a postcode.
const IDENTIFYING_DIGITS: usize = 4;

/// Replaces identifying details. A detail gets the same placeholder wherever it occurs.
#[derive(Default)]
pub struct Anonymiser {
    details: HashMap<String, String>,
    names: Vec<String>,
}

impl Anonymiser {
    /// Collects the names and details to replace from a customer's `message`.
    pub fn learn(&mut self, message: &Message) {
        let local = message.speaker.contact.address().split('@').next().unwrap_or_default();
        let (text, named) = (message.own_words(), message.speaker.name.as_deref().unwrap_or_default());
        // The signature is searched too, since it may give a name that the address does not.
        let core = substance(text);
        let signed = text
            .lines()
            .rev()
            .map(str::trim)
            .find(|line| !line.is_empty())
            .filter(|line| !core.contains(line) && line.split(' ').count() <= 3);
        let names = [named, local, signed.unwrap_or_default()]
            .into_iter()
            .flat_map(|name| name.split(|c: char| !c.is_alphabetic()));
        self.names.extend(names.filter(|name| name.chars().count() > 2).map(str::to_lowercase));
        let all = format!("{}\n{text}\n{}", message.subject, message.speaker.contact.address());
        for Detail { place, kind } in details(&all) {
            let (written, n) = (all.get(place).unwrap_or_default(), self.details.len());
            let stand_in = match kind {
                Kind::MailAddress => ANYONE.into(),
                Kind::Phone => format!("+1 202 555 01{n:02}"),
                Kind::Code => format!("CODE{n}"),
                Kind::Link => "https://example.org/".into(),
                Kind::Figure(_)
                    if written.len() >= IDENTIFYING_DIGITS && written.bytes().all(|it| it.is_ascii_digit()) =>
                {
                    format!("9000{n}")
                }
                Kind::Figure(_) => continue,
            };
            self.details.entry(written.to_lowercase()).or_insert(stand_in);
        }
    }

    /// Returns `text` with names and details replaced, and without its greeting and signature.
    pub fn clean(&self, text: &str) -> String {
        let mut text = substance(text);
        for Detail { place, .. } in details(&text).into_iter().rev() {
            if let Some(stand_in) =
                text.get(place.clone()).and_then(|written| self.details.get(&written.to_lowercase()))
            {
                text.replace_range(place, stand_in);
            }
        }
        let piece = |piece: &str| {
            let word = piece.trim_end_matches(|c: char| !c.is_alphabetic());
            let is_name = word.starts_with(char::is_uppercase) && self.names.contains(&word.to_lowercase());
            if is_name { piece.replacen(word, "Alex", 1) } else { piece.into() }
        };
        text.split_inclusive(|c: char| !c.is_alphabetic()).map(piece).collect::<String>().replace("Alex Alex", "Alex")
    }
}
