//! One knowledge file, as Markdown.

use url::Url;

use crate::model::estimate_tokens;

/// The tokens taken by the tags around an article.
const TAG_TOKENS: usize = 10;

pub struct Article {
    /// The file's path within `knowledge/`.
    pub name: String,
    /// The article's public URL, from its front matter.
    pub url: Option<Url>,
    pub text: String,
    /// The estimated tokens that the article takes in a prompt, including its tags.
    pub tokens: usize,
    pub words: usize,
}

impl Article {
    pub fn new(name: String, text: &str) -> Self {
        let parts = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
        let (front_matter, body) = parts.unwrap_or_default();
        let value = |line: &str| {
            let (key, value) = line.split_once(':')?;
            value
                .trim()
                .trim_matches(['"', '\''])
                .parse::<Url>()
                .ok()
                .filter(|_| key.trim().eq_ignore_ascii_case("url"))
        };
        let url = front_matter.lines().find_map(value).filter(|url| matches!(url.scheme(), "http" | "https"));
        let text = if url.is_some() && front_matter.trim().lines().count() == 1 { body } else { text }.trim();
        let beside = estimate_tokens(&name) + url.as_ref().map_or(0, |url| estimate_tokens(url.as_str()));
        let words = text.split_whitespace().filter(|word| word.contains(char::is_alphanumeric)).count();
        Self { words, tokens: estimate_tokens(text) + beside + TAG_TOKENS, name, url, text: text.into() }
    }
}
