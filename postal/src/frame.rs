//! The relay protocol, for both ends (docs/relay-protocol.md). This file is the binary frame.

pub mod account;
pub mod control;
pub mod letter;
pub mod link;
pub mod login;
pub mod stream;

use serde::{Deserialize, Serialize};

/// The largest WebSocket message that a relay reads.
pub const MAX_FRAME: usize = 1 << 20;
/// The maximum number of unacknowledged streams, and their maximum total size. A single stream may exceed that size.
pub const WINDOW: usize = 128;
pub const WINDOW_BYTES: usize = 8 << 20;
/// A relay's initial window on a version 2 socket. Each answer widens the window by one (slow start), so that a
/// connection that keeps breaking under a burst still gets some acknowledgements through.
pub const FIRST_WINDOW: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "u8", into = "u8")]
pub enum Version {
    One = 1,
    Two = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Start = 1,
    Chunk = 2,
    End = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub version: Version,
    pub kind: Kind,
    /// 1 to 255 bytes.
    pub id: &'a str,
    pub body: &'a [u8],
}

/// The peer broke the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

impl TryFrom<u8> for Version {
    type Error = Malformed;

    fn try_from(number: u8) -> Result<Self, Malformed> {
        match number {
            1 => Ok(Self::One),
            2 => Ok(Self::Two),
            _ => Err(Malformed("unknown protocol version")),
        }
    }
}

impl From<Version> for u8 {
    fn from(version: Version) -> u8 {
        version as u8
    }
}

impl<'a> Frame<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let ([version, kind, id_length, body_length @ ..], rest) =
            bytes.split_first_chunk::<7>().ok_or(Malformed("short frame"))?;
        let kind = match kind {
            1 => Kind::Start,
            2 => Kind::Chunk,
            3 => Kind::End,
            _ => return Err(Malformed("unknown frame kind")),
        };
        let (id, body) = rest
            .split_at_checked(usize::from(*id_length))
            .filter(|(_, body)| body.len() == u32::from_be_bytes(*body_length) as usize)
            .ok_or(Malformed("the frame's lengths do not add up"))?;
        let id = str::from_utf8(id).ok().filter(|id| !id.is_empty()).ok_or(Malformed("bad stream id"))?;
        Ok(Self { version: Version::try_from(*version)?, kind, id, body })
    }

    pub fn encode(&self) -> Vec<u8> {
        let head = [self.version as u8, self.kind as u8, self.id.len() as u8];
        [&head[..], &(self.body.len() as u32).to_be_bytes(), self.id.as_bytes(), self.body].concat()
    }
}

/// Serde for bytes as standard, padded base64.
mod base64 {
    use data_encoding::BASE64;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64.decode(String::deserialize(deserializer)?.as_bytes()).map_err(de::Error::custom)
    }
}

/// Serialises to JSON. This cannot fail, as the protocol's types have only string keys and infallible fields.
fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Returns 128 random bits in hex, for ids and nonces.
pub fn random_id() -> String {
    data_encoding::HEXLOWER.encode(&rand::random::<[u8; 16]>())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_layout_is_that_of_version_1() {
        let frame = Frame { version: Version::One, kind: Kind::Chunk, id: "ab", body: b"xyz" };
        assert_eq!(frame.encode(), b"\x01\x02\x02\0\0\0\x03abxyz");
    }

    #[test]
    fn a_declared_length_is_never_trusted() {
        assert!(Frame::decode(b"\x02\x02\x01\xff\xff\xff\xffa").is_err());
    }

    proptest! {
        #![proptest_config(testkit::seeded(512))]

        #[test]
        fn a_frame_survives_and_no_part_of_one_does(id in "\\PC{1,60}", body in vec(any::<u8>(), 0..200), cut in 1..300usize) {
            let frame = Frame { version: Version::Two, kind: Kind::Start, id: &id, body: &body };
            let bytes = frame.encode();
            prop_assert_eq!(Frame::decode(&bytes), Ok(frame));
            prop_assert!(Frame::decode(&bytes[..bytes.len().saturating_sub(cut)]).is_err());
        }

        #[test]
        fn what_decodes_encodes_to_the_same_bytes(head in [0..4u8, 0..5u8, 0..3u8], length in 0..3u8, rest in vec(any::<u8>(), 0..5)) {
            let bytes = [&head[..], &[0, 0, 0, length], &rest].concat();
            if let Ok(frame) = Frame::decode(&bytes) {
                prop_assert_eq!(frame.encode(), bytes);
            }
        }
    }
}
