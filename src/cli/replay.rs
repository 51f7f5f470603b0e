//! `protege replay`: answers past messages again, and shows the old and new replies side by side.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use comfy_table::{ContentArrangement, Table, presets};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::output::{Output, printable, progress};
use crate::gateway::Gateway;
use crate::knowledge::learn::PastMail;
use crate::model::{Choice, Provider, Settings};
use crate::operations::replay::{self, Judged, Replayed};
use crate::operations::{personas, threads};
use crate::store::{ThreadFilter, ToolEvent};

const AT_ONCE: usize = 4;
const WIDTH_OFF_A_TERMINAL: u16 = 120;

#[derive(clap::Args)]
pub struct Arguments {
    /// Ids from `thread list`. By default, the persona's latest threads
    threads: Vec<String>,
    /// Needed if there are several, and no thread is named
    #[arg(long)]
    persona: Option<String>,
    /// At most this many messages; each costs a call to the model
    #[arg(long, default_value_t = 20)]
    limit: usize,
    /// Try this file in place of PERSONA.md
    #[arg(long, value_name = "FILE")]
    personality: Option<PathBuf>,
    /// Try another provider
    #[arg(long, value_parser = provider)]
    provider: Option<Provider>,
    /// Try another model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Try another server
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Ask a model whether each two answers differ in substance
    #[arg(long)]
    judge: bool,
    /// Answer the customers' mail in this mbox or Maildir, beside what your team wrote
    #[arg(long, value_name = "PATH", conflicts_with = "threads")]
    mailbox: Option<PathBuf>,
    /// An address or a domain whose answers there are the team's. By default, the address that has answered the most people
    #[arg(long, value_delimiter = ',', requires = "mailbox")]
    team: Vec<String>,
}

pub fn provider(name: &str) -> Result<Provider, String> {
    name.to_owned().try_into()
}

pub async fn run(arguments: Arguments, gateway: &Gateway, out: Output) -> Result<()> {
    let Arguments { threads: named, persona, limit, personality, provider, model, base_url, judge, mailbox, team } =
        arguments;
    let (mut selector, mut chosen) = (persona, Vec::new());
    for prefix in &named {
        let found = threads::find(gateway, &threads::histories(gateway, selector.as_deref())?, prefix).await?;
        selector = Some(found.persona.clone());
        chosen.push(found);
    }
    let persona = personas::chosen(gateway, selector.as_deref())?;
    let mut past = Vec::new();
    if let Some(path) = &mailbox {
        let mail = PastMail::read(path)?;
        past = mail.exchanges(&if team.is_empty() { mail.likely_team() } else { team });
        past.retain(|it| it.turns.last().is_some_and(|(question, _)| !question.trim().is_empty()));
        ensure!(
            !past.is_empty(),
            "no customer's mail with the team's answer was found there; it needs both, and perhaps --team"
        );
        past.truncate(limit);
    } else if named.is_empty() {
        let most = u32::try_from(limit.saturating_mul(5)).unwrap_or(u32::MAX);
        chosen = threads::list(
            gateway,
            &threads::histories(gateway, Some(persona.id()))?,
            ThreadFilter::default(),
            None,
            most,
        )
        .await?
        .items;
    }
    let mut occasions = Vec::new();
    for listed in &chosen {
        if occasions.len() < limit {
            occasions
                .extend(replay::occasions(gateway, persona.id(), &listed.thread.id, limit - occasions.len()).await?);
        }
    }
    ensure!(!occasions.is_empty() || !past.is_empty(), "{} has answered nothing there yet", persona.label());

    if let Some(file) = &personality {
        postal::files::read_text(file).with_context(|| file.display().to_string())?;
    }
    let (usual, as_it_is) = (gateway.choice_of(&persona), persona.clone());
    // Start from default settings for another provider, so that it is not sent the current provider's API key.
    let (base, tuning) = match provider.filter(|other| *other != usual.provider) {
        Some(provider) => (Settings { provider, ..Settings::default() }, Default::default()),
        None => (usual.settings.clone(), usual.tuning),
    };
    let settings = &Settings { name: model.or(base.name), base_url: base_url.or(base.base_url), ..base };
    let persona = persona.variant_with(Choice { settings, tuning }, personality);
    gateway.prepare_model(&persona).await?;
    let bar = progress("Replaying");
    bar.set_length((occasions.len() + past.len()) as u64);
    let own = stream::iter(occasions)
        .map(|occasion| replay::replay(gateway, &persona, occasion))
        .buffered(AT_ONCE)
        .map_ok(Judged::from);
    let teams = stream::iter(past).map(|it| replay::replay_past(gateway, &persona, it)).buffered(AT_ONCE);
    let weigh = async |replayed| match judge {
        true => Ok(replay::judge(gateway, &as_it_is, replayed).await),
        false => Ok(replayed),
    };
    let all: Vec<_> = own.chain(teams).and_then(weigh).inspect(|_| bar.inc(1)).try_collect().await?;
    drop(bar);
    let replayed = || all.iter().map(|it| &it.replayed);
    let (history, ids) = (gateway.histories.of(persona.id()).await?, replayed().map(|it| it.message.clone()));
    let called_then = history.tool_events(ids.collect(), &gateway.hub.admins()).await?;
    out.show(&all, || {
        let changed = replayed().filter(|it| it.changed).count();
        let tokens: u64 = replayed().map(|it| u64::from(it.run.input_tokens) + u64::from(it.run.output_tokens)).sum();
        let tables: String = all.iter().map(|it| side_by_side(&it.replayed, &called_then) + &verdict(it)).collect();
        let [differing, unjudged] = [Some(true), None].map(|verdict| all.iter().filter(|it| it.differs_in_substance == verdict).count());
        let substance = if judge { format!(", {differing} in substance ({unjudged} could not be judged)") } else { String::new() };
        format!("{tables}{changed} of {} answers differ{substance}. It took {tokens} tokens, and nothing was sent or stored.", all.len())
    })
}

fn verdict(Judged { differs_in_substance, why, remarks, .. }: &Judged) -> String {
    let verdict = differs_in_substance
        .map_or("Not judged", |differs| if differs { "Differs in substance" } else { "The same in substance" });
    let lines = remarks.iter().cloned().chain(why.iter().map(|why| format!("{verdict}: {why}")));
    lines.map(|line| printable(&line) + "\n\n").collect()
}

fn side_by_side(
    Replayed { thread, message, from, text, old, new, changed, calls, run }: &Replayed,
    events: &[ToolEvent],
) -> String {
    let answer = |text: &Option<String>| printable(text.as_deref().unwrap_or("(no reply)").trim());
    let arrow = |call: &str| format!("→ {}\n", printable(call));
    let own = events.iter().filter(|event| event.message == *message);
    let old_calls: String = own.map(|event| arrow(&format!("{} {}", event.tool, event.arguments))).collect();
    let calls: String = calls.iter().map(|call| arrow(call)).collect();
    let width = console::Term::stdout().size_checked().map_or(WIDTH_OFF_A_TERMINAL, |(_, columns)| columns);
    let mut table = Table::new();
    table
        .load_preset(presets::UTF8_FULL_CONDENSED)
        .set_content_arrangement(ContentArrangement::DynamicFullWidth)
        .set_width(width);
    table.set_header(["Then".into(), format!("Now, by {}", run.model)]);
    table.add_row([old_calls + &answer(old), calls + &if *changed { answer(new) } else { "(the same)".into() }]);
    format!("{from}, in thread {thread}:\n{}{table}\n\n", crate::outgoing::verbatim(text))
}
