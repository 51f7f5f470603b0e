//! Tracks, in memory only, who has a thread open in the console.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::store::Teammate;

/// An open page reports every few seconds, so this much silence means that it has been closed.
const GONE_AFTER: Duration = Duration::from_secs(8);

static PRESENT: Mutex<Vec<Presence>> = Mutex::new(Vec::new());

struct Presence {
    thread: String,
    who: Teammate,
    is_typing: bool,
    seen: Instant,
}

/// Records that `who` has the thread open, and returns a sentence about each other member who does.
pub fn report(thread: &str, who: &Teammate, is_typing: bool) -> String {
    let mut present = PRESENT.lock();
    present.retain(|it| it.seen.elapsed() < GONE_AFTER && (it.thread != thread || it.who.address != who.address));
    let say = |it: &Presence| {
        format!("{} is {}.", it.who.name, if it.is_typing { "typing here" } else { "looking at this too" })
    };
    let others: Vec<_> = present.iter().filter(|it| it.thread == thread).map(say).collect();
    present.push(Presence { thread: thread.into(), who: who.clone(), is_typing, seen: Instant::now() });
    others.join(" ")
}
