//! The chosen operations of an OpenAPI 3 document, as tools named `{document}__{operation}`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::Http;
use crate::config::{Endpoint, OpenApi, SPEAKER};
use crate::harness::tools::mcp::full_name;
use crate::persona::Stamp;

const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];
const FORM: &str = "application/x-www-form-urlencoded";
/// Schemas may refer to themselves, so below this depth an argument has only its type.
const DEEPEST: usize = 4;

type Documents = HashMap<PathBuf, (Option<Stamp>, Arc<Value>)>;
static DOCUMENTS: LazyLock<Mutex<Documents>> = LazyLock::new(Mutex::default);

pub fn tools(root: &Path, group: &str, settings: &OpenApi) -> Result<Vec<Http>> {
    let path = root.join(&settings.document);
    let document = read(&path).with_context(|| path.display().to_string())?;
    ensure!(document.get("openapi").is_some(), "the document is not one of OpenAPI 3");
    let mut unused: Vec<_> = settings.fixed.keys().cloned().collect();
    let mut tool = |wanted: &String| {
        let operation = find(&document, wanted.trim()).with_context(|| format!("there is no operation {wanted:?}"))?;
        let (endpoint, names) = operation.endpoint(settings).with_context(|| wanted.clone())?;
        unused.retain(|name| !names.contains(name));
        Ok(Http { name: full_name(group, wanted.trim()), group: Some(group.into()), endpoint })
    };
    let tools = settings.operations.iter().map(&mut tool).collect::<Result<_>>()?;
    // A misspelt name is an error, because the model would otherwise choose a value that the operator meant to fix.
    unused.first().map_or(Ok(tools), |name| Err(anyhow!("fixed.{name} is no parameter or field of these operations")))
}

fn read(path: &Path) -> Result<Arc<Value>> {
    let stamp = Stamp::of(path);
    if let Some((_, document)) = DOCUMENTS.lock().get(path).filter(|(known, _)| *known == stamp) {
        return Ok(document.clone());
    }
    // The YAML parser reads JSON too.
    let document = Arc::new(serde_norway::from_str::<Value>(&postal::files::read_text(path)?)?);
    DOCUMENTS.lock().insert(path.into(), (stamp, document.clone()));
    Ok(document)
}

struct Operation<'a> {
    document: &'a Value,
    path: &'a str,
    method: &'static str,
    /// The OpenAPI path item, which holds the path's operations and their shared parameters.
    shared: &'a Value,
}

fn find<'a>(document: &'a Value, wanted: &str) -> Option<Operation<'a>> {
    let paths = document["paths"].as_object()?.iter();
    let mut all = paths.flat_map(|(path, shared)| METHODS.map(|method| Operation { document, path, method, shared }));
    all.find(|Operation { path, method, shared, .. }| {
        shared
            .get(method)
            .is_some_and(|it| it["operationId"] == wanted || format!("{method} {path}").eq_ignore_ascii_case(wanted))
    })
}

/// Collects the arguments of one operation.
struct Arguments<'a> {
    settings: &'a OpenApi,
    properties: Map<String, Value>,
    required: Vec<String>,
    /// The names as the document spells them, including those with fixed values.
    names: Vec<String>,
}

impl Arguments<'_> {
    /// Adds an argument, and returns its placeholder or fixed value for the request template.
    fn add(&mut self, name: &str, schema: Value, is_required: bool) -> String {
        self.names.push(name.into());
        if let Some(fixed) = self.settings.fixed.get(name) {
            return fixed.clone();
        }
        let mut argument = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        while argument == SPEAKER
            || self.properties.contains_key(&argument)
            || !argument.starts_with(char::is_alphabetic)
        {
            argument.insert_str(0, "the_");
        }
        self.required.extend(is_required.then(|| argument.clone()));
        self.properties.insert(argument.clone(), schema);
        format!("{{{argument}}}")
    }
}

impl<'a> Operation<'a> {
    /// Returns the operation's endpoint and the names of all its parameters and body fields.
    fn endpoint(&self, settings: &OpenApi) -> Result<(Endpoint, Vec<String>)> {
        let own = &self.shared[self.method];
        let server = settings.base_url.as_ref().map(|url| url.as_str()).or(self.document["servers"][0]["url"].as_str());
        let server =
            server.filter(|url| url.starts_with("http")).context("set base_url; the document names no server")?;
        let mut arguments = Arguments { settings, properties: Map::new(), required: Vec::new(), names: Vec::new() };
        let (mut path, mut query, mut seen) = (self.path.to_owned(), Map::new(), Vec::new());
        for parameter in [own, self.shared].into_iter().filter_map(|it| it["parameters"].as_array()).flatten() {
            let parameter = self.resolved(parameter);
            let [name, place] = ["name", "in"].map(|key| parameter[key].as_str().unwrap_or_default());
            if !["path", "query"].contains(&place) || seen.contains(&(name, place)) {
                continue;
            }
            seen.push((name, place));
            let mut schema = self.schema(&parameter["schema"], 1);
            parameter.get("description").into_iter().for_each(|text| schema["description"] = text.clone());
            let filler = arguments.add(name, schema, place == "path" || parameter["required"] == true);
            match place {
                "path" => path = path.replace(&format!("{{{name}}}"), &filler),
                _ => drop(query.insert(name.into(), filler.into())),
            }
        }
        let (body, form) = self.body(&mut arguments)?;
        let texts = ["summary", "description"].into_iter().filter_map(|key| own[key].as_str());
        let Arguments { properties, required, names, .. } = arguments;
        let endpoint = Endpoint {
            description: format!(
                "{} {}. {}",
                self.method.to_uppercase(),
                self.path,
                texts.collect::<Vec<_>>().join(" ")
            ),
            method: self.method.to_uppercase().parse()?,
            url: format!("{}{path}", server.trim_end_matches('/')),
            query,
            body,
            form,
            schema: json!({"type": "object", "required": required, "properties": properties}),
            token_env: settings.token_env.clone(),
            headers_env: settings.headers_env.clone(),
            trusted: settings.trusted,
        };
        Ok((endpoint.checked().map_err(anyhow::Error::msg)?, names))
    }

