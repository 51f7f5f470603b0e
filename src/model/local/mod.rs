//! Models that run in this process. Only this module uses the crates `inference` and `tokenizers`.

mod answer;
mod catalog;
mod conversation;
mod download;
mod encoder;
mod evidence;
mod questions;
mod shelf;
mod writer;

pub use answer::Answerer;
pub use conversation::{context, converse};
pub use encoder::{embed, embed_roughly};
pub use writer::write as continue_text;

pub fn check(name: &str) -> Result<(), String> {
    catalog::find(name, &catalog::WRITERS).map(drop).map_err(|error| error.to_string())
}

/// Keeps the models off one core, so that mail still flows while they run. It sets the environment, since
/// configuring rayon directly would start its threads in a gateway that never runs a model.
///
/// # Safety
///
/// Sets an environment variable, so no other thread may be running.
pub unsafe fn leave_a_core_free() {
    const THREADS: &str = "RAYON_NUM_THREADS";
    if std::env::var_os(THREADS).is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // Models this small are limited by memory bandwidth, so more than eight threads would only spin.
        let threads = (cores - 1).clamp(1, 8);
        // SAFETY: the caller has promised that no other thread is running.
        unsafe { std::env::set_var(THREADS, threads.to_string()) };
    }
}
