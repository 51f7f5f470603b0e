//! Detects when the default embedding model, which knows only English, is being used on another language.

use std::collections::HashMap;

use whatlang::Lang;

use super::Knowledge;
use crate::gateway::Gateway;
use crate::model::{Embedder, EmbeddingSettings, MULTILINGUAL_ENCODER};
use crate::persona::Persona;
use crate::store::{Direction, MailSearch};

const SAMPLE: usize = 50;
const SAMPLE_CHARS: usize = 1_000;

pub const SETTING: &str = "memory.embeddings.name";

/// Returns a warning if at least a tenth of the persona's articles or recent mail is not in English.
/// The warning reads like "Some of its mail is in German".
pub async fn other_than_english(gateway: &Gateway, persona: &Persona) -> Option<String> {
    let settings = &gateway.config.memory;
    let model = |settings| Embedder::new(settings).model_id();
    if !settings.vectors || model(&settings.embeddings) != model(&EmbeddingSettings::default()) {
        return None;
    }
    let files = Knowledge::glance(gateway, persona).await.statuses();
    let articles =
        files.iter().step_by(files.len() / SAMPLE + 1).filter_map(|file| Some(&*file.article.as_ref()?.text));
    if let Some(language) = commonest(articles) {
        return Some(format!("Some of its articles are in {language}"));
    }
    if !gateway.histories.personas().iter().any(|id| id == persona.id()) {
        return None;
    }
    let search = MailSearch { limit: SAMPLE as u32, ..MailSearch::default() };
    let mail = gateway.histories.of(persona.id()).await.ok()?.search(search, &gateway.hub.admins()).await.ok()?;
    let received = mail.iter().filter(|it| it.direction == Direction::Inbound && it.set_aside.is_none());
    commonest(received.map(|record| record.message.own_words())).map(|it| format!("Some of its mail is in {it}"))
}

pub fn advice() -> String {
    format!("set {SETTING} = {MULTILINGUAL_ENCODER:?} in protege.toml, and restart; that model is a download of 470 MB")
}

fn commonest<'a>(texts: impl Iterator<Item = &'a str>) -> Option<&'static str> {
    let (mut counts, mut all) = (HashMap::<Lang, usize>::new(), 0);
    for text in texts {
        let found = whatlang::detect(&text.chars().take(SAMPLE_CHARS).collect::<String>());
        all += 1;
        if let Some(found) = found.filter(|found| found.is_reliable() && found.lang() != Lang::Eng) {
            *counts.entry(found.lang()).or_default() += 1;
        }
    }
    let is_much = 10 * counts.values().sum::<usize>() >= all;
    counts.into_iter().max_by_key(|(_, count)| *count).filter(|_| is_much).map(|(language, _)| language.eng_name())
}
