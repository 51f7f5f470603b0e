//! The relay's DNS records as a zone file, each with what is published now.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use postal::dns::Resolver;
use relay::Config;
use relay::records::{self, Finding, Record};

use crate::cli::output::{Output, listed};

pub async fn run(workspace: &Path, must_be_published: bool, out: Output) -> Result<()> {
    let config = Config::load(workspace)?;
    if config.database.url.is_some()
        && let Some(cluster) = relay::store::open_configured(workspace, &config.database)?.cluster()
    {
        relay::keys::share(workspace, &config, cluster).await?;
    }
    let resolver = Resolver::new(&config.dns.servers).context("dns.servers")?;
    let records = records::check(&config, &relay::keys::signer(workspace, &config)?, &resolver).await;
    out.show(&records, || records.iter().map(describe).collect())?;
    let mut lacking: Vec<_> = records.iter().filter(|it| it.finding != Finding::Ok).map(|it| it.purpose).collect();
    lacking.dedup();
    ensure!(!must_be_published || lacking.is_empty(), "not in place: {}", listed(lacking));
    Ok(())
}

fn describe(record: &Record) -> String {
    let finding = match &record.finding {
        Finding::Ok => "ok".into(),
        Finding::Missing => "missing".into(),
        Finding::Wrong(why) => format!("wrong: {why}"),
        Finding::Unknown(why) => format!("cannot be looked up: {why}"),
    };
    format!("; {}: {finding}\n{}\n\n", record.purpose, record.zone_line())
}
