//! Finds the rules that match a message.

use chrono::{DateTime, Utc};
use mail_parser::MessageParser;

use super::file::{Hours, Rule};
use crate::envelope::Message;
use crate::gateway::Gateway;
use crate::persona::{BusinessHours, Persona};
use crate::store;
use crate::topics::Wording;

/// A language guess with less confidence than this is ignored, since guesses on short texts are unreliable.
const SURE_OF_LANGUAGE: f64 = 0.5;
const LANGUAGE_CHARS: usize = 2_000;

/// Returns the indexes in `rules` of the rules that match the message `id`.
pub async fn matching(
    gateway: &Gateway,
    persona: &Persona,
    rules: &[Rule],
    (id, thread): (&str, &str),
    (message, at): (&Message, DateTime<Utc>),
) -> store::Result<Vec<usize>> {
    if rules.is_empty() {
        return Ok(Vec::new());
    }
    let text = format!("{}\n{}", message.subject, message.own_words());
    let wording = Wording::new(&gateway.config.memory, &text);
    let raw = match rules.iter().any(|rule| !rule.header.is_empty()) {
        true => gateway.hub.original(id).await?.unwrap_or_default(),
        false => Vec::new(),
    };
    let head = MessageParser::new().default_header_text().parse_headers(&raw);
    let has_header = |(name, part): (&String, &String)| {
        let headers =
            head.iter().flat_map(|head| head.headers()).filter(|it| it.name().eq_ignore_ascii_case(name.trim()));
        headers
            .map(|it| it.value().as_text().unwrap_or_default().to_lowercase())
            .any(|it| it.contains(&part.trim().to_lowercase()))
    };
    let listed = |names: &[&str]| -> Vec<String> {
        let lists = message.headers.iter().filter(|(name, _)| names.contains(&&**name));
        lists.flat_map(|(_, list)| list.split(", ")).map(str::to_lowercase).collect()
    };
    let (sender, recipients) = (message.speaker.contact.label().to_lowercase(), listed(&["To", "Cc", "Delivered-To"]));
    let language = || {
        let guess = whatlang::detect(&text.chars().take(LANGUAGE_CHARS).collect::<String>());
        guess.filter(|guess| guess.confidence() >= SURE_OF_LANGUAGE).map(|guess| guess.lang())
    };
    let hours = || {
        let hours = persona.additions().business_hours.clone().unwrap_or_else(|| BusinessHours::usual(persona.zone()));
        if hours.include(at) { Hours::Open } else { Hours::Closed }
    };
    let (mut met, mut labels) = (Vec::new(), gateway.hub.desk_state(thread).await?.labels);
    for (n, rule) in rules.iter().enumerate() {
        let is_met = any(&rule.from, |it| names(it, &sender))
            && any(&rule.to, |it| recipients.iter().any(|recipient| names(it, recipient)))
            && any(&rule.tag, |it| listed(&["Plus-Tag"]).contains(it))
            && rule.header.iter().all(has_header)
            && any(&rule.words, |it| wording.has_phrase(it))
            && any(&rule.language, |it| language() == Some(*it))
            && any(&rule.has_label, |it| labels.contains(it))
            && rule.hours.is_none_or(|wanted| wanted == hours());
        // The topic is checked last, because it is the only slow condition.
        match &rule.topic {
            Some(topic) if is_met && wording.fit(topic).await.is_none() => {}
            _ if is_met => {
                met.push(n);
                labels.extend(rule.label.iter().cloned());
            }
            _ => {}
        }
    }
    Ok(met)
}

fn any<T>(condition: &[T], is_met: impl Fn(&T) -> bool) -> bool {
    condition.is_empty() || condition.iter().any(is_met)
}

/// Matches `address` against `pattern`: a full address (which covers its plus tags),
/// `name@` at any domain, or a domain with or without `@`.
fn names(pattern: &str, address: &str) -> bool {
    let (local, domain) = address.rsplit_once('@').unwrap_or_default();
    let (name, at) = pattern.rsplit_once('@').unwrap_or(("", pattern));
    let is_name = ["", "*", local, local.split('+').next().unwrap_or_default()].contains(&name);
    pattern == address || !domain.is_empty() && is_name && (at.is_empty() || at == domain)
}
