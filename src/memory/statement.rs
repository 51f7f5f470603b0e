//! Validates a memory given by the operator, an import or a model, and turns it into a note.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use crate::store::identities::IdentityType;
use crate::store::memory::{Edge, Node, Note, Tier};

const LONGEST_TEXT: usize = 20_000;
const LONGEST_NAME: usize = 200;

/// Predicates that have only one value at a time, so a newer value supersedes the older.
pub const SINGLE_PREDICATES: [&str; 14] = [
    "name",
    "lives_in",
    "address",
    "based_in",
    "works_at",
    "job_title",
    "studies_at",
    "partner",
    "birthday",
    "phone",
    "timezone",
    "language",
    "diet",
    "status",
];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    pub text: String,
    /// Absent, empty or "me" means the memory's owner.
    pub subject: Option<String>,
    pub subject_type: Option<String>,
    pub predicate: Option<String>,
    pub object: Option<String>,
    pub object_type: Option<String>,
    /// Whether the predicate has only one value at a time. Those in [`SINGLE_PREDICATES`] always do.
    pub single: Option<bool>,
}

impl Statement {
    /// Fills `base` with this statement. A fact whose object is an entity, not a plain value, becomes a relationship.
    pub fn into_note(self, base: Note) -> Result<Note> {
        let text = checked_text(&self.text)?;
        let (predicate, object) = match (given(&self.predicate), given(&self.object)) {
            (None, None) => return Ok(Note { text, ..base }),
            (Some(predicate), Some(object)) => (predicate, object),
            _ => bail!("a predicate and an object go together"),
        };
        let subject = given(&self.subject).filter(|name| !["me", "i"].contains(&name.to_lowercase().as_str()));
        let too_long = |name: &str| name.chars().count() > LONGEST_NAME;
        ensure!(
            !subject.into_iter().chain([predicate, object]).any(too_long),
            "a subject, predicate or object has at most {LONGEST_NAME} characters"
        );
        let predicate = predicate.to_lowercase().replace([' ', '-'], "_");
        let edge = Edge {
            subject: subject.map(|name| node(name, &self.subject_type)).transpose()?,
            object: node(object, &self.object_type)?,
            single: self.single == Some(true) || SINGLE_PREDICATES.contains(&predicate.as_str()),
            predicate,
        };
        let relates = given(&self.object_type).is_some_and(|kind| !kind.eq_ignore_ascii_case("value"));
        let tier = if relates && base.tier == Tier::Fact { Tier::Relationship } else { base.tier };
        Ok(Note { text, tier, edge: Some(edge), ..base })
    }
}

fn checked_text(text: &str) -> Result<String> {
    let text = text.trim();
    ensure!(!text.is_empty(), "the text is empty");
    ensure!(text.chars().count() <= LONGEST_TEXT, "a memory has at most {LONGEST_TEXT} characters");
    Ok(text.into())
}

/// Builds a graph node. A person's name is never linked to an identity, because anyone can type any name.
fn node(name: &str, kind: &Option<String>) -> Result<Node> {
    let make = match given(kind).map(str::to_lowercase).as_deref() {
        Some("org") => Some(IdentityType::Org),
        Some("place") => Some(IdentityType::Place),
        Some("project") => Some(IdentityType::Project),
        None | Some("person" | "value") => None,
        Some(other) => bail!("{other:?} is not one of person, org, place, project, value"),
    };
    Ok(Node::new(name, make))
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}
