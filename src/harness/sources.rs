//! Selects the part of a persona's knowledge that a run is shown.

use std::sync::Arc;

use super::Context;
use super::conversation::defuse;
use crate::envelope::Message;
use crate::knowledge::{Article, Excerpts, FIRST_FILE, Question};
use crate::mail;
use crate::model::Document;
use crate::store::{self, Direction, LayerText, Record, Trace};

/// The names of the two knowledge layers in a prompt.
pub const KNOWLEDGE: &str = "knowledge";
pub const PASSAGES: &str = "passages";
/// Excerpts get the budget divided by this, or `LEAST_EXCERPT_TOKENS` if that is more. Further ones mostly add noise.
const EXCERPTS_SHARE: usize = 6;
const LEAST_EXCERPT_TOKENS: usize = 600;
const ONLY_EXCERPTS: &str = "These are only excerpts of your knowledge, best match first. \
    If they do not answer the message, use `search_knowledge` before you say that you don't know. \
    You may link a page's url.\n\n";
pub(super) const NOTHING_FOUND: &str = "Nothing was found.";
pub(super) const NO_EXCERPTS: &str = "Your knowledge is too large to show, and no excerpt of it matched this message. \
    You can look for more with `search_knowledge`.\n\n";
const OPENING: &str = "<knowledge file=";

#[derive(Default)]
pub struct Sources {
    /// The text shown to every sender: all public files if they fit, or else `FIRST_FILE` if it fits half the budget.
    pub stable: String,
    /// The text that depends on the message or on who reads the reply.
    pub chosen: String,
    pub documents: Vec<Document>,
    /// True if some of the text is restricted to certain roles.
    pub is_private: bool,
}

impl Sources {
    pub async fn select(run: &Context<'_>, history: &[Record], budget: usize) -> store::Result<Self> {
        let (knowledge, mut sources) = (Arc::new(run.knowledge().await?), Self::default());
        let is_limited = |article: &Article| !knowledge.roles_for(&article.name).is_empty();
        if let Some(all) = knowledge.whole(budget) {
            all.iter()
                .for_each(|article| sources.add(article, &article.text, is_limited(article), !is_limited(article)));
            return Ok(sources);
        }
        let first = knowledge.article(FIRST_FILE).filter(|first| first.tokens <= budget / 2 && !is_limited(first));
        first.iter().for_each(|first| sources.add(first, &first.text, false, true));
        let left = budget - first.as_ref().map_or(0, |first| first.tokens);
        let room = left.min(LEAST_EXCERPT_TOKENS.max(budget / EXCERPTS_SHARE));
        let question = question(&run.envelope.message, history);
        let found = run.search_knowledge(&knowledge, question, room, first.map(|_| FIRST_FILE)).await;
        sources.chosen += if found.is_empty() { NO_EXCERPTS } else { ONLY_EXCERPTS };
        found.iter().for_each(|it| sources.add(&it.article, &joined(it), is_limited(&it.article), false));
        Ok(sources)
    }

    fn add(&mut self, article: &Article, text: &str, is_private: bool, is_stable: bool) {
        *(if is_stable { &mut self.stable } else { &mut self.chosen }) += &tagged(article, text);
        self.documents.push(Document { name: article.name.clone(), text: text.into() });
        self.is_private |= is_private;
    }
}

fn question(message: &Message, history: &[Record]) -> Question {
    // A forwarded mail may contain nothing that its sender wrote, so the whole text is the fallback.
    let words = |message: &Message| {
        let own = Some(mail::unquoted(&message.subject, message.own_words())).filter(|own| !own.trim().is_empty());
        own.unwrap_or_else(|| message.text.clone())
    };
    let latest = |is_ours: bool| history.iter().rfind(|record| (record.direction == Direction::Outbound) == is_ours);
    let [asked, answered] =
        [false, true].map(|is_ours| latest(is_ours).map(|it| words(&it.message)).unwrap_or_default());
    Question::of_mail(&message.subject, &words(message), [&asked, &answered])
}

/// Joins the passages, omitting headings that a passage shares with the previous one.
pub(crate) fn joined(Excerpts { passages, .. }: &Excerpts) -> String {
    let befores = [""].into_iter().chain(passages.iter().map(String::as_str));
    let without_shared = |(passage, before): (&String, &str)| {
        let shared = passage.lines().zip(before.lines()).take_while(|(a, b)| a == b && a.starts_with('#')).count();
        passage.lines().skip(shared).collect::<Vec<_>>().join("\n")
    };
    passages.iter().zip(befores).map(without_shared).collect::<Vec<_>>().join("\n\n[…]\n\n")
}

pub(super) fn tagged(Article { name, url, .. }: &Article, text: &str) -> String {
    let url = url.as_ref().map(|url| format!(" url={:?}", url.as_str())).unwrap_or_default();
    format!("{OPENING}{:?}{url}>\n{}\n</knowledge>\n\n", defuse(name), defuse(text.trim()))
}

/// Returns the knowledge files in a recorded prompt, each with the text that was shown.
pub(crate) fn shown_in(trace: &Trace) -> Vec<Document> {
    let layers = trace.layers.iter().filter(|layer| [KNOWLEDGE, PASSAGES].contains(&&*layer.name));
    let texts = layers.filter_map(|layer| if let LayerText::Shared(text) = &layer.text { Some(text) } else { None });
    texts.flat_map(|text| tagged_in(text)).collect()
}

pub(super) fn tagged_in(text: &str) -> Vec<Document> {
    let document = |block: &str| {
        let (attributes, rest) = block.split_once(">\n")?;
        let name = serde_json::Deserializer::from_str(attributes).into_iter::<String>().next()?;
        let name = name.unwrap_or_else(|_| attributes.trim_matches('"').into());
        Some(Document { name, text: rest.split("</knowledge>").next()?.trim().into() })
    };
    text.split(OPENING).skip(1).filter_map(document).collect()
}
