//! Editing a persona's files one piece at a time. A version check keeps a save from overwriting someone else's change.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::personas::{self, PersonaChange};
use crate::gateway::Gateway;
use crate::persona::{
    DEFAULT_ROLES, KNOWLEDGE_FOLDER, PERSONALITY_FILE, PROCEDURES_FOLDER, PROFILE_FILE, Persona, Profile,
    RESPONSIBILITIES_FOLDER, RULES_FILE, TESTS_FOLDER,
};
use crate::scheduler::Folder;
use crate::workspace::read_or_empty;

pub const LARGEST_FILE: u64 = 512 << 10;
const NEW_RESPONSIBILITY: &str =
    "---\nschedule: \"0 8 * * 1-5\"\nenabled: false\n---\n\nSay here what to do, then set enabled to true.\n";

const NEW_TEST: &str = "message = \"When are you open?\"\ncontains = [\"Monday\"]\n";
const NEW_PROCEDURE: &str = "---\nwhen:\n---\n";

/// Held from checking a piece's version until writing it, so that two saves cannot both pass the check.
static SAVING: Mutex<()> = Mutex::new(());

pub enum Piece {
    /// A file, by its path relative to the persona's folder.
    File(PathBuf),
    /// A key of `persona.json`.
    Key(String),
    /// One entry of an object in `persona.json`, such as `style.warmth`.
    Entry(String, String),
}

impl FromStr for Piece {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let path = Path::new(name);
        let is_plain =
            |part: Component| matches!(part, Component::Normal(part) if !part.as_encoded_bytes().starts_with(b"."));
        let is_in = |folder| path.starts_with(folder) && path != Path::new(folder) && path.components().all(is_plain);
        Ok(match name.split_once('.') {
            _ if [PERSONALITY_FILE, RULES_FILE].contains(&name)
                || [KNOWLEDGE_FOLDER, RESPONSIBILITIES_FOLDER, PROCEDURES_FOLDER, TESTS_FOLDER]
                    .into_iter()
                    .any(is_in) =>
            {
                Self::File(path.into())
            }
            None if ["displayName", "aliases", "approval"].contains(&name) => Self::Key(name.into()),
            Some((key @ ("traits" | "style" | "channelPersonas" | "tools"), entry)) => {
                Self::Entry(key.into(), entry.trim().to_lowercase())
            }
            _ => bail!("{name:?} is no part of a persona that can be edited here"),
        })
    }
}

#[derive(Serialize)]
pub struct Content {
    pub text: String,
    pub version: String,
}

pub enum Saving {
    Saved(Content),
    /// Someone else changed the piece after it was read, so nothing was saved. Holds the current content.
    Overtaken(Content),
}

/// Reads several pieces of one persona, parsing `persona.json` only once.
pub struct Reader<'a> {
    gateway: &'a Gateway,
    pub persona: &'a Persona,
    profile: OnceLock<Result<Value>>,
}

impl<'a> Reader<'a> {
    pub fn new(gateway: &'a Gateway, persona: &'a Persona) -> Self {
        Self { gateway, persona, profile: OnceLock::new() }
    }

    pub fn read(&self, piece: &Piece) -> Result<Content> {
        let text = match piece {
            Piece::File(file) => {
                let path = self.persona.folder.join(file);
                let size = path.metadata().map_or(0, |file| file.len());
                ensure!(size <= LARGEST_FILE, "{} is too large to edit here", path.display());
                read_or_empty(&path)?
            }
            Piece::Key(key) => in_words(&self.profile()?[key]),
            Piece::Entry(key, name) => {
                let entries = entries(self.profile()?, key);
                entries.get(&spelling(&entries, name)).map(in_words).unwrap_or_default()
            }
        };
        Ok(Content { version: data_encoding::HEXLOWER.encode(&Sha256::digest(&text)[..12]), text })
    }

    /// Returns the error from loading `persona.json`, if any. No key can be edited while the file is broken.
    pub(crate) fn profile_fault(&self) -> Option<anyhow::Error> {
        self.profile().err()
    }

    fn profile(&self) -> Result<&Value> {
        self.profile.get_or_init(|| profile(self.gateway, self.persona)).as_ref().map_err(|error| anyhow!("{error:#}"))
    }
}

/// Reads a piece's current content from disk.
pub fn read(gateway: &Gateway, persona: &Persona, piece: &Piece) -> Result<Content> {
    Reader::new(gateway, persona).read(piece)
}

/// Saves a piece if it still has the version `base`. Refuses text that the gateway could not use.
pub fn save(gateway: &Gateway, persona: &Persona, piece: &Piece, base: &str, text: &str) -> Result<Saving> {
    let _saving = SAVING.lock();
    let current = read(gateway, persona, piece)?;
    if current.text == text {
        return Ok(Saving::Saved(current));
    }
    if current.version != base {
        return Ok(Saving::Overtaken(current));
    }
    match piece {
        Piece::File(file) => write_file(gateway, persona, file, text)?,
        Piece::Key(key) => write_key(gateway, persona, key, text.trim())?,
        Piece::Entry(key, name) => write_entry(gateway, persona, key, name, text)?,
    }
    read(gateway, persona, piece).map(Saving::Saved)
}

