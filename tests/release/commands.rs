//! Writes the reference of commands from their definitions.

use std::fmt::Write;

use clap::{Arg, Command};

const INTRODUCTION: &str = "\
# Commands

Generated from the program's own help. `PERSONA` is a persona's alias, address or id, or the start of its id. These
options go with every command:
";

#[test]
fn the_reference_has_every_command_and_flag() {
    let (mut root, mut page) = (protege::cli::command(), String::from(INTRODUCTION));
    root.build();
    write_arguments(&mut page, root.get_arguments().filter(|argument| argument.is_global_set()));
    write_subcommands(&mut page, &root, "##");
    super::assert_snapshot("docs/commands.md", &page);
}

fn write_subcommands(page: &mut String, parent: &Command, level: &str) {
    let is_inherited = |argument: &Arg| {
        parent.get_arguments().any(|known| known.is_global_set() && known.get_id() == argument.get_id())
    };
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help") {
        let name = command.get_bin_name().unwrap().trim_start_matches("protege ");
        let about = command.get_about().unwrap_or_else(|| panic!("`{name}` has no help")).to_string();
        writeln!(page, "\n{level} {name}\n\n{}.\n", about.trim_end_matches('.')).unwrap();
        for usage in command.clone().render_usage().to_string().lines() {
            writeln!(page, "    {}", usage.trim_start_matches("Usage:").trim()).unwrap();
        }
        for alias in command.get_all_aliases() {
            writeln!(page, "\nAlso named `{alias}`.").unwrap();
        }
        write_arguments(page, command.get_arguments().filter(|argument| !is_inherited(argument)));
        write_subcommands(page, command, "###");
    }
}

fn write_arguments<'a>(page: &mut String, arguments: impl Iterator<Item = &'a Arg>) {
    let rows: Vec<_> = arguments.filter(|argument| argument.get_id() != "help").filter_map(row).collect();
    if !rows.is_empty() {
        writeln!(page, "\n| Argument | Meaning |\n|---|---|\n{}", rows.join("\n")).unwrap();
    }
}

/// `None` for an argument of which the usage line says all that is known.
fn row(argument: &Arg) -> Option<String> {
    let mut names = Vec::from_iter(argument.get_short().map(|letter| format!("`-{letter}`")));
    names.push(format!("`{argument}`"));
    names.extend(argument.get_all_aliases().unwrap_or_default().iter().map(|alias| format!("`--{alias}`")));

    let mut facts = Vec::from_iter(argument.get_help().map(ToString::to_string));
    let values: Vec<_> = argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
    facts.extend((!values.is_empty()).then(|| format!("One of {}", values.join(", "))));
    let default = argument.get_default_values().first().filter(|value| !value.is_empty());
    if let Some(default) = default.filter(|_| argument.get_action().takes_values()) {
        facts.push(format!("Default: `{}`", default.to_string_lossy()));
    }
    facts.extend(argument.get_env().map(|variable| format!("Or set `{}`", variable.to_string_lossy())));
    (!argument.is_positional() || !facts.is_empty())
        .then(|| format!("| {} | {} |", names.join(", "), facts.join(". ").replace('|', "\\|")))
}
