//! Reads secrets from `.secrets` and from the environment.

use anyhow::{Result, bail};

/// Parses `KEY=value` lines. An unquoted `#` after a space starts a comment, as in a shell. Nothing is expanded.
pub fn parse_secrets(text: &str) -> Result<Vec<(String, String)>> {
    let mut secrets = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=').unwrap_or_default();
        let (name, value) = (name.trim(), value.trim());
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') || value.contains('\0') {
            bail!("line {number} is not of the form KEY=value");
        }
        secrets.push((name.into(), unquoted(value).into()));
    }
    Ok(secrets)
}

fn unquoted(value: &str) -> &str {
    let comments = value.match_indices('#').filter_map(|(at, _)| value.get(..at));
    let mut readings = comments.filter(|before| before.ends_with([' ', '\t'])).map(str::trim_end).chain([value]);
    let inside = |text| ['"', '\''].into_iter().find_map(|quote| str::strip_prefix(text, quote)?.strip_suffix(quote));
    readings.clone().find_map(inside).or(readings.next()).unwrap_or(value)
}

/// Returns the value of an environment variable, which `.secrets` may have set.
pub(crate) fn secret(variable: &str) -> anyhow::Result<String> {
    let value = std::env::var(variable).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    value.ok_or_else(|| anyhow::anyhow!("{variable} is not set; export it, or add it to .secrets"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_literal_and_errors_hold_none() {
        let secrets = parse_secrets("# keys\n\n export A = \"x #y\" # old\nB=pa$s#w=rd  # new\n").unwrap();
        assert_eq!(secrets, [("A".into(), "x #y".into()), ("B".into(), "pa$s#w=rd".into())]);
        assert_eq!(parse_secrets("A=1\nsk-123").unwrap_err().to_string(), "line 2 is not of the form KEY=value");
    }
}