/// Creates a file in one of the persona's folders, and returns the name of the new piece.
pub fn add_file(gateway: &Gateway, persona: &Persona, folder: &str, name: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_alphanumeric() || " -_.".contains(c);
    let stem = name.trim().trim_end_matches(".md");
    let is_name = stem.starts_with(char::is_alphanumeric) && stem.len() <= 100 && stem.chars().all(is_allowed);
    ensure!(is_name, "name the file with letters, digits, spaces and hyphens");
    let piece =
        format!("{folder}/{}.{}", stem.trim_end_matches(".toml"), if folder == TESTS_FOLDER { "toml" } else { "md" });
    let file = file_of(&piece)?;
    ensure!(!persona.folder.join(&file).exists(), "there is a {piece} already");
    let text = match persona.blueprint() {
        _ if file.starts_with(RESPONSIBILITIES_FOLDER) => NEW_RESPONSIBILITY.into(),
        _ if file.starts_with(TESTS_FOLDER) => NEW_TEST.into(),
        None if file.starts_with(PROCEDURES_FOLDER) => NEW_PROCEDURE.into(),
        // The new file overrides the blueprint's file of that name, so start from a copy. An empty file would hide it.
        Some(blueprint) => read_or_empty(&blueprint.folder.join(&file))?,
        None => String::new(),
    };
    write_file(gateway, persona, &file, &text).map(|()| piece)
}

pub fn remove_file(persona: &Persona, piece: &str) -> Result<()> {
    ensure!(piece != PERSONALITY_FILE, "a persona needs its {PERSONALITY_FILE}");
    let path = persona.folder.join(file_of(piece)?);
    ensure!(path.is_symlink() || path.exists(), super::not_found("file any more"));
    Ok(fs::remove_file(path)?)
}

fn file_of(piece: &str) -> Result<PathBuf> {
    let Piece::File(file) = piece.parse()? else { bail!("{piece} is no file") };
    Ok(file)
}

fn write_file(gateway: &Gateway, persona: &Persona, file: &Path, text: &str) -> Result<()> {
    ensure!(text.len() as u64 <= LARGEST_FILE, "the text is larger than {} KiB", LARGEST_FILE >> 10);
    let path = persona.folder.join(file);
    if file.starts_with(RESPONSIBILITIES_FOLDER) {
        let owner = gateway.config.owner_contact.as_ref();
        let mut others = Folder::read_for(persona, owner);
        others.responsibilities.retain(|other| other.file != path);
        others.parse(&path, text, owner).map_err(|(line, fault)| anyhow!("line {line}: {fault}"))?;
    }
    if file == Path::new(RULES_FILE) {
        crate::rules::Rules::parse(text)?;
    } else if file.starts_with(TESTS_FOLDER) {
        crate::saved_tests::SavedTest::parse(text)?;
    }
    Ok(postal::files::write_atomic(&path, text.as_bytes())?)
}

fn write_key(gateway: &Gateway, persona: &Persona, key: &str, text: &str) -> Result<()> {
    let change = match key {
        "displayName" => PersonaChange { name: Some(text.into()), ..PersonaChange::default() },
        "aliases" => PersonaChange { aliases: Some(items(text)), ..PersonaChange::default() },
        _ => return set_checked(gateway, persona, key, json!(Some(text).filter(|text| !text.is_empty()))),
    };
    personas::change(gateway, persona, change).map(drop)
}

fn write_entry(gateway: &Gateway, persona: &Persona, key: &str, name: &str, text: &str) -> Result<()> {
    let mut entries = entries(&profile(gateway, persona)?, key);
    let name = spelling(&entries, name);
    let value = match key {
        "tools" => grant(entries.get(&name), text),
        _ if text.trim().is_empty() => None,
        "channelPersonas" => Some(text.into()),
        _ => Some(text.trim().parse::<f64>().context("give a number from 0 to 1")?.into()),
    };
    match value {
        Some(value) => entries.insert(name, value),
        None => entries.shift_remove(&name),
    };
    set_checked(gateway, persona, key, entries.into())
}

/// Builds a tool's grant from the typed roles, keeping the `approval` setting of the previous grant.
fn grant(before: Option<&Value>, text: &str) -> Option<Value> {
    let roles = match items(&text.to_lowercase()).as_slice() {
        [] => None,
        [one] if one == "on" => Some(json!(true)),
        [one] => Some(json!(one)),
        several => Some(json!(several)),
    };
    match before.and_then(|before| before.get("approval")) {
        Some(approval) => Some(json!({"roles": roles.unwrap_or(DEFAULT_ROLES.into()), "approval": approval})),
        None => roles,
    }
}

fn set_checked(gateway: &Gateway, persona: &Persona, key: &str, value: Value) -> Result<()> {
    let mut changed = profile(gateway, persona)?;
    changed[key] = value.clone();
    changed.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
    serde_json::from_value::<Profile>(changed)?;
    gateway.personas.set_keys(persona, [(key, value)]).map(drop)
}

fn profile(gateway: &Gateway, persona: &Persona) -> Result<Value> {
    let file = persona.folder.join(PROFILE_FILE);
    Ok(json!(Profile::load(&file, &gateway.config.mail_domain).with_context(|| file.display().to_string())?))
}

fn entries(profile: &Value, key: &str) -> Map<String, Value> {
    profile[key].as_object().cloned().unwrap_or_default()
}

/// Returns `name` as `persona.json` spells it, or unchanged if there is no such entry.
fn spelling(entries: &Map<String, Value>, name: &str) -> String {
    entries.keys().find(|written| written.trim().eq_ignore_ascii_case(name)).map_or(name, String::as_str).into()
}

fn items(text: &str) -> Vec<String> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty()).map(Into::into).collect()
}

fn in_words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(true) => "on".into(),
        Value::Bool(false) => "nobody".into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(in_words).collect::<Vec<_>>().join(", "),
        Value::Object(setting) if setting.get("roles").is_some_and(|roles| roles == DEFAULT_ROLES) => String::new(),
        Value::Object(setting) => setting.get("roles").map_or("on".into(), in_words),
    }
}
