//! `protege report`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{TimeDelta, Utc};
use comfy_table::{Table, presets};
use humantime_serde::re::humantime::parse_duration;

use super::output::{Output, local_time};
use crate::gateway::Gateway;
use crate::reports::{ALL, FIGURES, Grouping, Report};

const COLUMNS_SHOWN: usize = 6;

#[derive(clap::Args)]
pub struct Arguments {
    /// The conversations that began within this time, such as 30d
    #[arg(long, default_value = "7d", value_parser = span)]
    since: Duration,
    #[arg(long)]
    persona: Option<String>,
    #[arg(long, default_value = "persona", ignore_case = true)]
    by: Grouping,
    /// One line for each group, for a spreadsheet
    #[arg(long, conflicts_with_all = ["threads", "group"])]
    csv: bool,
    /// List the threads behind this figure, by its name in --json
    #[arg(long, value_name = "FIGURE")]
    threads: Option<String>,
    /// Of this group alone, such as a label
    #[arg(long, requires = "threads")]
    group: Option<String>,
}

fn span(written: &str) -> Result<Duration, &'static str> {
    parse_duration(written).map_err(|_| "give a length of time, such as 24h or 30d")
}

pub async fn run(
    Arguments { since, persona, by, csv, threads, group }: Arguments,
    gateway: &Gateway,
    out: Output,
) -> Result<()> {
    let (now, persona) = (Utc::now(), persona.map(|it| gateway.personas.select(&it)).transpose()?);
    let since =
        TimeDelta::from_std(since).ok().and_then(|span| now.checked_sub_signed(span)).context("--since is too long")?;
    let report = Report::of(gateway, (since, now + TimeDelta::seconds(1)), persona.as_ref().map(|it| it.id())).await?;
    if csv {
        return Ok(std::io::stdout().write_all(&report.to_csv(by)?)?);
    }
    if let Some(figure) = threads {
        let ids: Vec<_> =
            report.behind(&figure, by, group.as_deref().unwrap_or(ALL))?.1.into_iter().map(|it| &*it.thread).collect();
        return out.show(&ids, || if ids.is_empty() { "There are none.".into() } else { ids.join("\n") });
    }
    out.show(&report.to_json(by), || {
        let (mut columns, mut table) = (report.columns(by), Table::new());
        let more = if columns.len() > COLUMNS_SHOWN {
            "\nOnly the largest groups are shown; --csv and --json have all."
        } else {
            ""
        };
        columns.truncate(COLUMNS_SHOWN);
        table
            .load_preset(presets::UTF8_FULL_CONDENSED)
            .set_header([""].into_iter().chain(columns.iter().map(|it| &*it.0)));
        for (n, figure) in FIGURES.iter().enumerate() {
            table.add_row([figure.title.into()].into_iter().chain(columns.iter().map(|it| figure.in_words(it.1[n]))));
        }
        format!("Conversations that began since {}\n{table}{more}", local_time(since))
    })
}
