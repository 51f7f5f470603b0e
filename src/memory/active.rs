//! `active.md`: the operator's notes, which go into every prompt, and a list of recent conversations, which never does.
//!
//! Each generated line has its own markers, so that editing the text around it cannot turn it into a note.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use postal::files;

use super::{day, excerpt};
use crate::gateway::Gateway;
use crate::store::memory::Summary;
use crate::workspace::{Workspace, read_or_empty};

const OPEN: &str = "<!-- auto -->";
const CLOSE: &str = "<!-- /auto -->";
const HEADING: &str = "Recent conversations (marked lines are rewritten; all other text is shown to every sender)";
const LISTED: u32 = 20;

fn path(workspace: &Workspace, persona: &str) -> PathBuf {
    workspace.memory_of(persona).join("active.md")
}

/// Returns the hand-written part of the persona's `active.md`.
pub fn notes(workspace: &Workspace, persona: &str) -> Result<String> {
    Ok(hand_written(&read_or_empty(&path(workspace, persona))?))
}

/// Rewrites the conversation list of every persona that has an `active.md`, for example after an erasure.
pub async fn refresh_active(gateway: &Gateway) -> Result<()> {
    for persona in gateway.histories.personas() {
        if path(&gateway.workspace, &persona).exists() {
            refresh(gateway, &persona).await?;
        }
    }
    Ok(())
}

pub async fn refresh(gateway: &Gateway, persona: &str) -> Result<()> {
    let (folder, path) = (gateway.workspace.memory_of(persona), path(&gateway.workspace, persona));
    // Lock before reading the summaries, so that a list read before an erasure is never written after it.
    let lock = move || File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
    let turn = tokio::task::spawn_blocking(lock).await??;
    let summaries = gateway.hub.summaries(persona, &gateway.hub.admins(), "", LISTED).await?;
    let rewrite = move || {
        let _turn = turn;
        let before = read_or_empty(&path)?;
        let after = format!("{}\n\n{}", hand_written(&before), list(&summaries)).trim_start_matches('\n').to_owned();
        if after == before {
            return Ok(());
        }
        files::write_secret(&path, after.as_bytes()).with_context(|| path.display().to_string())
    };
    tokio::task::spawn_blocking(rewrite).await?
}

fn list(summaries: &[Summary]) -> String {
    let entry = |Summary { conversation, subject, text, at, .. }: &Summary| {
        let readers: Vec<_> = conversation.readers.iter().map(|reader| reader.address()).collect();
        let line = excerpt(&format!("{}, {}, “{subject}”: {text}", day(*at), readers.join(", ")), usize::MAX);
        format!("- {OPEN}{}{CLOSE}\n", line.replace('<', "&lt;"))
    };
    match summaries {
        [] => String::new(),
        _ => format!("## {OPEN}{HEADING}{CLOSE}\n\n{}", summaries.iter().map(entry).collect::<String>()),
    }
}

/// Returns `text` without the generated entries, even those that an editor has wrapped or that have lost a marker.
fn hand_written(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    let (mut kept, mut entry_start) = (Vec::new(), None);
    for line in lines {
        let squeezed: String = line.split_whitespace().collect::<String>().to_lowercase();
        let (opens, closes) = (squeezed.contains("<!--auto"), squeezed.contains("/auto-->"));
        if opens {
            entry_start = Some(kept.len());
        }
        if closes {
            kept.truncate(entry_start.take().unwrap_or(kept.len()));
            kept.extend(line.rsplit_once("-->").map(|(_, rest)| rest.trim()).filter(|rest| !rest.is_empty()));
        } else if !opens {
            kept.push(line);
        }
    }
    kept.join("\n").trim_end().trim_start_matches('\n').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_survive_wherever_they_are_typed() {
        let text =
            format!("Above\n## {OPEN}Recent{CLOSE}\n- {OPEN}a{CLOSE}\nBetween\n- {OPEN}b{CLOSE} Beside\nBelow\n");
        assert_eq!(hand_written(&text), "Above\nBetween\nBeside\nBelow");
    }

    #[test]
    fn a_damaged_entry_does_not_become_a_note() {
        for entry in [
            format!("- {OPEN}secret\n  secret\n  secret{CLOSE}"),
            format!("- {OPEN}secret"),
            format!("- secret{CLOSE}"),
            "- <!--AUTO-->secret <!--  /Auto --> ".into(),
        ] {
            assert_eq!(hand_written(&format!("Note\n{entry}\nMore\n- {OPEN}secret{CLOSE}")), "Note\nMore", "{entry}");
        }
    }
}
