//! The format of `rules.toml`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Deserializer};
use whatlang::Lang;

use crate::config::texts;
use crate::persona::Persona;
use crate::store::Priority;

const LABEL_CHARS: usize = 40;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// After this many answers in one conversation, the next message goes to a person.
    pub person_after: Option<std::num::NonZeroU32>,
    /// What the writer is told when the gateway hands their conversation to a person.
    pub hand_off_reply: Option<String>,
    #[serde(rename = "rule")]
    pub all: Vec<Rule>,
}

/// A rule applies if all of its conditions are met. A condition that is a list is met by any one item.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub enabled: Option<bool>,

    #[serde(deserialize_with = "keywords")]
    pub from: Vec<String>,
    #[serde(deserialize_with = "keywords")]
    pub to: Vec<String>,
    #[serde(deserialize_with = "keywords")]
    pub tag: Vec<String>,
    /// Maps a header's name to text that the header must contain. The text may be empty.
    pub header: BTreeMap<String, String>,
    #[serde(deserialize_with = "keywords")]
    pub words: Vec<String>,
    #[serde(deserialize_with = "languages")]
    pub language: Vec<Lang>,
    #[serde(deserialize_with = "postal::settings::keyword")]
    pub hours: Option<Hours>,
    pub topic: Option<String>,
    /// Labels of which the thread must have one, possibly from an earlier rule.
    #[serde(deserialize_with = "keywords")]
    pub has_label: Vec<String>,

    #[serde(deserialize_with = "keywords")]
    pub label: Vec<String>,
    #[serde(deserialize_with = "postal::settings::keyword")]
    pub priority: Option<Priority>,
    pub assign: Option<String>,
    /// True holds replies for approval. False sends replies that the persona's own setting would hold.
    pub approval: Option<bool>,
    /// With `approval = false`, the percentage of replies that are still held as a spot check.
    pub sample: Option<u8>,
    pub hand_off: Option<String>,
    pub silent: bool,
    /// With `silent`, also marks the thread as resolved, so that it needs no person either.
    pub resolve: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hours {
    Open,
    Closed,
}

impl Rules {
    pub fn of(persona: &Persona) -> Result<Self> {
        let Some(file) = persona.rules_file() else { return Ok(Self::default()) };
        let read = || Self::parse(&postal::files::read_text(&file)?);
        read().with_context(|| file.display().to_string())
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut rules: Self = toml::from_str(text)?;
        for (n, rule) in rules.all.iter_mut().enumerate() {
            rule.name =
                Some(rule.name.trim()).filter(|name| !name.is_empty()).map_or(format!("number {}", n + 1), Into::into);
            let Rule { name, label, priority, assign, approval, hand_off, silent, resolve, .. } = &*rule;
            let acts = !label.is_empty() || priority.is_some() || assign.is_some() || hand_off.is_some();
            ensure!(
                acts || approval.is_some() || *silent,
                "rule {name:?} needs one of label, priority, assign, approval, hand_off and silent"
            );
            ensure!(
                rule.sample.is_none_or(|it| it <= 100 && *approval == Some(false)),
                "rule {name:?} can have a sample, of 0 to 100, only with approval = false"
            );
            ensure!(*silent || !resolve, "rule {name:?} can resolve only with silent = true");
            ensure!(
                label.iter().all(|it| it.chars().count() <= LABEL_CHARS),
                "a label has at most {LABEL_CHARS} characters"
            );
        }
        Ok(rules)
    }
}

/// Deserialises a string or a list of strings, converted to lower case.
fn keywords<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let all = texts(input)?;
    let all: Vec<_> = all.iter().map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()).collect();
    // An empty condition would match every message.
    if all.is_empty() || all.iter().any(String::is_empty) {
        Err(serde::de::Error::custom("it must not be empty"))
    } else {
        Ok(all)
    }
}

fn languages<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Lang>, D::Error> {
    let language = |name: String| {
        let is_it = |it: &&Lang| [it.eng_name(), it.name(), it.code()].iter().any(|known| known.to_lowercase() == name);
        let found = Lang::all().iter().find(is_it).copied();
        found.ok_or_else(|| serde::de::Error::custom(format!("{name:?} is not a language's name, such as \"German\"")))
    };
    keywords(input)?.into_iter().map(language).collect()
}
