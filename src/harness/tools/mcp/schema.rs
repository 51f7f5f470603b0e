//! Converts a tool's schema to the form that every provider accepts: one object, with no top-level union.

use serde_json::{Map, Value, json};

const CHOICES: [&str; 3] = ["oneOf", "anyOf", "allOf"];

/// Flattens `schema`. The result may be more permissive, but the server validates each call and the model sees errors.
pub fn portable(schema: &Map<String, Value>) -> Value {
    let mut flat = schema.clone();
    let mut properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut required = names(schema.get("required"));
    for choice in CHOICES {
        let Some(Value::Array(branches)) = flat.shift_remove(choice) else { continue };
        let branches: Vec<_> = branches.iter().map(|branch| resolved(branch, schema)).collect();
        for (name, offered) in branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten() {
            let known = properties.entry(name).or_insert_with(|| offered.clone());
            if known != offered && choice != "allOf" {
                match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                    Some(others) => others.push(offered.clone()),
                    None => *known = json!({"anyOf": [known.take(), offered]}),
                }
            }
        }
        let lists: Vec<_> = branches.iter().map(|branch| names(branch.get("required"))).collect();
        let is_always_needed = |name: &&String| choice == "allOf" || lists.iter().all(|list| list.contains(name));
        required.extend(lists.iter().flatten().filter(is_always_needed).cloned());
    }
    required.sort();
    required.dedup();
    flat.retain(|key, _| !["enum", "not", "required"].contains(&key.as_str()));
    flat.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    flat.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    flat.into()
}

fn names(list: Option<&Value>) -> Vec<String> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect()
}

/// Resolves a branch's `$ref`, since generated schemas keep each branch under `$defs`.
fn resolved<'a>(branch: &'a Value, schema: &'a Map<String, Value>) -> &'a Value {
    let path = branch["$ref"].as_str().and_then(|path| path.strip_prefix("#/")?.split_once('/'));
    path.and_then(|(table, name)| schema.get(table)?.get(name)).unwrap_or(branch)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_choice_becomes_one_object() {
        let by = |kind: &str, key: &str| json!({"properties": {"by": {"const": kind}, key: {"type": "string"}}, "required": ["by", key]});
        let schema =
            json!({"oneOf": [by("id", "order"), {"$ref": "#/$defs/mail"}], "$defs": {"mail": by("mail", "address")}});
        let flat = portable(schema.as_object().unwrap());
        assert_eq!((&flat["type"], &flat["required"], flat.get("oneOf")), (&json!("object"), &json!(["by"]), None));
        assert_eq!(flat["properties"]["by"], json!({"anyOf": [{"const": "id"}, {"const": "mail"}]}));
        assert_eq!([&flat["properties"]["order"], &flat["properties"]["address"]], [&json!({"type": "string"}); 2]);
    }

    fn any_schema() -> impl Strategy<Value = Value> {
        let key = prop::sample::select(vec!["oneOf", "anyOf", "allOf", "not", "properties", "required", "$ref", "a"]);
        let leaf = prop::sample::select(vec![json!(true), json!("a"), json!("#/properties/a"), json!(null)]);
        leaf.prop_recursive(4, 40, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
                prop::collection::vec((key.clone(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(testkit::seeded(512))]

        #[test]
        fn any_schema_comes_out_plain(schema in any_schema()) {
            let flat = portable(&schema.as_object().cloned().unwrap_or_default());
            prop_assert!(flat["type"] == "object" && flat["properties"].is_object());
            prop_assert!(CHOICES.iter().chain(&["not"]).all(|key| flat.get(key).is_none()));
        }
    }
}
