//! Whatever a client sends, in pieces of any size, it gets well-formed replies, and 250 for each mail that was kept.

#![no_main]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use postal::address::Address;
use postal::smtp::{Handler, Reply, Server, Settings, Transaction};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};

const MAX_SIZE: usize = 300;
const MAX_RECIPIENTS: usize = 2;
const RECEIVED_HEADER: usize = 400;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

#[derive(Default)]
struct Kept(AtomicUsize);

impl Handler for Kept {
    async fn recipient(&self, _: &Transaction, to: &Address) -> Result<(), Reply> {
        if to.name() == "nobody" { Err(Reply::new(550, "5.1.1", to.as_str())) } else { Ok(()) }
    }

    async fn message(&self, t: Transaction, raw: Vec<u8>) -> Result<String, Reply> {
        assert!((1..=MAX_RECIPIENTS).contains(&t.recipients.len()) && raw.len() <= MAX_SIZE + RECEIVED_HEADER);
        assert!(raw.starts_with(b"Received: from ") && raw.ends_with(b"\r\n"));
        Ok(self.0.fetch_add(1, Ordering::Relaxed).to_string())
    }
}

async fn converse(input: &[u8], piece: usize) -> String {
    let settings = Settings { max_message_size: MAX_SIZE, max_recipients: MAX_RECIPIENTS, ..Settings::default() };
    let server = Server { settings, hostname: "mail.test".into(), tls: None, rate_limits: false };
    let ((ours, theirs), kept) = (tokio::io::duplex(piece), Arc::<Kept>::default());
    let ((mut reader, mut writer), mut replies) = (tokio::io::split(theirs), String::new());
    let send = async {
        let _ = writer.write_all(input).await;
        writer.shutdown().await
    };
    let session = server.converse(ours, [127, 0, 0, 1].into(), kept.clone());
    tokio::join!(reader.read_to_string(&mut replies), send, session).0.unwrap();
    assert_eq!(replies.matches("\n250 2.0.0 Queued as ").count(), kept.0.load(Ordering::Relaxed));
    replies
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [piece, rest @ ..] = input else { return };
    // Most inputs start inside a transaction, where the states are.
    let opening = ["", "EHLO a\r\n", "EHLO a\r\nMAIL FROM:<>\r\n", "HELO a\r\nMAIL FROM:<>\r\nRCPT TO:<a@b>\r\n"];
    let input = [opening[usize::from(piece % 4)].as_bytes(), rest].concat();
    let replies = RUNTIME.block_on(converse(&input, 1 << 16));
    assert_eq!(replies, RUNTIME.block_on(converse(&input, usize::from(piece / 4) + 1)));
    for line in replies.split_terminator("\r\n") {
        assert!(matches!(line.as_bytes(), [b'2'..=b'5', b'0'..=b'5', b'0'..=b'9', b' ' | b'-', ..]), "{line:?}");
        assert!(line.len() <= 510 && line.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{line:?}");
    }
});
