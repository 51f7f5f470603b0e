//! A persona's `responsibilities/*.md`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use postal::address::Address;
use serde::Serialize;

use super::schedule::Schedule;
use crate::envelope::Contact;
use crate::front_matter::{self, Entry, Fault};
use crate::persona::Persona;
use crate::zone::Zone;

const DEFAULT_CATCH_UP: Duration = Duration::from_secs(12 * 3600);
const MAX_FILE_BYTES: u64 = 64 << 10;
const KEYS: &str = "name, schedule, enabled, timezone, catch_up, deliver_to, subject, description";

#[derive(Clone, PartialEq)]
pub struct Responsibility {
    pub name: String,
    pub file: PathBuf,
    pub schedule: Schedule,
    pub zone: Zone,
    pub enabled: bool,
    /// How late a missed run may still start.
    pub catch_up: Duration,
    pub deliver_to: Vec<Contact>,
    pub subject: Option<String>,
    pub prompt: String,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct BadFile {
    pub file: PathBuf,
    pub line: usize,
    pub detail: String,
}

impl fmt::Display for BadFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.file.display(), self.line, self.detail)
    }
}

/// The contents of one persona's responsibilities folder.
#[derive(Clone, Default, PartialEq)]
pub struct Folder {
    pub responsibilities: Vec<Responsibility>,
    pub bad_files: Vec<BadFile>,
}

impl Folder {
    pub fn read(persona: &Persona, owner: Option<&Address>) -> Self {
        Self::read_for(persona, owner.map(Contact::email).as_ref())
    }

    /// Works like [`Self::read`], for an owner on any channel.
    pub fn read_for(persona: &Persona, owner: Option<&Contact>) -> Self {
        let mut folder = Self::default();
        for file in persona.responsibility_files() {
            let loaded = read_text(&file).and_then(|text| folder.parse(&file, &text, owner));
            match loaded {
                Ok(responsibility) => folder.responsibilities.push(responsibility),
                Err((line, detail)) => folder.bad_files.push(BadFile { file, line, detail }),
            }
        }
        folder
    }

    pub fn named(&self, name: &str) -> Option<&Responsibility> {
        self.responsibilities.iter().find(|known| known.name.eq_ignore_ascii_case(name.trim()))
    }

    pub fn parse(&self, file: &Path, text: &str, owner: Option<&Contact>) -> Result<Responsibility, Fault> {
        let (entries, prompt) = front_matter::split(text)?;
        let line_of = |key: &str| entries.iter().find(|entry| entry.key == key).map_or(1, |entry| entry.line);
        let fault = |entry: &Entry, error: anyhow::Error| (entry.line, format!("{}: {error:#}", entry.key));
        let schedule = entries.iter().find(|entry| entry.key == "schedule");
        let schedule = schedule.ok_or((1, "the front matter needs a line such as schedule: \"0 8 * * 1-5\"".into()))?;
        let mut responsibility = Responsibility {
            name: file.file_stem().unwrap_or_default().to_string_lossy().into(),
            file: file.into(),
            schedule: Schedule::parse(&schedule.value).map_err(|error| fault(schedule, error))?,
            zone: Zone::System,
            enabled: true,
            catch_up: DEFAULT_CATCH_UP,
            deliver_to: Vec::new(),
            subject: None,
            prompt,
        };
        for entry in &entries {
            if line_of(&entry.key) != entry.line {
                return Err((entry.line, format!("{} is already set in line {}", entry.key, line_of(&entry.key))));
            }
            responsibility.set(&entry.key, &entry.value, owner).map_err(|error| fault(entry, error))?;
        }
        if let Some(other) = self.named(&responsibility.name) {
            return Err((line_of("name"), format!("the name {} is taken by {}", other.name, other.file.display())));
        }
        if responsibility.prompt.is_empty() {
            return Err((text.trim_end().lines().count(), "write what to do below the front matter".into()));
        }
        Ok(responsibility)
    }
}

impl Responsibility {
    /// Returns the first due time after `after`, or `None` if the responsibility is disabled.
    pub fn next_after(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.enabled.then(|| self.schedule.next_after(after, self.zone))?
    }

    fn set(&mut self, key: &str, value: &str, owner: Option<&Contact>) -> Result<()> {
        match key {
            "schedule" | "description" => {}
            "name" => {
                ensure!(!value.is_empty() && !value.contains(char::is_control), "write a name, or remove the line");
                self.name = value.into();
            }
            "enabled" => self.enabled = flag(value).with_context(|| format!("{value:?} is not true or false"))?,
            "timezone" => self.zone = Zone::named(value)?,
            "catch_up" => self.catch_up = window(value)?,
            "deliver_to" => {
                self.deliver_to = front_matter::items(value).map(|to| recipient(to, owner)).collect::<Result<_>>()?
            }
            "subject" => self.subject = (!value.is_empty()).then(|| value.into()),
            _ => bail!("unknown key; the keys are {KEYS}"),
        }
        Ok(())
    }
}

fn read_text(file: &Path) -> Result<String, Fault> {
    if file.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
        return Err((1, format!("the file is larger than {} KiB", MAX_FILE_BYTES >> 10)));
    }
    postal::files::read_text(file).map_err(|error| (1, error.to_string()))
}

fn flag(value: &str) -> Option<bool> {
    match value.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn window(value: &str) -> Result<Duration> {
    match flag(value) {
        Some(true) => Ok(DEFAULT_CATCH_UP),
        Some(false) => Ok(Duration::ZERO),
        None => humantime_serde::re::humantime::parse_duration(&value.to_lowercase())
            .ok()
            .with_context(|| format!("{value:?} is not true, false or a time such as 30m, 6h or 2d")),
    }
}

/// Parses `owner`, a mail address, or `channel:address`.
fn recipient(text: &str, owner: Option<&Contact>) -> Result<Contact> {
    if text.eq_ignore_ascii_case("owner") {
        return owner.cloned().context("protege.toml names no owner");
    }
    text.parse()
}
