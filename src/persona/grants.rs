//! The `tools` key of `persona.json`: who may use each tool.

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::store::Role;

/// The value of `roles` that keeps the roles that the tool would have without this setting.
pub(crate) const DEFAULT_ROLES: &str = "default";

/// Who may use a tool. Admins may use any tool that someone else may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Roles {
    Nobody,
    Admins,
    /// A bit for each role.
    Listed(u8),
    /// Anyone whose address the channel proves.
    Proven,
    Anyone,
}

fn bit(role: Role) -> u8 {
    1 << role as u8
}

impl Roles {
    pub fn include(self, role: Role, proven: bool) -> bool {
        match self {
            Self::Nobody => false,
            _ if role == Role::Blocked => false,
            Self::Admins => role == Role::Admin,
            Self::Listed(roles) => {
                role == Role::Admin || roles & bit(role) != 0 || role.is_stranger() && roles & bit(Role::Stranger) != 0
            }
            Self::Proven => proven,
            Self::Anyone => true,
        }
    }

    pub(crate) fn parse(value: &Value) -> Result<Self, String> {
        let role = |name: &Value| {
            let known = name.as_str().and_then(|name| Role::from_str(name.trim(), true).ok());
            known.filter(|role| *role != Role::Blocked).ok_or_else(|| {
                format!("{name} is not one of admin, family, friend, customer, agent, stranger and unknown")
            })
        };
        match (value, value.as_str().map(|word| word.trim().to_lowercase()).as_deref()) {
            (Value::Bool(false), _) | (_, Some("nobody")) => Ok(Self::Nobody),
            (_, Some("proven")) => Ok(Self::Proven),
            (_, Some("anyone")) => Ok(Self::Anyone),
            (Value::Array(names), _) if names.is_empty() => Ok(Self::Nobody),
            (Value::Array(names), _) => {
                names.iter().try_fold(0, |bits, name| Ok(bits | bit(role(name)?))).map(Self::Listed)
            }
            _ => match role(value) {
                Ok(role) => Ok(Self::Listed(bit(role))),
                Err(_) => Err(format!("{value} is not a list of roles, \"anyone\", \"proven\", true or false")),
            },
        }
    }
}

impl fmt::Display for Roles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nobody => f.write_str("nobody"),
            Self::Admins => f.write_str("admin"),
            Self::Listed(roles) => {
                let is_other = |role: &&Role| **role != Role::Admin && roles & bit(**role) != 0;
                let mut others = Role::value_variants().iter().filter(is_other).filter_map(Role::to_possible_value);
                f.write_str("admin").and_then(|()| others.try_for_each(|role| write!(f, ", {}", role.get_name())))
            }
            Self::Proven => f.write_str("any proven sender"),
            Self::Anyone => f.write_str("anyone"),
        }
    }
}

/// When a tool call needs a person's approval.
#[derive(Clone, Copy, PartialEq)]
enum ApprovalMode {
    Never,
    /// Approval is needed once the run has read somebody else's text.
    AfterForeignText,
    Always,
}

impl ApprovalMode {
    fn parse(value: &Value) -> Result<Self, String> {
        match value {
            Value::Bool(false) => Ok(Self::Never),
            Value::Bool(true) => Ok(Self::AfterForeignText),
            Value::String(word) if word.trim().eq_ignore_ascii_case("always") => Ok(Self::Always),
            _ => Err("approval is true, false or \"always\"".into()),
        }
    }
}

#[derive(Clone)]
struct Setting {
    /// If this is `None`, the tool is on for its default roles, or for admins if it is off by default.
    roles: Option<Roles>,
    approval: Option<ApprovalMode>,
    /// Set by `"roles": "default"`. The setting then only affects approval, and does not enable the tool.
    keeps_default: bool,
}

