//! Parses the `key: value` lines between two `---`. YAML is not used because it rejects an unquoted `*/5 * * * *`.

/// A line number, and what is wrong there.
pub type Fault = (usize, String);

pub struct Entry {
    pub line: usize,
    /// The key in lower case, with `-` replaced by `_`.
    pub key: String,
    /// A list's items are joined with commas.
    pub value: String,
}

/// Splits `text` into its front matter entries and the body below them.
pub fn split(text: &str) -> Result<(Vec<Entry>, String), Fault> {
    let mut lines = (1..).zip(text.lines());
    let (opening, first) = lines.find(|(_, line)| !line.trim().is_empty()).unwrap_or((1, ""));
    if first.trim() != "---" {
        return Err((opening, "the file must begin with front matter: a line ---, then schedule: …, then ---".into()));
    }
    let mut entries: Vec<Entry> = Vec::new();
    while let Some((line, content)) = lines.next() {
        let content = content.trim();
        if content == "---" {
            return Ok((entries, lines.map(|(_, line)| line).collect::<Vec<_>>().join("\n").trim().into()));
        } else if let (Some(item), Some(list)) = (content.strip_prefix("- "), entries.last_mut()) {
            list.value += &format!(",{}", scalar(item).map_err(|fault| (line, fault))?);
        } else if !content.is_empty() && !content.starts_with('#') {
            let expected = || (line, "expected key: value, or the --- that ends the front matter".into());
            let (key, value) = content.split_once(':').ok_or_else(expected)?;
            let key = key.trim().to_lowercase().replace('-', "_");
            entries.push(Entry { line, key, value: scalar(value).map_err(|fault| (line, fault))?.into() });
        }
    }
    Err((opening, "this front matter has no closing ---".into()))
}

/// Returns the items of `a, b` or `[a, "b"]`.
pub fn items(value: &str) -> impl Iterator<Item = &str> {
    let items = value.split(',').map(|item| item.trim_matches(|c: char| c.is_whitespace() || "[]\"'".contains(c)));
    items.filter(|item| !item.is_empty())
}

/// Returns the value without its quotes or a trailing comment.
fn scalar(value: &str) -> Result<&str, String> {
    let is_comment = |rest: &str| rest.trim().is_empty() || rest.trim().starts_with('#');
    let Some(quote) = value.trim().chars().next().filter(|first| ['"', '\''].contains(first)) else {
        let comment = value.match_indices('#').find(|(at, _)| value.split_at(*at).0.ends_with(char::is_whitespace));
        return Ok(comment.map_or(value, |(at, _)| value.split_at(at).0).trim());
    };
    let quoted = value.trim().split_at(1).1;
    let end = quoted.match_indices(quote).find(|(at, _)| is_comment(quoted.split_at(at + 1).1));
    end.map(|(at, _)| quoted.split_at(at).0.trim()).ok_or_else(|| format!("the value does not end with its {quote}"))
}
