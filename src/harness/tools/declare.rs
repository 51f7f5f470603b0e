//! The declaration of a built-in tool.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::{Done, Error, Invocation, Roles};
use crate::config::Config;
use crate::harness::Context;
use crate::model::ToolSpec;
use crate::persona::Persona;

type Body = for<'a> fn(&'a Invocation<'a>) -> BoxFuture<'a, Result<Done, Error>>;

pub struct Builtin {
    pub name: &'static str,
    pub description: &'static str,
    /// Returns the JSON schema of the arguments type. The doc comments on that type's fields are shown to the model.
    pub schema: fn() -> Value,
    /// Returns false for an argument that is useless in this run, which leaves it out of the prompt.
    pub shows: fn(&Context<'_>, &str) -> bool,
    /// The roles that may use the tool unless the persona overrides them.
    pub grant: Roles,
    /// Describes a use of the tool that needs no grant. The tool checks the grant itself for any other use.
    pub open_for: Option<&'static str>,
    /// A name under which a persona can grant several tools at once.
    pub group: Option<&'static str>,
    /// The tool is not idempotent. Its intent is journaled first, and after a crash its outcome is reported as unknown.
    pub once: bool,
    /// The tool sends its arguments off the machine.
    pub outside: bool,
    /// The tool needs approval once the run has read text by someone other than the speaker.
    pub guarded: bool,
    /// Returns false while something that the tool needs is not configured.
    pub offered: fn(&Config, &Persona) -> bool,
    /// Returns persona-specific text to append to the description.
    pub details: Option<fn(&Config, &Persona) -> String>,
    /// Returns false if the tool is useless in this run.
    /// That only hides it from the prompt; calls are checked as usual.
    pub is_of_use: fn(&Context<'_>) -> bool,
    pub body: Body,
}

/// For a tool that takes none.
#[derive(JsonSchema)]
pub struct NoArguments {}

impl Builtin {
    pub const fn new<Arguments: JsonSchema>(name: &'static str, description: &'static str, body: Body) -> Self {
        Self {
            name,
            description,
            schema: schema_of::<Arguments>,
            shows: |_, _| true,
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
        let details = self.details.map(|details| format!(" {}", details(config, persona))).unwrap_or_default();
        let description = format!("{}{details}", self.description);
        // Every run needs the schemas, and copying one is much cheaper than deriving it.
        static SCHEMAS: Mutex<BTreeMap<&str, Value>> = Mutex::new(BTreeMap::new());
        let schema = SCHEMAS.lock().entry(self.name).or_insert_with(self.schema).clone();
        ToolSpec { name: self.name.into(), description, schema }
    }

    /// Returns the spec without the arguments that this run cannot use, or `None` if it has no use for the tool.
    pub fn spec_for(&self, run: &Context<'_>) -> Option<ToolSpec> {
        let mut spec = (self.is_of_use)(run).then(|| self.spec(run.config, run.persona))?;
        spec.schema["properties"].as_object_mut()?.retain(|name, _| (self.shows)(run, name));
        Some(spec)
    }
}

/// Builds a schema with only the keywords that every provider accepts. An optional argument gets a single type.
fn schema_of<Arguments: JsonSchema>() -> Value {
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let whole = generator.into_root_schema_for::<Arguments>().to_value();
    let plain = |(name, property): (&String, &Value)| {
        let mut plain = json!({"type": property["type"].get(0).unwrap_or(&property["type"])});
        for key in ["description", "items", "enum"] {
            property.get(key).into_iter().for_each(|value| plain[key] = value.clone());
        }
        (name.clone(), plain)
    };
    let properties: Map<_, _> = whole["properties"].as_object().into_iter().flatten().map(plain).collect();
    json!({"type": "object", "required": whole.get("required").unwrap_or(&json!([])), "properties": properties})
}

/// Coerces arguments to the schema. Small models write `"5"` for 5, a string for a list of one, and null for no value.
pub fn tidy(schema: &Value, arguments: &mut Map<String, Value>) {
    arguments.retain(|_, value| !value.is_null());
    for (name, value) in arguments {
        match (&*value, schema["properties"][name]["type"].as_str().unwrap_or("string")) {
            (Value::String(_), "string") => {}
            (Value::String(text), "array") => {
                *value = serde_json::from_str(text).map_or_else(|_| json!([text]), Value::Array);
            }
            (Value::String(text), _) => *value = text.trim().parse().unwrap_or_else(|_| value.clone()),
            (Value::Number(number), "string") if schema["properties"].get(name).is_some() => {
                *value = number.to_string().into();
            }
            _ => {}
        }
    }
}
