//! Who has a thread open in the console. It is kept in memory only.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::store::Teammate;

/// A page reports every few seconds.
const GONE_AFTER: Duration = Duration::from_secs(8);

static PRESENT: Mutex<Vec<Presence>> = Mutex::new(Vec::new());

struct Presence {
    thread: String,
    who: Teammate,
    is_typing: bool,
    seen: Instant,
}

/// Notes that `who` is there, and says in words who else is.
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
