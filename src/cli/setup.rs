//! `init` and `setup`.

mod model;

use std::io::IsTerminal;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use console::Term;
use serde_json::{Value, json};

use super::output::{Output, listed};
use super::process;
use crate::channels::relay::allowance;
use crate::config::RelayUrl;
use crate::gateway::Gateway;
use crate::knowledge::language;
use crate::model::MULTILINGUAL_ENCODER;
use crate::operations::settings::{Settings, add_secret};
use crate::persona::templates::{self, Template};
use crate::server::{self, Instance};
use crate::workspace::Workspace;

const CONFIG: &str = "\
# Every key has a default. `protege setup` asks for the important ones, and `protege doctor` checks them.
#
# mail_domain = \"example.com\"
# owner = \"you@example.org\"
#
# [model]
# provider = \"anthropic\"
";
const SECRETS: &str = "# KEY=value lines, such as ANTHROPIC_API_KEY=…\n";
const IGNORED: &str = ".secrets\npassport.key\n/memory/\n/maildir/\n/certs/\n";
const QUESTION: &str = "What can you help me with?";

#[derive(clap::Args)]
pub struct Arguments {
    /// The persona's name
    #[arg(long)]
    name: Option<String>,
    /// Its address before the @
    #[arg(long)]
    alias: Option<String>,
    /// assistant, research or support
    #[arg(long, default_value = "support", value_parser = templates::named)]
    template: &'static Template,
    #[command(flatten)]
    model: model::Arguments,
    /// Search with an embedding model that knows 50 languages. It is a download of 470 MB
    #[arg(long)]
    multilingual: bool,
    /// Who gets notices, and is the admin
    #[arg(long, value_name = "ADDRESS")]
    owner: Option<String>,
    /// Such as wss://relay.example.com/ws
    #[arg(long, value_name = "URL")]
    relay_ws_url: Option<String>,
    /// The code for an invite-only relay
    #[arg(long, value_name = "CODE", requires = "relay_ws_url")]
    invite: Option<String>,
    /// Ask nothing: what no flag gives stays as it is
    #[arg(long, short, alias = "non-interactive")]
    yes: bool,
}

/// Writes the starter files that are missing, and returns their names.
fn write_starter_files(workspace: &Workspace) -> Result<Vec<&'static str>> {
    let mut written = Vec::new();
    for (name, text) in [("protege.toml", CONFIG), (".secrets", SECRETS), (".gitignore", IGNORED)] {
        let (file, write) = (
            workspace.root().join(name),
            if name == ".secrets" { postal::files::write_secret } else { postal::files::write_atomic },
        );
        if !file.exists() {
            write(&file, text.as_bytes()).with_context(|| file.display().to_string())?;
            written.push(name);
        }
    }
    Ok(written)
}

pub fn init(workspace: &Workspace, out: Output) -> Result<()> {
    let (written, gateway) = (write_starter_files(workspace)?, Gateway::open(workspace.clone())?);
    server::prepare_personas(&gateway)?;
    let personas: Vec<_> = gateway.personas.all().iter().map(|persona| persona.id().to_owned()).collect();
    out.show(&json!({"workspace": workspace.root(), "written": written, "personas": personas}), || {
        let wrote =
            if written.is_empty() { "Nothing was missing".into() } else { format!("Wrote {}", listed(&written)) };
        format!(
            "{wrote} in {}. `protege setup` chooses a model and a relay; `protege chat` tries it.",
            workspace.root().display()
        )
    })
}

/// Asks questions on the terminal. Holds `None` when setup is not interactive.
struct Wizard(Option<Term>);

impl Wizard {
    /// Returns the flag's value, or else asks until `check` accepts the answer. Returns `None` if no answer is given.
    fn ask<T>(
        &self,
        flag: Option<String>,
        question: &str,
        hint: &str,
        check: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(term) = self.0.as_ref().filter(|_| flag.is_none()) else {
            return flag.map(|given| check(given.trim())).transpose();
        };
        loop {
            term.write_str(&format!("{question} [{hint}]: "))?;
            match Some(term.read_line()?.trim()).filter(|answer| !answer.is_empty()).map(&check).transpose() {
                Err(error) => {
                    term.write_line(&format!("  {}", error.to_string().lines().last().unwrap_or_default()))?
                }
                answer => return answer,
            }
        }
    }
}

/// Offers the multilingual model if the persona's mail or articles, or the locale, suggest a language other than
/// English.
fn offer_multilingual(wizard: &Wizard, finding: Option<String>) -> Result<bool> {
    let is_foreign = |locale: String| locale.contains('_') && !locale.starts_with("en");
    let by_locale = || std::env::var("LANG").is_ok_and(is_foreign).then(|| "Your mail may not be English".into());
    let Some(sign) = finding.or_else(by_locale) else { return Ok(false) };
    if wizard.0.is_none() {
        eprintln!("{sign}. `protege setup --multilingual` chooses an embedding model that knows more than English.");
    }
    let question = format!("{sign}. Search with the multilingual model, a download of 470 MB? yes or no");
    Ok(wizard.ask(None, &question, "no", |answer| Ok(answer.to_lowercase().starts_with('y')))?.unwrap_or(false))
}

