//! A message as a sequence of frames: start, chunks, end.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError};

use super::{Frame, Kind, Malformed, Version, base64, json};
use crate::address::Address;
use crate::key::{Passport, PublicKey};

const CHUNK: usize = 64 << 10;
const MAX_START: usize = 64 << 10;
const MAX_OPEN: usize = 16;
/// The bytes that a socket may buffer outside the shared memory budget, so that a short mail is always accepted.
const OWN_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    pub id: String,
    start: Vec<u8>,
    /// Empty when `too_large`.
    pub body: Vec<u8>,
    pub too_large: bool,
    /// Whether `too_large` was set only because the shared memory budget ran out.
    pub crowded_out: bool,
}

/// Starts a version 2 stream to a gateway: a letter sealed to `key`.
#[derive(Debug, Serialize, Deserialize)]
pub struct LetterStart {
    pub key: PublicKey,
}

/// Starts a version 2 stream to a relay.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubmissionStart {
    pub key: PublicKey,
    pub mail_from: Address,
    pub recipients: Vec<Address>,
}

/// Optional extra fields in a submission's start frame. A relay that does not know them ignores them.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SubmissionPurpose {
    /// Every recipient is the gateway's owner or a colleague.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub to_staff: bool,
}

/// Starts a version 1 stream, in either direction.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlainStart {
    pub mail_from: String,
    pub rcpt_to: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_attestation: Option<SignedSignals>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SignedSignals {
    key_id: String,
    #[serde(with = "base64")]
    payload_base64: Vec<u8>,
    #[serde(with = "base64")]
    signature_base64: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    stream_id: String,
    mail_from: String,
    rcpt_to: String,
    issued_at: DateTime<Utc>,
    signals: Signals,
}

/// The results of the sender checks. Each field is `pass`, `fail` or `unknown`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signals {
    pub spf: String,
    pub dkim: String,
    pub dmarc: String,
}

impl PlainStart {
    pub fn attest(&mut self, stream_id: &str, signals: Signals, relay: &Passport) {
        let (mail_from, rcpt_to) = (self.mail_from.clone(), self.rcpt_to.clone());
        let payload =
            json(&Payload { stream_id: stream_id.into(), mail_from, rcpt_to, issued_at: Utc::now(), signals });
        self.auth_attestation = Some(SignedSignals {
            key_id: relay.public_key().to_string(),
            signature_base64: relay.sign(payload.as_bytes()).into(),
            payload_base64: payload.into(),
        });
    }

    /// Returns the signals, if `relay` signed them for this stream and this envelope.
    pub fn signals(&self, stream_id: &str, relay: PublicKey) -> Option<Signals> {
        let signed = self.auth_attestation.as_ref()?;
        let payload: Payload = serde_json::from_slice(&signed.payload_base64).ok()?;
        let is_ours =
            payload.stream_id == stream_id && payload.mail_from == self.mail_from && payload.rcpt_to == self.rcpt_to;
        (is_ours && relay.verifies(&signed.payload_base64, &signed.signature_base64)).then_some(payload.signals)
    }
}

impl Stream {
    pub fn new(id: impl Into<String>, start: &impl Serialize, body: Vec<u8>) -> Self {
        Self { id: id.into(), start: json(start).into(), body, too_large: false, crowded_out: false }
    }

    pub fn start<T: DeserializeOwned>(&self) -> Result<T, Malformed> {
        serde_json::from_slice(&self.start).map_err(|_| Malformed("bad start frame"))
    }

    pub fn frames(&self, version: Version) -> impl Iterator<Item = Frame<'_>> {
        let frame = move |kind, body| Frame { version, kind, id: &self.id, body };
        let chunks = self.body.chunks(CHUNK).map(move |chunk| frame(Kind::Chunk, chunk));
        [frame(Kind::Start, &self.start)].into_iter().chain(chunks).chain([frame(Kind::End, &[])])
    }
}

/// Reassembles interleaved streams. The buffered bodies take at most twice `max_bytes` in total.
pub struct Assembler {
    max_bytes: usize,
    open: HashMap<String, Stream>,
    pub(super) shared: Option<Arc<Semaphore>>,
    drawn: HashMap<String, OwnedSemaphorePermit>,
}

