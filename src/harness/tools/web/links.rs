//! Decides which URLs a run may fetch. A URL that the model composes could leak private data in its path or query.

use linkify::{LinkFinder, LinkKind};
use serde_json::Value;
use url::{Position, Url};

use crate::harness::tools::Invocation;
use crate::knowledge::Article;
use crate::store::{CallStatus, ToolEvent};

pub async fn is_given(call: &Invocation<'_>, url: &Url) -> bool {
    let persona = call.run.persona;
    let in_message = call.background.speakers_messages(call.run).any(|message| {
        let attached = message.attachments.iter().filter_map(|file| file.text.as_ref());
        [&message.subject, &message.text].into_iter().chain(attached).any(|text| stands_in(text, url, true))
    });
    in_message
        || in_results(&call.background.events, url)
        || stands_in(&persona.personality(), url, true)
        || call.run.knowledge().await.is_ok_and(|knowledge| knowledge.any(|article| is_named_by(article, url)))
}

fn is_named_by(article: &Article, url: &Url) -> bool {
    article.url.as_ref() == Some(url) || stands_in(&article.text, url, true)
}

/// Returns whether a tool result contains `url`. A result that may only echo the model's own arguments does not count.
fn in_results(events: &[ToolEvent], url: &Url) -> bool {
    let not_yet_written = |event: &&ToolEvent| event.tool == super::FETCH || !mentions(&event.arguments, url);
    events.iter().take_while(not_yet_written).any(|ToolEvent { result, .. }| {
        result.status == CallStatus::Done && !result.self_made && stands_in(&result.text, url, false)
    })
}

fn mentions(arguments: &Value, url: &Url) -> bool {
    match arguments {
        Value::String(text) => stands_in(text, url, false),
        Value::Array(items) => items.iter().any(|item| mentions(item, url)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, url)),
        _ => false,
    }
}

/// Returns whether `text` contains the whole `url`. With `as_typed`, a link like `example.org/prices` counts too.
fn stands_in(text: &str, url: &Url, as_typed: bool) -> bool {
    let is_same = |found: Url| found[..Position::AfterQuery] == url[..Position::AfterQuery];
    let mut finder = LinkFinder::new();
    finder.url_must_have_scheme(!as_typed).links(text).filter(|link| *link.kind() == LinkKind::Url).any(|link| {
        let with_scheme = format!("{}://{}", url.scheme(), link.as_str());
        [link.as_str(), &with_scheme].into_iter().filter_map(|link| link.parse().ok()).any(is_same)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_must_stand_whole() {
        let text = "See <https://a.example/one?x=1>, [two](http://b.example/two_(2)) and www.c.example/three.";
        let stands = |url: &str| stands_in(text, &url.parse().unwrap(), true);
        for url in ["https://A.example/one?x=1#top", "http://b.example/two_(2)", "https://www.c.example/three"] {
            assert!(stands(url), "{url}");
        }
        let changed = "https://a.example/one https://a.example/one?x=12 https://a.example/ https://u@a.example/one?x=1
            https://x.a.example/one?x=1 https://a.example:81/one?x=1 https://c.example/three";
        for url in changed.split_whitespace() {
            assert!(!stands(url), "{url}");
        }
    }
}
