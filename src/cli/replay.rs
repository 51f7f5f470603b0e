use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use comfy_table::{ContentArrangement, Table, presets};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::output::{Output, printable, progress};
use crate::gateway::Gateway;
use crate::model::{Choice, Provider, Settings};
use crate::operations::replay::{self, Replayed};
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
}

pub fn provider(name: &str) -> Result<Provider, String> {
    name.to_owned().try_into()
}

pub async fn run(arguments: Arguments, gateway: &Gateway, out: Output) -> Result<()> {
    let Arguments { threads: named, persona, limit, personality, provider, model, base_url } = arguments;
    let (mut selector, mut chosen) = (persona, Vec::new());
    for prefix in &named {
        let found = threads::find(gateway, &threads::histories(gateway, selector.as_deref())?, prefix).await?;
        selector = Some(found.persona.clone());
        chosen.push(found);
    }
    let persona = personas::chosen(gateway, selector.as_deref())?;
    if named.is_empty() {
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
    ensure!(!occasions.is_empty(), "{} has answered nothing there yet", persona.label());

    if let Some(file) = &personality {
        postal::files::read_text(file).with_context(|| file.display().to_string())?;
    }
    let usual = gateway.choice_of(&persona);
    // Another provider must not be sent this one's key.
    let (base, tuning) = match provider.filter(|other| *other != usual.provider) {
        Some(provider) => (Settings { provider, ..Settings::default() }, Default::default()),
        None => (usual.settings.clone(), usual.tuning),
    };
    let settings = &Settings { name: model.or(base.name), base_url: base_url.or(base.base_url), ..base };
    let persona = persona.variant_with(Choice { settings, tuning }, personality);
    gateway.prepare_model(&persona).await?;
    let bar = progress("Replaying");
    bar.set_length(occasions.len() as u64);
    let runs = stream::iter(occasions).map(|occasion| replay::replay(gateway, &persona, occasion)).buffered(AT_ONCE);
    let replayed: Vec<_> = runs.inspect(|_| bar.inc(1)).try_collect().await?;
    drop(bar);
    let (history, ids) = (gateway.histories.of(persona.id()).await?, replayed.iter().map(|it| it.message.clone()));
    let called_then = history.tool_events(ids.collect(), &gateway.hub.admins()).await?;
    out.show(&replayed, || {
        let changed = replayed.iter().filter(|it| it.changed).count();
        let tokens: u64 =
            replayed.iter().map(|it| u64::from(it.run.input_tokens) + u64::from(it.run.output_tokens)).sum();
        let tables: String = replayed.iter().map(|replayed| side_by_side(replayed, &called_then)).collect();
        format!(
            "{tables}{changed} of {} answers differ. It took {tokens} tokens, and nothing was sent or stored.",
            replayed.len()
        )
    })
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
