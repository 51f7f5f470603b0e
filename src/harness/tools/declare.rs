//! How a built-in tool says what it is.

use futures_util::future::BoxFuture;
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
    /// The schema of the type that its arguments are read into. The comments on its fields are for the model.
    pub schema: fn() -> Value,
    /// False for an argument that this run could do nothing with, which is then left out of the prompt.
    pub shows: fn(&Context<'_>, &str) -> bool,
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
        ToolSpec { name: self.name.into(), description, schema: (self.schema)() }
    }

    /// With only what is of use to this run.
    pub fn spec_for(&self, run: &Context<'_>) -> Option<ToolSpec> {
        let mut spec = (self.is_of_use)(run).then(|| self.spec(run.config, run.persona))?;
        spec.schema["properties"].as_object_mut()?.retain(|name, _| (self.shows)(run, name));
        Some(spec)
    }
}

/// It keeps only the keywords that every provider takes, and an optional argument has one type and not two.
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

/// Small models write `"5"` for 5, one address for a list of one, and null for what they leave out.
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
