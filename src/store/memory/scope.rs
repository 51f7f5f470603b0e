//! Which memories a read may return: the public ones, and a person's own if the whole audience is that person.

use rusqlite::ToSql;

use crate::store::Audience;

pub const PUBLIC_SHELF: i64 = 0;
pub const KNOWLEDGE_SHELF: i64 = -1;

/// An SQL condition for the current `memories` rows in a scope. [`Scope::with`] gives its parameters.
pub const IN_SCOPE: &str = "(shelf = :common OR shelf BETWEEN :first AND :last)
    AND (persona IS NULL OR :persona IS NULL OR persona = :persona) AND superseded_by IS NULL";

#[derive(Clone)]
pub struct Scope {
    pub(super) common: i64,
    /// `first..=last` is the range of owners whose memories may be read: nobody, one person or everybody.
    pub(super) first: i64,
    pub(super) last: i64,
    persona: Option<String>,
}

impl Scope {
    /// The memories that `audience` may be shown. Without a persona, it covers those of all personas.
    pub fn memories(audience: &Audience, persona: Option<&str>) -> Self {
        let (first, last) = match audience.members() {
            [] => (1, i64::MAX),
            [one, others @ ..] => match one.identity {
                Some(owner) if others.iter().all(|other| other.identity == one.identity) => (owner, owner),
                _ => (1, 0),
            },
        };
        Self { common: PUBLIC_SHELF, first, last, persona: persona.map(Into::into) }
    }

    /// A persona's knowledge, which anyone may be shown.
    pub fn knowledge(persona: &str) -> Self {
        Self { common: KNOWLEDGE_SHELF, first: 1, last: 0, persona: Some(persona.into()) }
    }

    /// Whether it covers everybody's memories, as an admin's does.
    pub(crate) fn is_everyones(&self) -> bool {
        self.first < self.last
    }

    pub(super) fn with<'a>(&'a self, more: &[(&'a str, &'a dyn ToSql)]) -> Vec<(&'a str, &'a dyn ToSql)> {
        let own: [(&str, &dyn ToSql); 4] =
            [(":common", &self.common), (":first", &self.first), (":last", &self.last), (":persona", &self.persona)];
        [&own, more].concat()
    }
}
