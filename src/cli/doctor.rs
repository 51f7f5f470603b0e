//! `protege doctor`: checks a workspace, and suggests a fix for each problem.

mod forwarders;
mod junk;
mod network;
mod rules;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::output::{Output, listed};
use super::report::Report;
use crate::gateway::Gateway;
use crate::harness::tools::overview;
use crate::persona::{Persona, Problem};
use crate::server::Instance;
use crate::workspace::Workspace;

pub async fn run(workspace: &Workspace, out: Output) -> Result<()> {
    let mut report = Report::default();
    if let Err(error) = workspace.secrets() {
        report.fault("secrets", error, "write one KEY=value on each line");
    }
    check_mode(&mut report, "secrets", &workspace.secrets_file());
    match workspace.config().map(|_| Gateway::open(workspace.clone())) {
        Err(error) => report.fault("config", error, "correct that line; docs/configuration.md lists the keys"),
        Ok(Err(error)) => report.fault("store", error, "check the folder's permissions and the release of protege"),
        Ok(Ok(gateway)) => examine(&mut report, &gateway).await,
    }
    report.deliver(out)
}

async fn examine(report: &mut Report, gateway: &Arc<Gateway>) {
    let Gateway { workspace, config, .. } = &**gateway;
    report.ok("config", format!("answers for {}", config.mail_domain));
    if config.owner_contact.is_none() {
        report.warn("config", "no owner, so notices reach only the log and `status`", "set `owner` in protege.toml");
    }
    check_personas(report, gateway);
    for persona in gateway.personas.all() {
        super::knowledge::check(report, gateway, &persona).await;
        rules::check(report, gateway, &persona).await;
    }
    report.judge("store", check_store(gateway).await, "stop the gateway and restore that file from a backup");
    network::check_models(report, gateway).await;
    report.judge("replies", check_way_out(gateway).await, "correct [outbound] in protege.toml");
    super::status::relay::examine(report, gateway).await;
    super::standby::examine(report, gateway).await;
    super::channel::examine(report, gateway).await;
    network::check_tls(report, gateway);
    network::check_dns(report, gateway).await;
    match Instance::running(workspace) {
        Some(instance) => report.ok("gateway", format!("running as process {}", instance.pid)),
        None => {
            for (key, address) in [("smtp.listen", config.smtp.listen), ("http.listen", config.http.listen)] {
                if let Err(error) = std::net::TcpListener::bind(address) {
                    report.fault(
                        "gateway",
                        format!("cannot listen on {address}: {error}"),
                        format!("choose another {key}"),
                    );
                }
            }
        }
    }
    super::identity::check(report, gateway).await;
    forwarders::check(report, gateway).await;
    junk::check(report, gateway).await;
    super::memory::check(report, gateway).await;
    super::scheduler::examine(report, gateway);
    for finding in overview::examine(gateway).await {
        report.judge("tools", finding, "see docs/tools.md");
    }
    if let Some(queue) = gateway.hub.queue_counts().await.ok().filter(|queue| queue.failed + queue.held > 0) {
        report.warn("queue", format!("{} failed, {} held", queue.failed, queue.held), "see `protege queue list`");
    }
}

fn check_personas(report: &mut Report, gateway: &Gateway) {
    for problem in gateway.personas.problems() {
        match problem {
            Problem::BrokenFile(detail) => report.fault("personas", detail, "correct the file"),
            Problem::DuplicateAlias(detail) => report.fault("personas", detail, "remove the alias from one of them"),
        }
    }
    let personas = gateway.personas.all();
    report.ok("personas", format!("{} loaded", personas.len()));
    for persona in personas {
        check_persona(report, gateway, &persona);
    }
}

fn check_persona(report: &mut Report, gateway: &Gateway, persona: &Persona) {
    let (label, profile, domain) = (persona.label(), &persona.profile, &gateway.config.mail_domain);
    if let Err(error) = persona.passport() {
        report.fault("personas", error, "restore the key from a backup, or create a new persona");
    }
    check_mode(report, "personas", &persona.passport_file());
    if gateway.has_model(persona)
        && let Err(error) = postal::files::read_text(&persona.personality_file())
    {
        let file = persona.personality_file();
        report.fault("personas", format!("{}: {error}", file.display()), "save it as plain text");
    }
    for overrun in crate::harness::overruns(gateway, persona) {
        report.warn("personas", format!("{label}: {overrun}"), "shorten it, or raise that budget in protege.toml");
    }
    let unknown: Vec<_> =
        profile.unknown.keys().filter(|key| !crate::persona::Additions::KEYS.contains(&key.as_str())).collect();
    if !unknown.is_empty() {
        let detail = format!("persona.json of {label} has unknown keys: {}", listed(unknown));
        report.warn("personas", detail, "check their spelling against docs/personas.md");
    }
    let elsewhere = |alias: &&String| {
        gateway.personas.address_for(alias).is_some_and(|address| !gateway.personas.serves(address.domain()))
    };
    for alias in profile.aliases.iter().filter(elsewhere) {
        report.warn(
            "personas",
            format!("alias {alias} of {label} gets no mail"),
            format!("use an address at {domain}"),
        );
    }
    for tool in overview::missed_by(gateway, persona) {
        report.warn("tools", format!("PERSONA.md of {label} names {tool}, which is not set up"), "see docs/tools.md");
    }
}

fn check_mode(report: &mut Report, check: &'static str, secret: &Path) {
    if secret.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
        report.fault(check, format!("others can read {}", secret.display()), format!("chmod 600 {}", secret.display()));
    }
}

async fn check_way_out(gateway: &Gateway) -> Result<String> {
    let way_out = crate::operations::channels::way_out(gateway);
    if let Some(smarthost) = gateway.config.outbound.smarthost(&gateway.config.mail_domain)? {
        smarthost.check().await.with_context(|| format!("cannot send {way_out}"))?;
    }
    Ok(way_out)
}

async fn check_store(gateway: &Gateway) -> Result<String> {
    if let Some(damage) = gateway.hub.damage().await? {
        return Err(anyhow!("memory/hub.db: {damage}"));
    }
    let personas = gateway.histories.personas();
    for persona in &personas {
        if let Some(damage) = gateway.histories.of(persona).await?.damage().await? {
            return Err(anyhow!("memory/{persona}/temporal.db: {damage}"));
        }
    }
    Ok(format!("hub.db and {} histories are intact", personas.len()))
}
