//! An HTTP request template with `{placeholders}`. Arguments are escaped so that they cannot change its structure.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

/// The one placeholder that the gateway fills, and never the model.
pub(crate) const SPEAKER: &str = "speaker";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([A-Za-z_][A-Za-z0-9_-]*)\}").expect("a valid pattern"));

#[derive(Clone, Deserialize)]
#[serde(try_from = "Keys")]
pub(crate) struct Endpoint {
    pub description: String,
    pub method: Method,
    pub url: String,
    /// Additional query parameters. Here and in the body, an entry whose argument is not given is left out.
    pub query: Map<String, Value>,
    pub body: Option<Value>,
    /// The body is sent as a form, and not as JSON.
    pub form: bool,
    pub schema: Value,
    pub token_env: Option<String>,
    /// For each header, the variable that holds its value.
    pub headers_env: BTreeMap<String, String>,
    /// Whether the results can be trusted to contain no text written by outsiders.
    pub trusted: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    description: String,
    method: Option<String>,
    url: String,
    body: Option<Value>,
    #[serde(default)]
    form: bool,
    #[serde(default)]
    arguments: BTreeMap<String, Argument>,
    token_env: Option<String>,
    #[serde(default)]
    headers_env: BTreeMap<String, String>,
    #[serde(default)]
    trusted: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Argument {
    #[serde(rename = "type")]
    kind: Option<String>,
    description: Option<String>,
}

impl TryFrom<Keys> for Endpoint {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        let Keys { description, method, url, body, form, mut arguments, token_env, headers_env, trusted } = keys;
        let method = match &*method.as_deref().unwrap_or("GET").trim().to_uppercase() {
            "GET" if body.is_some() => return Err("a GET has no body; set `method`".into()),
            known @ ("GET" | "POST" | "PUT" | "PATCH" | "DELETE") => known.parse().map_err(|_| known)?,
            other => return Err(format!("{other} is not one of GET, POST, PUT, PATCH and DELETE")),
        };
        let body = match body {
            Some(Value::String(text)) => Some(serde_json::from_str(&text).map_err(|error| {
                format!("a body is a table, or JSON in which each placeholder stands inside quotes: {error}")
            })?),
            other => other,
        };
        let (url, query, schema) = (url.trim().into(), Map::new(), Value::Null);
        let endpoint = Self { description, method, url, query, body, form, schema, token_env, headers_env, trusted };
        let mut properties = Map::new();
        for name in endpoint.placeholders().into_iter().filter(|name| name != SPEAKER) {
            let Argument { kind, description } =
                arguments.remove(&name).unwrap_or(Argument { kind: None, description: None });
            let kind = kind.map_or("string".into(), |kind| kind.trim().to_lowercase());
            if !["string", "integer", "number", "boolean"].contains(&&*kind) {
                return Err(format!("the type of {name} is not one of string, integer, number and boolean"));
            }
            let mut property = json!({"type": kind});
            description.into_iter().for_each(|text| property["description"] = text.into());
            properties.insert(name, property);
        }
        if let Some(unused) = arguments.keys().next() {
            return Err(format!("arguments.{unused} fills no placeholder that the model can fill"));
        }
        let required: Vec<_> = properties.keys().collect();
        Self { schema: json!({"type": "object", "required": required, "properties": properties}), ..endpoint }.checked()
    }
}

impl Endpoint {
    /// Fails if an argument could change the URL's origin, because the headers would then send secrets elsewhere.
    pub fn checked(self) -> Result<Self, String> {
        let origin = |filler: &str| {
            let url = Url::parse(&PLACEHOLDER.replace_all(&self.url, filler)).ok();
            url.filter(|url| ["http", "https"].contains(&url.scheme())).map(|url| url.origin())
        };
        match (origin("1"), origin("2")) {
            (Some(one), Some(other)) if one == other => Ok(self),
            _ => Err(format!("{:?} must be an http or https URL, with placeholders only after its host", self.url)),
        }
    }

    /// Returns the names of the placeholders in order, without duplicates.
    pub fn placeholders(&self) -> Vec<String> {
        let (all, mut names) = (json!([self.url, self.query, self.body]).to_string(), Vec::new());
        for name in PLACEHOLDER.captures_iter(&all).map(|found| found[1].to_owned()) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        names
    }