impl Setting {
    fn parse(value: &Value) -> Result<Self, String> {
        let roles = |value: &Value| (*value != Value::Bool(true)).then(|| Roles::parse(value)).transpose();
        let Value::Object(keys) = value else {
            return Ok(Self { roles: roles(value)?, approval: None, keeps_default: false });
        };
        let mut setting = Self { roles: None, approval: None, keeps_default: false };
        for (key, value) in keys {
            match key.as_str() {
                "roles" if value.as_str().is_some_and(|word| word.trim().eq_ignore_ascii_case(DEFAULT_ROLES)) => {
                    setting.keeps_default = true
                }
                "roles" => setting.roles = roles(value)?,
                "approval" => setting.approval = Some(ApprovalMode::parse(value)?),
                _ => return Err(format!("{key:?} is neither \"roles\" nor \"approval\"")),
            }
        }
        Ok(setting)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Map<String, Value>", into = "Map<String, Value>")]
pub struct Grants {
    settings: BTreeMap<String, Setting>,
    as_written: Map<String, Value>,
}

impl TryFrom<Map<String, Value>> for Grants {
    type Error = String;

    fn try_from(as_written: Map<String, Value>) -> Result<Self, String> {
        let mut settings = BTreeMap::new();
        for (name, value) in &as_written {
            let setting = Setting::parse(value).map_err(|problem| format!("tools.{name}: {problem}"))?;
            if settings.insert(name.trim().to_lowercase(), setting).is_some() {
                return Err(format!("tools.{name} is set twice"));
            }
        }
        Ok(Self { settings, as_written })
    }
}

impl From<Grants> for Map<String, Value> {
    fn from(grants: Grants) -> Self {
        grants.as_written
    }
}

impl Grants {
    pub fn is_empty(&self) -> bool {
        self.settings.is_empty()
    }

    /// Merges these settings over `base`, which supplies the settings for other tools and groups.
    pub(super) fn over(&self, base: &Self) -> Self {
        let mut settings = base.settings.clone();
        for (name, own) in &self.settings {
            let roles_from = settings.get(name).filter(|_| own.keeps_default).unwrap_or(own).clone();
            settings.insert(name.clone(), Setting { approval: own.approval, ..roles_from });
        }
        Self { settings, ..self.clone() }
    }

    /// Returns the tools and groups that have a setting, in lower case.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.settings.keys().map(String::as_str)
    }

    /// Returns the settings that apply to a tool: first its own, then its group's.
    fn of(&self, tool: &str, group: Option<&str>) -> impl Iterator<Item = &Setting> {
        [self.settings.get(&tool.to_lowercase()), group.and_then(|group| self.settings.get(group))]
            .into_iter()
            .flatten()
    }

    pub fn roles(&self, tool: &str, group: Option<&str>, default: Roles) -> Roles {
        match self.of(tool, group).find_map(|setting| setting.roles) {
            Some(Roles::Nobody) | None if self.is_switched_on(tool, group) && default == Roles::Nobody => Roles::Admins,
            Some(Roles::Nobody) if self.is_switched_on(tool, group) => default,
            roles => roles.unwrap_or(default),
        }
    }

    fn is_switched_on(&self, tool: &str, group: Option<&str>) -> bool {
        self.of(tool, group).find(|setting| !setting.keeps_default).is_some_and(|setting| setting.roles.is_none())
    }

    /// Returns false if the persona lets the tool act on somebody else's text without approval.
    pub fn needs_approval(&self, tool: &str, group: Option<&str>) -> bool {
        self.of(tool, group).find_map(|setting| setting.approval) != Some(ApprovalMode::Never)
    }

    pub(crate) fn always_needs_approval(&self, tool: &str, group: Option<&str>) -> bool {
        self.of(tool, group).find_map(|setting| setting.approval) == Some(ApprovalMode::Always)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_s_own_setting_comes_before_its_group_s() {
        for (tools, default, expected) in [
            (json!({}), Roles::Nobody, "nobody"),
            (json!({"a": true}), Roles::Nobody, "admin"),
            (json!({"a": {"roles": "default", "approval": false}}), Roles::Nobody, "nobody"),
            (json!({"a": true}), Roles::Anyone, "anyone"),
            (json!({" A ": [" Family"]}), Roles::Anyone, "admin, family"),
            (json!({"a": [], "group": "anyone"}), Roles::Admins, "nobody"),
            (json!({"a": true, "group": false}), Roles::Admins, "admin"),
            (json!({"a": {"approval": false}, "group": "Proven"}), Roles::Admins, "any proven sender"),
        ] {
            let grants: Grants = serde_json::from_value(tools.clone()).unwrap();
            assert_eq!(grants.roles("a", Some("group"), default).to_string(), expected, "{tools}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (tools, named) in [
            (json!({"shell": ["admins"]}), "tools.shell: \"admins\" is not one of"),
            (json!({"shell": {"role": []}}), "\"role\" is neither"),
            (json!({"shell": 1}), "1 is not a list of roles"),
            (json!({"shell": true, "Shell": false}), "set twice"),
        ] {
            let error = serde_json::from_value::<Grants>(tools).err().unwrap().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
