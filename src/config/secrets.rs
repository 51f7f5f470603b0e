use anyhow::{Result, bail};

/// `KEY=value` lines. Values are literal: a `$` or `#` in a password stays what it is.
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
        let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        secrets.push((name.into(), unquoted.unwrap_or(value).into()));
    }
    Ok(secrets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_literal_and_errors_hold_none() {
        let secrets = parse_secrets("# keys\n\n export A = \"x y\" \nB=pa$s#w=rd\n").unwrap();
        assert_eq!(secrets, [("A".into(), "x y".into()), ("B".into(), "pa$s#w=rd".into())]);
        assert_eq!(parse_secrets("A=1\nsk-123").unwrap_err().to_string(), "line 2 is not of the form KEY=value");
    }
}
