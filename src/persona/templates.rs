//! The files that a new persona starts with. `{name}` in a personality becomes its name.

pub struct Template {
    pub name: &'static str,
    pub personality: &'static str,
    pub knowledge: &'static str,
    /// File names and their texts.
    pub responsibilities: &'static [(&'static str, &'static str)],
}

macro_rules! template {
    ($name:literal $(, $file:literal)*) => {
        Template {
            name: $name,
            personality: include_str!(concat!("../../personas/templates/", $name, "/PERSONA.md")),
            knowledge: include_str!(concat!("../../personas/templates/", $name, "/knowledge/CONTENT.md")),
            responsibilities: &[
                $(($file, include_str!(concat!("../../personas/templates/", $name, "/responsibilities/", $file)))),*
            ],
        }
    };
}

pub const ASSISTANT: Template = template!("assistant");
pub const SUPPORT: Template = template!("support");
pub const ALL: [Template; 3] = [ASSISTANT, template!("research", "weekly-review.md"), SUPPORT];

/// Returns the paths and texts of the template's files that [`Template`] has no fields for.
pub(super) fn further_files(template: &Template) -> &'static [(&'static str, &'static str)] {
    match template.name {
        "support" => &[
            ("rules.toml", include_str!("../../personas/templates/support/rules.toml")),
            ("procedures/refunds.md", include_str!("../../personas/templates/support/procedures/refunds.md")),
        ],
        _ => &[],
    }
}

pub fn named(name: &str) -> Result<&'static Template, String> {
    ALL.iter()
        .find(|template| template.name.eq_ignore_ascii_case(name.trim()))
        .ok_or_else(|| format!("choose one of: {}", ALL.map(|template| template.name).join(", ")))
}
