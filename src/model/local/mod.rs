//! Models that run in this process. Nothing outside this module names candle or tokenizers.

mod answer;
mod bert;
mod catalog;
mod conversation;
mod download;
mod encoder;
mod evidence;
mod llama;
mod questions;
mod shelf;
mod writer;

pub use answer::Answerer;
pub use conversation::{context, converse};
pub use encoder::embed;
pub use writer::write as continue_text;

pub fn check(name: &str) -> Result<(), String> {
    catalog::find(name, &catalog::WRITERS).map(drop).map_err(|error| error.to_string())
}

/// Keeps the models off one core, so that mail still flows while they run. The environment is candle's only setting
/// for this; without it, candle also counts the cores anew for each multiplication.
///
/// # Safety
///
/// Sets an environment variable, so no other thread may be running.
pub unsafe fn leave_a_core_free() {
    const THREADS: &str = "RAYON_NUM_THREADS";
    if std::env::var_os(THREADS).is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // Models this small wait on memory, not arithmetic, so a large machine's other cores would only spin.
        let threads = (cores - 1).clamp(1, 8);
        // SAFETY: the caller's promise.
        unsafe { std::env::set_var(THREADS, threads.to_string()) };
    }
}
