//! The passport signature, with which agents identify each other. Specified in `docs/passport-signature.md`.

use data_encoding::{BASE64, HEXLOWER};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::key::{Passport, PublicKey};
use crate::wire;

pub const HEADER: &str = "Passport-Signature";
const MAX_HEADER: usize = 1024;

const COVERED: [&str; 14] = [
    "from",
    "to",
    "cc",
    "reply-to",
    "subject",
    "date",
    "message-id",
    "in-reply-to",
    "references",
    "auto-submitted",
    "mime-version",
    "content-type",
    "content-transfer-encoding",
    "content-disposition",
];

/// The signer of a mail. Anyone can generate a key, so a signature proves the From address only if that address is the
/// key's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub key: PublicKey,
    /// How many agents' mails in a row led to this one.
    pub hops: u8,
}

/// Returns the mail with CRLF line ends and the signature as its first header.
pub fn sign(raw: &[u8], passport: &Passport, hops: u8) -> Vec<u8> {
    let (raw, key) = (wire::with_crlf(raw), passport.public_key());
    let signature = BASE64.encode(&passport.sign(&signed_text(&raw, Agent { key, hops })));
    let (first, second) = signature.split_at(signature.len() / 2);
    [format!("{HEADER}: v=1; hops={hops};\r\n k={key};\r\n s={first}\r\n {second}\r\n").as_bytes(), &raw].concat()
}

/// Returns the signer, if the topmost signature is valid.
pub fn verify(raw: &[u8]) -> Option<Agent> {
    let header = wire::values(raw, HEADER).next().filter(|header| header.len() <= MAX_HEADER)?;
    let tags: String = str::from_utf8(header).ok()?.split_ascii_whitespace().collect();
    let tag = |name: &str| tags.split(';').find_map(|tag| tag.strip_prefix(name)?.strip_prefix('='));
    let agent = Agent { key: tag("k")?.parse().ok()?, hops: tag("hops")?.parse().ok()? };
    let signature = BASE64.decode(tag("s")?.as_bytes()).ok()?;
    (tag("v")? == "1" && agent.key.verifies(&signed_text(raw, agent), &signature)).then_some(agent)
}

fn signed_text(raw: &[u8], Agent { key, hops }: Agent) -> Vec<u8> {
    let (mut head, mut body) = (Sha256::new(), Sha256::new());
    for name in COVERED {
        for value in wire::values(raw, name) {
            head.update(format!("{name}:"));
            for word in value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
                head.update(b" ");
                head.update(word);
            }
            head.update(b"\n");
        }
    }
    for line in wire::split(raw).1.trim_ascii_end().split(|byte| *byte == b'\n') {
        body.update(line.trim_ascii_end());
        body.update(b"\n");
    }
    let [head, body] = [head, body].map(|hash| HEXLOWER.encode(&hash.finalize()));
    format!("protege-passport-signature-v1\n{key}\n{hops}\n{head}\n{body}\n").into_bytes()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MAIL: &str = "From: a@one.test\nTo: b@two.test\nSubject: Two words\n\nHello\n";

    fn signed() -> (String, Agent) {
        let passport = Passport::from_seed(&[0; 32]);
        (String::from_utf8(sign(MAIL.as_bytes(), &passport, 2)).unwrap(), Agent { key: passport.public_key(), hops: 2 })
    }

    #[test]
    fn it_survives_what_relays_do() {
        let (mail, agent) = signed();
        for relayed in [
            format!("Received: by a relay\r\nDKIM-Signature: v=1\r\n{mail}\r\n \r\n"),
            mail.replace("\r\n", "\n"),
            mail.replace("Subject: Two words", "SUBJECT:Two\r\n\twords "),
        ] {
            assert_eq!(verify(relayed.as_bytes()), Some(agent), "{relayed}");
        }
    }

    #[test]
    fn any_change_of_meaning_breaks_it() {
        let (mail, agent) = signed();
        let added = COVERED.map(|name| format!("{name}: x\r\n{mail}"));
        let (key, other) = (agent.key.to_string(), Passport::generate().public_key().to_string());
        let edits = [("hops=2", "hops=0"), ("Hello", "Hullo"), ("b@two", "c@two"), ("v=1", "v=2"), (&key, &other)];
        for altered in added.into_iter().chain(edits.map(|(old, new)| mail.replace(old, new))) {
            assert_eq!(verify(altered.as_bytes()), None, "{altered}");
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded(64))]

        #[test]
        fn whatever_is_signed_verifies(rest in "(To:|[a:é \t\r\n]){0,30}", hops: u8) {
            let passport = Passport::from_seed(&[1; 32]);
            let signed = sign(format!("From: a{rest}").as_bytes(), &passport, hops);
            prop_assert_eq!(verify(&signed), Some(Agent { key: passport.public_key(), hops }));
        }
    }
}
