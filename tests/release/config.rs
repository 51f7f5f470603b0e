//! The keys of both configuration files, as their parsers list them when they meet an unknown one.

use std::fs;

use regex::Regex;
use serde::de::DeserializeOwned;

use super::{assert_snapshot, in_repository};

/// Stands for a name that the operator chooses, as in `[hooks.NAME]`.
const CHOSEN: &str = "NAME";

fn gateway_keys() -> Vec<String> {
    keys_under::<protege::config::Config>("")
}

fn relay_keys() -> Vec<String> {
    keys_under::<relay::Config>("")
}

/// `table` is empty or ends in a dot.
fn keys_under<T: DeserializeOwned>(table: &str) -> Vec<String> {
    let key = table.trim_end_matches('.');
    let named = format!("{table}{CHOSEN}.");
    let as_table = fields::<T>(&format!("{table}unknown = 0")).map(|fields| (table, fields));
    let as_list = || fields::<T>(&format!("{key} = [{{ unknown = 0 }}]")).map(|fields| (table, fields));
    let as_named = || fields::<T>(&format!("{named}unknown = 0")).map(|fields| (named.as_str(), fields));
    let Some((table, mut fields)) = as_table.or_else(as_list).or_else(as_named) else { return vec![key.into()] };
    fields.sort();
    fields.iter().flat_map(|field| keys_under::<T>(&format!("{table}{field}."))).collect()
}

/// What the parser expects in place of `unknown`, if that stands in a table with fixed keys.
fn fields<T: DeserializeOwned>(text: &str) -> Option<Vec<String>> {
    let error = toml::from_str::<T>(text).err()?;
    let (_, expected) = error.message().split_once("unknown field `unknown`")?;
    Some(expected.lines().next()?.split('`').skip(1).step_by(2).map(String::from).collect())
}

/// A page may give the key in full, or only its last part if it also names the table.
fn is_described(key: &str, page: &str) -> bool {
    let holds = |pattern: String| Regex::new(&pattern).unwrap().is_match(page);
    let (table, name) = key.rsplit_once('.').unwrap_or(("", key));
    let table = table.trim_end_matches(CHOSEN).trim_end_matches('.');
    page.contains(name)
        && holds(format!(r"(?m)(`|^ *|\{{ |, |{table}\.){name}(`| =)"))
        && (table.is_empty() || holds(format!(r"[`\[]{table}[.\]`]")))
}

#[test]
fn the_keys_are_those_of_the_snapshot() {
    let (gateway, relay) = (gateway_keys(), relay_keys());
    for key in ["smtp.listen", "hooks.NAME.url", "senders.trusted_mtas.network"] {
        assert!(gateway.iter().any(|found| found == key), "{key} was not found among {gateway:?}");
    }
    let list = format!("# protege.toml\n{}\n\n# relay.toml\n{}\n", gateway.join("\n"), relay.join("\n"));
    assert_snapshot("tests/release/config-keys.txt", &list);
}

#[test]
fn every_key_is_in_the_manual() {
    let files = fs::read_dir(in_repository("docs")).unwrap().map(|file| file.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let pages: Vec<_> = pages.map(|path| fs::read_to_string(path).unwrap()).collect();
    let mut missing = [gateway_keys(), relay_keys()].concat();
    // `[model]` also takes the spellings of persona.json.
    missing.retain(|key| !(key.starts_with("model.") && key.contains(char::is_uppercase)));
    missing.retain(|key| !pages.iter().any(|page| is_described(key, page)));
    assert!(missing.is_empty(), "no page in docs/ describes {missing:?}");
}
