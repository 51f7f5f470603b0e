mod gateway;
pub mod http;
mod letter;
mod model;
mod process;
mod relay;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
pub use testkit::until;

pub use self::gateway::Gateway;
pub use self::letter::Letter;
pub use self::model::Model;
pub use self::process::Process;
pub use self::relay::Relay;

pub const DOMAIN: &str = "example.test";
pub const SUPPORT: &str = "support@example.test";
pub const OWNER: &str = "owner@example.org";
pub const ANN: &str = "ann@example.org";
pub const BOB: &str = "bob@example.org";
pub const EVE: &str = "eve@example.org";

/// A unique word. The model repeats every one that it sees, so a reply shows what its prompt held.
pub fn word() -> String {
    format!("WORD{:012x}", rand::random::<u64>() >> 16)
}

/// Whether `check` holds, as a value for [`until`].
pub fn holds(check: bool) -> Option<()> {
    check.then_some(())
}

/// As TOML with dotted keys, leaving out what is null.
fn write_settings(file: &Path, settings: &BTreeMap<String, Value>) {
    let line = |(key, value): (&String, &Value)| Some(format!("{key} = {}\n", toml::Value::try_from(value).ok()?));
    std::fs::write(file, settings.iter().filter_map(line).collect::<String>()).unwrap();
}