    /// Returns the request's URL and body with the arguments filled in. The error text is written for the model.
    pub fn fill(&self, arguments: &Map<String, Value>) -> Result<(Url, Option<Value>), String> {
        for name in self.schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            arguments.get(name).ok_or(format!("bad arguments: {name} is missing."))?;
        }
        for (name, value) in arguments {
            let kind = self.schema["properties"][name]["type"].as_str().unwrap_or_default();
            let fits = match kind {
                "string" => value.is_string(),
                "integer" => value.is_i64(),
                "number" => value.is_number(),
                "boolean" => value.is_boolean(),
                _ => true,
            };
            fits.then_some(()).ok_or(format!("bad arguments: {name} must be of the type {kind}."))?;
        }
        let text = |name: &str| arguments.get(name).map(plain).unwrap_or_default();
        // An empty path segment would address the whole collection, and dots its parent, even if they are encoded.
        let path = self.url.split('?').next().unwrap_or_default();
        if let Some(found) = PLACEHOLDER.captures_iter(path).find(|it| text(&it[1]).trim_matches('.').is_empty()) {
            return Err(format!("bad arguments: {} must be more than dots.", &found[1]));
        }
        let encoded = |found: &regex::Captures| utf8_percent_encode(&text(&found[1]), RESERVED).to_string();
        let mut url = Url::parse(&PLACEHOLDER.replace_all(&self.url, encoded)).map_err(|error| error.to_string())?;
        let query = pairs(&filled(&self.query.clone().into(), arguments).unwrap_or_default());
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok((url, self.body.as_ref().and_then(|body| filled(body, arguments))))
    }

    /// Encodes a body from [`Self::fill`], and returns its media type and text.
    pub fn encode(&self, body: &Value) -> (&'static str, String) {
        let as_form = || url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs(body)).finish();
        if self.form {
            ("application/x-www-form-urlencoded", as_form())
        } else {
            ("application/json", body.to_string())
        }
    }
}

/// Fills the placeholders in `template`. A string that is exactly one placeholder becomes the argument with its JSON
/// type, or `None` if the argument is missing.
fn filled(template: &Value, arguments: &Map<String, Value>) -> Option<Value> {
    Some(match template {
        Value::String(text) => match PLACEHOLDER.captures(text).filter(|found| found[0].len() == text.len()) {
            Some(whole) => arguments.get(&whole[1])?.clone(),
            None => {
                let value = |found: &regex::Captures| arguments.get(&found[1]).map(plain).unwrap_or_default();
                PLACEHOLDER.replace_all(text, value).into()
            }
        },
        Value::Array(items) => items.iter().filter_map(|item| filled(item, arguments)).collect(),
        Value::Object(entries) => {
            entries.iter().filter_map(|(key, value)| Some((key.clone(), filled(value, arguments)?))).collect()
        }
        other => other.clone(),
    })
}

/// Flattens an object into key-value pairs. A list repeats its key for each item.
fn pairs(object: &Value) -> Vec<(String, String)> {
    let entries = object.as_object().into_iter().flatten();
    let items = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    entries.flat_map(|(key, value)| items(value).into_iter().map(|item| (key.clone(), plain(&item)))).collect()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;
    use proptest::prelude::*;

    use super::*;

    fn endpoint(keys: &str) -> Result<Endpoint, String> {
        toml::from_str(&format!("description = 'x'\n{keys}")).map_err(|error| error.to_string())
    }

    #[test]
    fn a_mistake_is_named() {
        for (keys, named) in [
            ("url = 'https://{shop}.example/'", "only after its host"),
            ("url = 'https://shop.example{path}'", "only after its host"),
            ("url = 'file:///{name}'", "http or https"),
            ("url = 'https://shop.example/'\nbody = {a = 1}", "a GET has no body"),
            ("url = 'https://shop.example/'\nmethod = 'post'\nbody = '{\"a\": {a}}'", "inside quotes"),
            ("url = 'https://shop.example/{speaker}'\narguments.speaker = {}", "fills no placeholder"),
        ] {
            let error = endpoint(keys).err().unwrap();
            assert!(error.contains(named), "{error}");
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded(256))]

        #[test]
        fn an_argument_stays_data(text in r#"([a./\\?#&=%"\n é]|%2e|\{speaker\}){0,8}"#) {
            let keys = "method = 'PUT'\nurl = 'https://shop.example/a/{x}/b?q={x}&who={speaker}'\nbody = {x = 'is {x}'}";
            let arguments = json!({"x": text, "speaker": "ann@example.org"});
            let Ok((url, body)) = endpoint(keys).unwrap().fill(arguments.as_object().unwrap()) else {
                prop_assert!(text.chars().all(|c| c == '.'));
                return Ok(());
            };
            let path: Vec<_> = url.path_segments().unwrap().map(|it| percent_decode_str(it).decode_utf8_lossy()).collect();
            prop_assert_eq!(path, ["a", &text, "b"]);
            prop_assert_eq!(url.query_pairs().map(|(_, value)| value).collect::<Vec<_>>(), [&text, "ann@example.org"]);
            prop_assert_eq!(body, Some(json!({"x": format!("is {text}")})));
        }
    }
}
