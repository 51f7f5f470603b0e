//! What a release promises to the next: its interface, and its stored data.

mod commands;
mod config;
mod stored;

use std::path::{Path, PathBuf};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
fn assert_snapshot(file: &str, actual: &str) {
    let path = in_repository(file);
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        postal::files::write_atomic(&path, actual.as_bytes()).unwrap();
    }
    let kept = postal::files::read_text(&path).unwrap_or_default();
    let same = kept.lines().zip(actual.lines()).take_while(|(kept, actual)| kept == actual).count();
    assert!(
        kept == actual,
        "{file}:{} has {:?}, but this build gives {:?}. Renew it with `UPDATE_SNAPSHOTS=1 cargo test --workspace \
         release::`, and check that nothing was removed or renamed",
        same + 1,
        kept.lines().nth(same).unwrap_or_default(),
        actual.lines().nth(same).unwrap_or_default(),
    );
}

#[test]
fn the_api_is_that_of_the_snapshot() {
    let document = serde_json::to_string_pretty(&protege::api::document()).unwrap();
    assert_snapshot("tests/release/openapi.json", &format!("{document}\n"));
}
