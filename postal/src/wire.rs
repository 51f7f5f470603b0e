//! A mail as bytes: its line ends and its header fields, with nothing decoded.

use std::borrow::Cow;

/// Makes every line end in CRLF, including the last. A bare CR or LF counts as a line end.
pub fn with_crlf(raw: &[u8]) -> Cow<'_, [u8]> {
    let pairs = memchr::memmem::find_iter(raw, b"\r\n").count();
    if memchr::memchr2_iter(b'\r', b'\n', raw).count() == pairs * 2 && raw.ends_with(b"\n") {
        return raw.into();
    }
    let (mut rest, mut fixed) = (raw, Vec::with_capacity(raw.len() + 2));
    while !rest.is_empty() {
        let (line, end) = rest.split_at(memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len()));
        fixed.extend_from_slice(line);
        fixed.extend_from_slice(b"\r\n");
        rest = end.strip_prefix(b"\r\n").or(end.get(1..)).unwrap_or_default();
    }
    fixed.into()
}

/// Splits a mail at the first empty line into the header section and the body.
pub fn split(raw: &[u8]) -> (&[u8], &[u8]) {
    let mut line_starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', raw).map(|at| at + 1));
    let parts = line_starts.find_map(|at| match raw.split_at(at) {
        (head, [b'\r', b'\n', body @ ..] | [b'\n', body @ ..]) => Some((head, body)),
        _ => None,
    });
    parts.unwrap_or((raw, &[]))
}

/// Returns the name and the still folded value of each header field, from the top.
pub fn fields(raw: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = split(raw).0;
    let next_field = move || {
        let end = memchr::memchr_iter(b'\n', rest).find(|at| !matches!(rest.get(at + 1), Some(b' ' | b'\t')));
        let field = rest.split_off(..end.map_or(rest.len(), |at| at + 1))?;
        (!field.is_empty()).then_some(field)
    };
    std::iter::from_fn(next_field).filter_map(|field| {
        let colon = memchr::memchr(b':', field)?;
        Some((field[..colon].trim_ascii(), &field[colon + 1..]))
    })
}

/// Returns the values of the header fields called `name`, from the top.
pub fn values<'a>(raw: &'a [u8], name: &str) -> impl Iterator<Item = &'a [u8]> {
    fields(raw).filter(|(found, _)| found.eq_ignore_ascii_case(name.as_bytes())).map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_end_becomes_crlf() {
        assert_eq!(*with_crlf(b"a\nb\rc\r\n\r\r\nd"), *b"a\r\nb\r\nc\r\n\r\n\r\nd\r\n");
        assert!(matches!(with_crlf(b"a\r\n\r\nb\r\n"), Cow::Borrowed(_)));
    }

    #[test]
    fn fields_are_found_in_any_spelling_but_not_in_the_body() {
        let raw = b"To: a,\r\n b\r\nno colon\r\ntO : c\n\nTo: d\r\n";
        assert_eq!(values(raw, "to").collect::<Vec<_>>(), [&b" a,\r\n b\r\n"[..], b" c\n"]);
        assert_eq!(split(raw).1, b"To: d\r\n");
    }
}
