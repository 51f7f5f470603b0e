//! The compiler keeps a tool from reading past its audience.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

const TRESPASS: &str = "src/harness/tools/trespass.rs";

/// The code has to be inside the crate, where a tool is. So this checks the crate again as CI's Clippy has just done.
#[test]
fn a_tool_that_reaches_past_its_audience_does_not_compile() {
    if std::env::var_os("CI").is_none() {
        return eprintln!("skipped: without CI's Clippy run before it, this checks every dependency first");
    }
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch some of the variables that Cargo sets for a test, and would run again.
    let is_for_tests = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    std::env::vars().filter(|(name, _)| is_for_tests(name)).for_each(|(name, _)| _ = cargo.env_remove(name));
    cargo.args([
        "clippy",
        "--offline",
        "--workspace",
        "--test=scenarios",
        "--message-format=json",
        "--",
        "--cfg=trespass",
    ]);
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();

    let said = String::from_utf8_lossy(&output.stdout);
    let messages = said.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["message"].take());
    let place = |error: Value| {
        let span = error["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
        Some((
            span["file_name"].as_str()?.to_owned(),
            span["line_start"].as_u64()?,
            error["code"]["code"].as_str()?.to_owned(),
        ))
    };
    let found: BTreeSet<_> = messages.filter(|message| message["level"] == "error").filter_map(place).collect();
    let lines = include_str!("../../src/harness/tools/trespass.rs").lines().zip(1..);
    let expected: BTreeSet<_> = lines
        .filter_map(|(line, number)| Some((TRESPASS.into(), number, line.split_once("; // ")?.1.into())))
        .collect();
    assert_eq!((expected.len(), &found), (6, &expected), "{}", String::from_utf8_lossy(&output.stderr));
}