    /// Returns the body template and whether it is a form. Each field of an object becomes a separate argument.
    fn body(&self, arguments: &mut Arguments<'_>) -> Result<(Option<Value>, bool)> {
        let content = self.resolved(&self.shared[self.method]["requestBody"])["content"].as_object();
        let Some(content) = content.filter(|_| self.method != "get") else { return Ok((None, false)) };
        let as_json = content.iter().find(|(media_type, _)| media_type.contains("json")).map(|(_, it)| it);
        let Some(described) = as_json.or(content.get(FORM)) else { bail!("its body is neither JSON nor a form") };
        let schema = self.schema(&described["schema"], 0);
        let is_required = |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
        let body = match schema["properties"].as_object() {
            Some(fields) => fields
                .iter()
                .map(|(name, field)| (name.clone(), Value::from(arguments.add(name, field.clone(), is_required(name)))))
                .collect(),
            None => arguments.add("body", schema.clone(), true).into(),
        };
        Ok((Some(body), as_json.is_none()))
    }

    /// Flattens references and unions, which some providers reject. The server still validates each call.
    fn schema(&self, written: &'a Value, depth: usize) -> Value {
        let written = self.resolved(written);
        let choice = ["anyOf", "oneOf"].iter().filter_map(|key| written[key].as_array()).flatten();
        let parts =
            written["allOf"].as_array().into_iter().flatten().chain(choice.filter(|it| it["type"] != "null").take(1));
        let (mut plain, mut properties, mut required) = (json!({}), Map::new(), Vec::new());
        for part in parts.map(|part| self.resolved(part)).chain([written]) {
            for key in ["type", "description", "enum"] {
                part.get(key).into_iter().for_each(|value| plain[key] = value.clone());
            }
            if let Some(items) = part.get("items") {
                plain["items"] =
                    if depth < DEEPEST { self.schema(items, depth + 1) } else { json!({"type": "string"}) };
            }
            let fields = part["properties"].as_object().filter(|_| depth < DEEPEST).into_iter().flatten();
            let fields = fields.filter(|(_, field)| self.resolved(field)["readOnly"] != true);
            properties.extend(fields.map(|(name, field)| (name.clone(), self.schema(field, depth + 1))));
            required.extend(part["required"].as_array().into_iter().flatten().filter_map(Value::as_str));
        }
        let kind = plain["type"].as_array().and_then(|kinds| kinds.iter().find(|kind| *kind != "null"));
        plain["type"] = kind.or(plain.get("type")).cloned().unwrap_or("string".into());
        if !properties.is_empty() {
            required.retain(|name| properties.contains_key(*name));
            (plain["type"], plain["required"], plain["properties"]) =
                ("object".into(), required.into(), properties.into());
        }
        plain
    }

    fn resolved(&self, value: &'a Value) -> &'a Value {
        let target = |value: &&'a Value| self.document.pointer(value["$ref"].as_str()?.strip_prefix('#')?);
        std::iter::successors(Some(value), target).take(DEEPEST).last().unwrap_or(value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_part() -> impl Strategy<Value = Value> {
        let keys = "$ref allOf anyOf type items properties required parameters requestBody content json schema name in";
        let key = prop::sample::select(keys.split(' ').collect::<Vec<_>>());
        let leaf = prop::sample::select(vec![json!(true), json!("path"), json!("#/paths/~1a/post"), json!(null)]);
        leaf.prop_recursive(6, 60, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::Array),
                prop::collection::vec((key.clone(), inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(testkit::seeded(256))]

        #[test]
        fn any_operation_gives_a_schema_without_references(schema in any_part(), parameters in any_part()) {
            let post = json!({"parameters": parameters, "requestBody": {"content": {"json": {"schema": schema}}}});
            let document = json!({"servers": [{"url": "https://shop.example"}], "paths": {"/a": {"post": post}}});
            let settings = toml::from_str("document = ''\noperations = []").unwrap();
            let (endpoint, _) = find(&document, "POST /a").unwrap().endpoint(&settings).unwrap();
            let properties = endpoint.schema["properties"].as_object().unwrap();
            prop_assert!(properties.values().all(|it| it.get("$ref").is_none() && it.get("type").is_some()));
        }
    }
}
