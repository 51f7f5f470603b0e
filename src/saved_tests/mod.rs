//! A persona's `tests/*.toml`: sample messages, with expectations about their answers.

mod anonymous;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Deserializer, Serialize};

pub use self::anonymous::Anonymiser;
use crate::config::texts;
use crate::contact::Contact;
use crate::persona::{Persona, TESTS_FOLDER, files_under};

pub const ANYONE: &str = "customer@example.org";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SavedTest {
    /// The thread that the test was made from. The test is erased along with that thread's people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    #[serde(deserialize_with = "sender", skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven: Option<bool>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// The messages are answered in order, and the expectations apply to the last answer.
    #[serde(alias = "messages", deserialize_with = "texts")]
    pub message: Vec<String>,

    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub contains: Vec<String>,
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<String>,
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub never_calls: Vec<String>,
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub source: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hand_off: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent: Option<bool>,
    /// Whether the checks find fault with the reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<bool>,
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub judge: Vec<String>,
    /// The result that each tool returns when it is called.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub results: BTreeMap<String, String>,
}

fn sender<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let written = String::deserialize(input)?;
    let address = written.rsplit_once('<').map_or(&*written, |(_, rest)| rest.trim_end().trim_end_matches('>'));
    address.parse::<Contact>().map_err(serde::de::Error::custom)?;
    Ok(Some(address.into()))
}

impl SavedTest {
    pub fn parse(text: &str) -> Result<Self> {
        let test: Self = toml::from_str(text)?;
        ensure!(test.message.iter().any(|it| !it.trim().is_empty()), "line 1: it needs a `message`");
        let lists = [&test.contains, &test.lacks, &test.calls, &test.never_calls, &test.source, &test.judge];
        let expects =
            lists.iter().any(|list| !list.is_empty()) || test.hand_off.or(test.silent).or(test.held).is_some();
        ensure!(expects, "line 1: it expects nothing; add `contains`, `lacks` or the like");
        Ok(test)
    }

    pub fn read(file: &Path) -> Result<Self> {
        Self::parse(&postal::files::read_text(file)?)
    }

    /// Saves the test, replacing any of the same name, and returns its path within the persona's folder.
    pub fn save(&self, persona: &Persona, name: &str) -> Result<String> {
        let piece = format!("{TESTS_FOLDER}/{name}.toml");
        postal::files::write_atomic(&persona.folder.join(&piece), toml::to_string_pretty(self)?.as_bytes())
            .context(piece.clone())?;
        Ok(piece)
    }

    /// Works like [`Self::save`],
    /// but picks a new name rather than replace a different test that somebody may have edited.
    pub fn save_beside(&self, persona: &Persona, name: &str) -> Result<String> {
        let text = toml::to_string_pretty(self)?;
        let mut names = (1..).map(|n| if n == 1 { name.into() } else { format!("{name}-{n}") });
        let is_free = |name: &String| {
            let file = persona.folder.join(TESTS_FOLDER).join(format!("{name}.toml"));
            !file.exists() || postal::files::read_text(&file).is_ok_and(|there| there == text)
        };
        self.save(persona, &names.find(is_free).context("no name is free")?)
    }
}

pub fn files(persona: &Persona) -> Vec<PathBuf> {
    files_and_others(persona).0
}

/// Returns the test files, and the other files in the folder, which are ignored.
pub fn files_and_others(persona: &Persona) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let is_test = |file: &PathBuf| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    files_under(&persona.folder.join(TESTS_FOLDER)).into_iter().partition(is_test)
}