pub async fn setup(arguments: Arguments, workspace: &Workspace, out: Output) -> Result<()> {
    let wizard = Wizard((!arguments.yes && !out.json && std::io::stdin().is_terminal()).then(Term::stderr));
    let (text, mut settings) = (|text: &str| Ok(text.to_owned()), Settings::read(workspace)?);
    let before = Gateway::open(workspace.clone())?;
    let first = before.personas.all().into_iter().next();
    let usual_name = first.as_ref().map_or("Support", |persona| persona.profile.name());
    let name = wizard.ask(arguments.name, "The persona's name", usual_name, text)?.unwrap_or(usual_name.into());
    let known = before.personas.all().into_iter().find(|persona| persona.profile.name().eq_ignore_ascii_case(&name));
    let usual_alias = known.as_ref().map_or_else(
        || name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), ""),
        |it| it.address().name().into(),
    );
    let alias = wizard.ask(arguments.alias, "Its address before the @", &usual_alias, text)?;

    model::choose(&wizard, arguments.model, &mut settings).await?;
    let unset = settings.config()?.model.key_variable().filter(|variable| workspace.secret(variable).is_err());
    let key = unset.zip(wizard.0.as_ref()).map(|(variable, term)| {
        term.write_str(&format!("{variable}, to be kept in .secrets (not shown): "))?;
        std::io::Result::Ok((variable, term.read_secure_line()?))
    });
    let finding = match &known {
        Some(persona) => language::other_than_english(&before, persona).await,
        None => None,
    };
    if arguments.multilingual || offer_multilingual(&wizard, finding)? {
        settings.set(language::SETTING, MULTILINGUAL_ENCODER)?;
    }
    let usual_owner = before.config.owner_contact.as_ref().map_or("none", |owner| owner.label());
    let with_owner = |owner: &str| {
        let mut changed = settings.clone();
        changed.set("owner", owner).and_then(|()| changed.config()).map(|_| changed)
    };
    let settings =
        wizard.ask(arguments.owner, "Your own address, for notices", usual_owner, with_owner)?.unwrap_or(settings);
    let usual_relay = before.config.relay.url.as_ref().map_or("none", RelayUrl::as_str);
    let relay = wizard.ask(arguments.relay_ws_url, "A relay's URL, for a public address", usual_relay, |url| {
        url.parse::<RelayUrl>().map_err(anyhow::Error::msg)
    })?;
    let invite =
        if relay.is_some() { wizard.ask(arguments.invite, "Its invitation code", "none", text)? } else { None };

    settings.save(workspace)?;
    write_starter_files(workspace)?;
    if let Some((variable, key)) = key.transpose()?.filter(|(_, key)| !key.trim().is_empty()) {
        add_secret(workspace, &variable, key.trim())?;
    }
    let persona = match (known, alias) {
        (Some(known), None) => known,
        (Some(known), Some(alias)) => before.personas.add_alias(&known, &alias)?,
        (None, alias) => before.personas.create(
            &name,
            &Vec::from_iter(alias.or(Some(usual_alias)).filter(|it| !it.is_empty())),
            arguments.template,
        )?,
    };
    if let Some(url) = relay {
        let invite = invite.map(|code| format!("--invite={code}"));
        step(workspace, ["relay", "bootstrap", "--relay-ws-url", url.as_str()].into_iter().chain(invite.as_deref()))?;
    }
    if Instance::running(workspace).is_some() {
        step(workspace, ["gateway", "restart"])?;
    }
    for sentence in allowance::unconfirmed(&*Gateway::open(workspace.clone())?, &persona).await? {
        eprintln!("{sentence}. One mail from them lifts that for good.");
    }
    let reply = step(workspace, ["send", persona.id(), QUESTION])?;
    out.show(&json!({"persona": persona.id(), "address": reply["from"], "reply": reply["text"]}), || {
        let [from, text] = ["from", "text"].map(|key| reply[key].as_str().unwrap_or_default());
        format!(
            "Asked {QUESTION:?}, {from} answered:\n\n{text}\n\nEdit it in {}, and start it with `protege serve`.",
            persona.folder.display()
        )
    })
}

/// Runs a `protege` command in a child process, so that it reads the settings and secrets that were just saved.
fn step<'a>(workspace: &Workspace, arguments: impl IntoIterator<Item = &'a str>) -> Result<Value> {
    let output = process::protege(workspace, &std::env::current_exe()?)
        .arg("--json")
        .args(arguments)
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "the settings are saved; if one of them is at fault, run `protege setup` again");
    Ok(serde_json::from_slice(&output.stdout)?)
}
