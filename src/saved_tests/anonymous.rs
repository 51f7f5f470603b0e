//! Takes out of a conversation what can be recognised as its customer's own.

use std::collections::HashMap;

use super::ANYONE;
use crate::checks::{Detail, Kind, details};
use crate::envelope::Message;
use crate::mail::substance;

/// A number of so many digits is an order's, an account's or a postcode.
const IDENTIFYING_DIGITS: usize = 4;

/// The same detail gets the same stand-in wherever it stands.
#[derive(Default)]
pub struct Anonymiser {
    details: HashMap<String, String>,
    names: Vec<String>,
}

impl Anonymiser {
    /// `message` is one that a customer has written.
    pub fn learn(&mut self, message: &Message) {
        let local = message.speaker.contact.address().split('@').next().unwrap_or_default();
        let (text, named) = (message.own_words(), message.speaker.name.as_deref().unwrap_or_default());
        // What is cut as a signature has their name too, if the address does not.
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

    /// Also without its greeting and its signature.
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
