//! What a relay and a gateway read from each other: one frame, a control message, or a run of frames.

#![no_main]

use postal::frame::control::Control;
use postal::frame::stream::{Assembler, LetterStart, PlainStart, SubmissionStart};
use postal::frame::{Frame, Kind, Version};

const MAX_BYTES: usize = 64;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(frame) = Frame::decode(input) {
        assert_eq!(frame.encode(), input);
    }
    if let Ok(control) = serde_json::from_slice::<Control>(input) {
        serde_json::to_vec(&control).expect("what was read can be written");
    }
    let mut assembler = Assembler::new(MAX_BYTES);
    for piece in input.split(|byte| *byte == 0xFF) {
        let [kind, id, body @ ..] = piece else { continue };
        let (kind, id) = ([Kind::Start, Kind::Chunk, Kind::End][usize::from(kind % 3)], (id % 20).to_string());
        let frame = Frame { version: Version::Two, kind, id: &id, body };
        assert_eq!(Frame::decode(&frame.encode()), Ok(frame));
        if let Ok(Some(stream)) = assembler.push(frame) {
            assert!(stream.body.len() <= MAX_BYTES && (!stream.too_large || stream.body.is_empty()));
            drop((stream.start::<LetterStart>(), stream.start::<SubmissionStart>(), stream.start::<PlainStart>()));
        }
    }
});
