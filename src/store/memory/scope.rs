//! Which memories a read may touch: the public ones, and those that belong to every member of its audience.

use rusqlite::ToSql;

use crate::store::Audience;

pub const PUBLIC_SHELF: i64 = 0;
pub const KNOWLEDGE_SHELF: i64 = -1;

/// True of the current `memories` rows within a scope, given its [`Scope::with`] parameters.
pub const IN_SCOPE: &str = "(shelf = :common OR shelf BETWEEN :first AND :last)
    AND (persona IS NULL OR :persona IS NULL OR persona = :persona) AND superseded_by IS NULL";

#[derive(Clone)]
pub struct Scope {
    pub(super) common: i64,
    /// The owners whose shelves are open: nobody, one person or everybody.
    pub(super) first: i64,
    pub(super) last: i64,
    persona: Option<String>,
}

impl Scope {
    /// Without a persona, what any of them knows.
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

    /// A persona's knowledge is for anyone.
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
