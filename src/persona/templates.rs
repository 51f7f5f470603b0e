//! The files that a new persona starts with. `{name}` in a personality becomes its name.

pub struct Template {
    pub name: &'static str,
    pub personality: &'static str,
    pub knowledge: &'static str,
}

macro_rules! template {
    ($name:literal) => {
        Template {
            name: $name,
            personality: include_str!(concat!("../../personas/templates/", $name, "/PERSONA.md")),
            knowledge: include_str!(concat!("../../personas/templates/", $name, "/knowledge/CONTENT.md")),
        }
    };
}

pub const ASSISTANT: Template = template!("assistant");
pub const SUPPORT: Template = template!("support");
pub const ALL: [Template; 3] = [ASSISTANT, template!("research"), SUPPORT];

pub fn named(name: &str) -> Result<&'static Template, String> {
    ALL.iter()
        .find(|template| template.name.eq_ignore_ascii_case(name.trim()))
        .ok_or_else(|| format!("choose one of: {}", ALL.map(|template| template.name).join(", ")))
}
