//! How a built-in tool says what it is.

use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};

use super::{Done, Error, Invocation, Roles};
use crate::config::Config;
use crate::harness::Context;
use crate::model::ToolSpec;
use crate::persona::Persona;

type Body = for<'a> fn(&'a Invocation<'a>) -> BoxFuture<'a, Result<Done, Error>>;

type Condition = fn(&Context<'_>) -> bool;

pub struct Builtin {
    pub name: &'static str,
    pub description: &'static str,
    pub parameters: &'static [Parameter],
    /// Who may use it unless the persona says otherwise.
    pub grant: Roles,
    /// A use of it that needs no grant. The tool itself checks the grant for any other.
    pub open_for: Option<&'static str>,
    /// A name under which a persona can grant it together with others.
    pub group: Option<&'static str>,
    /// Its effect must not be repeated: intent is journaled first, and after a crash its outcome is unknown.
    pub once: bool,
    /// Its arguments leave the machine.
    pub outside: bool,
    /// It waits for approval once the run has read somebody else's text.
    pub guarded: bool,
    /// False while something that it needs is not set up.
    pub offered: fn(&Config, &Persona) -> bool,
    /// What its description adds for this persona.
    pub details: Option<fn(&Config, &Persona) -> String>,
    /// False where this run could do nothing with it. It is then left out of the prompt, and a call is still checked.
    pub is_of_use: Condition,
    pub body: Body,
}

impl Builtin {
    pub const fn new(name: &'static str, description: &'static str, body: Body) -> Self {
        Self {
            name,
            description,
            parameters: &[],
            grant: Roles::Admins,
            open_for: None,
            group: None,
            once: false,
            outside: false,
            guarded: false,
            offered: |_, _| true,
            details: None,
            is_of_use: |_| true,
            body,
        }
    }

    pub fn spec(&self, config: &Config, persona: &Persona) -> ToolSpec {
        self.spec_with(config, persona, |_| true)
    }

    /// With only what is of use to this run.
    pub fn spec_for(&self, run: &Context<'_>) -> Option<ToolSpec> {
        (self.is_of_use)(run).then(|| self.spec_with(run.config, run.persona, |each| (each.is_of_use)(run)))
    }

    fn spec_with(&self, config: &Config, persona: &Persona, is_shown: impl Fn(&&Parameter) -> bool) -> ToolSpec {
        let properties: Map<_, _> =
            self.parameters.iter().filter(is_shown).map(|each| (each.name.into(), each.schema())).collect();
        let required: Vec<_> = self.parameters.iter().filter(|each| each.required).map(|each| each.name).collect();
        let mut schema = json!({"type": "object", "required": required});
        schema["properties"] = properties.into();
        let details = self.details.map(|details| format!(" {}", details(config, persona))).unwrap_or_default();
        ToolSpec { name: self.name.into(), description: format!("{}{details}", self.description), schema }
    }
}

#[derive(Clone, Copy)]
pub struct Parameter {
    name: &'static str,
    description: &'static str,
    json_type: &'static str,
    required: bool,
    is_of_use: Condition,
}

impl Parameter {
    pub const fn text(name: &'static str, description: &'static str) -> Self {
        Self { name, description, json_type: "string", required: true, is_of_use: |_| true }
    }

    pub const fn texts(name: &'static str, description: &'static str) -> Self {
        Self { json_type: "array", ..Self::text(name, description) }
    }

    pub const fn integer(name: &'static str, description: &'static str) -> Self {
        Self { json_type: "integer", ..Self::text(name, description) }
    }

    pub const fn flag(name: &'static str, description: &'static str) -> Self {
        Self { json_type: "boolean", ..Self::text(name, description) }
    }

    pub const fn optional(self) -> Self {
        Self { required: false, ..self }
    }

    pub const fn optional_where(self, is_of_use: Condition) -> Self {
        Self { is_of_use, ..self.optional() }
    }

    fn schema(&self) -> Value {
        let mut schema = json!({"type": self.json_type, "description": self.description});
        if self.json_type == "array" {
            schema["items"] = json!({"type": "string"});
        }
        schema
    }

    /// Small models write `"5"` for 5, one address for a list of one, and null for what they leave out.
    pub fn tidy(&self, arguments: &mut Map<String, Value>) {
        let Some(value) = arguments.get_mut(self.name) else { return };
        match (&*value, self.json_type) {
            (Value::Null, _) => drop(arguments.remove(self.name)),
            (Value::String(_), "string") => {}
            (Value::String(text), "array") => {
                *value = serde_json::from_str(text).map_or_else(|_| json!([text]), Value::Array);
            }
            (Value::String(text), _) => *value = text.trim().parse().unwrap_or_else(|_| value.clone()),
            (Value::Number(number), "string") => *value = number.to_string().into(),
            _ => {}
        }
    }
}
