//! Finding the end of DATA and undoing dot-stuffing (RFC 5321 §4.5.2), in chunks of any size.

/// The state of the DATA decoder. Only CRLF.CRLF ends a mail, because accepting a bare LF would allow SMTP smuggling.
#[derive(Clone, Copy, Default)]
pub enum Decoder {
    #[default]
    LineStart,
    Text,
    AfterCr,
    AfterDot,
    AfterDotCr,
    AfterBareLf,
    AfterBareLfDot,
}

impl Decoder {
    /// Decodes `input` and appends it to `mail`. If the mail ends within `input`, returns the number of bytes consumed.
    pub fn feed(&mut self, input: &[u8], mail: &mut Vec<u8>) -> Option<usize> {
        use Decoder::*;
        let mut rest = input;
        loop {
            if let Text = self {
                let (text, line_end) = rest.split_at(memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len()));
                mail.extend_from_slice(text);
                rest = line_end;
            }
            let byte = *rest.split_off_first()?;
            *self = match (*self, byte) {
                (LineStart, b'.') => AfterDot,
                (AfterDot, b'\r') => AfterDotCr,
                (AfterDotCr, b'\n') => return Some(input.len() - rest.len()),
                // Clients that send bare LFs double a dot after them too.
                (AfterBareLfDot, b'.') => Text,
                (before, _) => {
                    match before {
                        AfterDotCr => mail.extend_from_slice(b".\r"),
                        AfterDot if byte == b'\n' => mail.push(b'.'),
                        _ => {}
                    }
                    mail.push(byte);
                    match (before, byte) {
                        (_, b'\r') => AfterCr,
                        (AfterCr, b'\n') => LineStart,
                        (_, b'\n') => AfterBareLf,
                        (AfterBareLf, b'.') => AfterBareLfDot,
                        _ => Text,
                    }
                }
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Returns the decoded mail and the number of input bytes consumed.
    fn decode(input: &str, chunk_size: usize) -> Option<(String, usize)> {
        let (mut decoder, mut mail) = (Decoder::default(), Vec::new());
        let mut chunks = input.as_bytes().chunks(chunk_size).enumerate();
        let used = chunks.find_map(|(n, chunk)| Some(n * chunk_size + decoder.feed(chunk, &mut mail)?))?;
        Some((String::from_utf8(mail).unwrap(), used))
    }

    #[test]
    fn a_dot_between_other_line_ends_is_text() {
        for text in ["a\n.\nb", "a\n.\r\nb", "a\r\n.\nb", "a\r.\rb", "a\r\n.\rb", "a\r.\r\nb"] {
            assert_eq!(decode(&format!("{text}\r\n.\r\n"), 99).unwrap().0, format!("{text}\r\n"));
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded(2000))]

        #[test]
        fn the_end_is_the_first_crlf_dot_crlf(input in "(\r\n|[a.\r\n]){0,24}", chunk_size in 1..9usize) {
            let end = format!("\r\n{input}").find("\r\n.\r\n").map(|at| at + 3);
            prop_assert_eq!(decode(&input, chunk_size).map(|(_, used)| used), end);
        }

        #[test]
        fn stuffing_is_undone(text in "(\r\n|[a.\n]){0,24}", chunk_size in 1..9usize) {
            let stuffed = format!("x\r\n{text}\r\n").replace("\n.", "\n..") + ".\r\n";
            prop_assert_eq!(decode(&stuffed, chunk_size), Some((format!("x\r\n{text}\r\n"), stuffed.len())));
        }
    }
}
