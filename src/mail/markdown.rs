//! Renders a model's Markdown as the plain and HTML bodies of a mail.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

fn parser(source: &str) -> Parser<'_> {
    Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

fn is_safe(url: &str) -> bool {
    url.split_once(':').is_some_and(|(scheme, _)| matches!(&*scheme.to_ascii_lowercase(), "http" | "https" | "mailto"))
}

/// Returns the source without the marks that read badly as plain text: `**`, `#`, backslashes and link brackets.
pub fn to_text(source: &str) -> String {
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    // Where the last event ended, and the targets of the open links.
    let (mut end, mut links) = (0, Vec::new());
    for (event, range) in parser(source).into_offset_iter() {
        let written = source.get(range.clone()).unwrap_or_default();
        let mut drop_start = |length| edits.push((range.start..range.start + length, String::new()));
        match event {
            Event::Start(Tag::Strong) if written.starts_with("**") => drop_start(2),
            Event::Start(Tag::Heading { .. }) if written.trim_start_matches('#').starts_with(' ') => {
                drop_start(written.len() - written.trim_start_matches('#').trim_start_matches(' ').len());
            }
            Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
                let opening = written.find('[').filter(|_| link_type == LinkType::Inline).map(|at| at + 1);
                opening.into_iter().for_each(drop_start);
                end = range.start + opening.unwrap_or(0);
                links.push(opening.map(|_| (dest_url, end)));
                continue;
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                if let Some((url, start)) = links.pop().flatten() {
                    let label = source.get(start..end).unwrap_or_default();
                    let is_news = is_safe(&url) && label != url.trim_start_matches("mailto:");
                    edits.push((end..range.end, if is_news { format!(" ({url})") } else { String::new() }));
                }
            }
            Event::End(TagEnd::Strong) if written.starts_with("**") => {
                edits.push((range.end.saturating_sub(2)..range.end, String::new()));
            }
            Event::Text(_) if range.start > end && source.get(range.start - 1..range.start) == Some("\\") => {
                edits.push((range.start - 1..range.start, String::new()));
            }
            Event::Start(_) => continue,
            _ => {}
        }
        end = range.end;
    }
    let (mut text, mut copied) = (String::with_capacity(source.len()), 0);
    for (range, replacement) in edits {
        if let Some(kept) = source.get(copied..range.start) {
            text.extend([kept, &replacement]);
            copied = range.end;
        }
    }
    text + source.get(copied..).unwrap_or_default()
}

pub fn to_html(source: &str) -> String {
    format!("<!DOCTYPE html>\n<html><body>\n{}</body></html>\n", to_fragment(source))
}

/// Renders HTML. Raw HTML is escaped, links need a safe scheme, and images become links so that nothing is fetched.
pub fn to_fragment(source: &str) -> String {
    let mut links_kept = Vec::new();
    let events = parser(source).flat_map(|event| match event {
        Event::Start(Tag::HtmlBlock) => vec![Event::Start(Tag::Paragraph)],
        Event::End(TagEnd::HtmlBlock) => vec![Event::End(TagEnd::Paragraph)],
        Event::Html(line) => vec![Event::Text(line), Event::HardBreak],
        Event::InlineHtml(html) => vec![Event::Text(html)],
        // Keep single line breaks, because addresses and signatures in a mail depend on them.
        Event::SoftBreak => vec![Event::HardBreak],
        Event::Start(Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id }) => {
            let keep = link_type == LinkType::Email || is_safe(&dest_url);
            links_kept.push(keep);
            Vec::from_iter(keep.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id })))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            Vec::from_iter((links_kept.pop() == Some(true)).then_some(Event::End(TagEnd::Link)))
        }
        other => vec![other],
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}