impl Assembler {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, open: HashMap::new(), shared: None, drawn: HashMap::new() }
    }

    pub fn push(&mut self, frame: Frame) -> Result<Option<Stream>, Malformed> {
        let unknown = Malformed("a frame of no open stream");
        match frame.kind {
            Kind::Start if self.open.len() == MAX_OPEN => return Err(Malformed("too many open streams")),
            Kind::Start if frame.body.len() > MAX_START => return Err(Malformed("oversized start frame")),
            Kind::Start => {
                let stream = Stream {
                    id: frame.id.into(),
                    start: frame.body.into(),
                    body: vec![],
                    too_large: false,
                    crowded_out: false,
                };
                self.open.insert(frame.id.into(), stream);
            }
            Kind::Chunk => {
                let held = frame.body.len() + self.open.values().map(|stream| stream.body.len()).sum::<usize>();
                let mut stream = self.open.remove(frame.id).ok_or(unknown)?;
                if stream.too_large || stream.body.len() + frame.body.len() > self.max_bytes {
                    stream.too_large = true;
                } else if held > self.max_bytes.saturating_mul(2) {
                    return Err(Malformed("too much in open streams"));
                } else if held > OWN_BYTES && self.draw(frame).is_err() {
                    (stream.too_large, stream.crowded_out) = (true, true);
                } else {
                    stream.body.extend_from_slice(frame.body);
                }
                if stream.too_large {
                    stream.body = Vec::new();
                    self.drawn.remove(frame.id);
                }
                self.open.insert(frame.id.into(), stream);
            }
            Kind::End => {
                self.drawn.remove(frame.id);
                return self.open.remove(frame.id).ok_or(unknown).map(Some);
            }
        }
        Ok(None)
    }

    fn draw(&mut self, frame: Frame) -> Result<(), TryAcquireError> {
        let Some(shared) = self.shared.clone() else { return Ok(()) };
        let mut drawn = shared.try_acquire_many_owned(frame.body.len() as u32)?;
        self.drawn.remove(frame.id).into_iter().for_each(|earlier| drawn.merge(earlier));
        self.drawn.insert(frame.id.into(), drawn);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_stream_past_the_limit_is_dropped_and_the_next_is_whole() {
        let mut assembler = Assembler::new(CHUNK);
        let mut pass = |size| {
            let stream = Stream::new("a", &(), vec![7; size]);
            stream.frames(Version::Two).find_map(|frame| assembler.push(frame).unwrap()).unwrap()
        };
        let (over, whole) = (pass(3 * CHUNK), pass(CHUNK));
        assert_eq!((over.too_large, over.body.len()), (true, 0));
        assert_eq!((whole.too_large, whole.body.len()), (false, CHUNK));
    }

    #[test]
    fn shared_memory_turns_away_large_streams_only_and_is_given_back() {
        let shared = Arc::new(Semaphore::new(CHUNK));
        let mut assembler = Assembler { shared: Some(shared.clone()), ..Assembler::new(usize::MAX) };
        for (size, crowded_out) in [(OWN_BYTES + CHUNK, false), (OWN_BYTES + CHUNK + 1, true), (OWN_BYTES, false)] {
            let stream = Stream::new("a", &(), vec![7; size]);
            let read = stream.frames(Version::Two).find_map(|frame| assembler.push(frame).unwrap()).unwrap();
            assert_eq!((read.crowded_out, read.body.is_empty()), (crowded_out, crowded_out));
            assert_eq!(shared.available_permits(), CHUNK);
        }
    }

    #[test]
    fn signals_count_only_from_the_relay_and_for_their_stream() {
        let relay = Passport::from_seed(&[1; 32]);
        let signals = Signals { spf: "pass".into(), dkim: "unknown".into(), dmarc: "pass".into() };
        let mut start = PlainStart { mail_from: "a@b".into(), rcpt_to: "c@d".into(), auth_attestation: None };
        start.attest("s", signals.clone(), &relay);
        assert_eq!(start.signals("s", relay.public_key()), Some(signals));
        assert_eq!(start.signals("t", relay.public_key()), None);
        assert_eq!(start.signals("s", Passport::from_seed(&[2; 32]).public_key()), None);
        start.mail_from = "e@f".into();
        assert_eq!(start.signals("s", relay.public_key()), None);
    }

    proptest! {
        #![proptest_config(testkit::seeded(64))]

        #[test]
        fn interleaved_streams_come_out_whole(sizes in vec(0..3 * CHUNK, 1..4), turns in vec(0..4usize, 0..12)) {
            let stream = |(n, size): (usize, &usize)| Stream::new(n.to_string(), &n, vec![n as u8; *size]);
            let streams: Vec<Stream> = sizes.iter().enumerate().map(stream).collect();
            let mut sources: Vec<_> = streams.iter().map(|stream| stream.frames(Version::One)).collect();
            let mut frames: Vec<Frame> = turns.iter().filter_map(|turn| sources.get_mut(*turn)?.next()).collect();
            frames.extend(sources.into_iter().flatten());
            let mut assembler = Assembler::new(6 * CHUNK);
            let mut whole: Vec<Stream> = frames.into_iter().filter_map(|frame| assembler.push(frame).unwrap()).collect();
            whole.sort_by(|a, b| a.id.cmp(&b.id));
            prop_assert!(whole == streams);
        }

        #[test]
        fn no_order_of_frames_passes_the_memory_bound(frames in vec((0..6u8, 0..40u8, 0..60usize), 0..300)) {
            let mut assembler = Assembler::new(100);
            for (kind, id, size) in frames {
                let kind = match kind { 0 | 1 => Kind::Start, 2 => Kind::End, _ => Kind::Chunk };
                let _ = assembler.push(Frame { version: Version::Two, kind, id: &id.to_string(), body: &vec![0; size] });
                prop_assert!(assembler.open.len() <= MAX_OPEN);
                prop_assert!(assembler.open.values().map(|stream| stream.body.len()).sum::<usize>() <= 200);
            }
        }
    }
}
