//! `protege status`: a summary of the gateway's state.

pub mod relay;

use anyhow::Result;
use serde_json::json;

use super::output::{Output, local_time};
use crate::gateway::Gateway;
use crate::operations::{channels, outages, spam};
use crate::server::Instance;
use crate::store::{Direction, QueueCounts};

const NOTICES_SHOWN: u32 = 5;

pub async fn run(gateway: &Gateway, out: Output) -> Result<()> {
    let instance = Instance::running(&gateway.workspace);
    let (queue, notices) = (gateway.hub.queue_counts().await?, gateway.hub.recent_notices(NOTICES_SHOWN).await?);
    let (personas, problems) = (gateway.personas.all().len(), gateway.personas.problems());
    let drafts = gateway.hub.pending_drafts().await?;
    let identities = gateway.hub.identity_counts().await?;
    let (memory, schedule) = (super::memory::counts(gateway).await?, super::scheduler::summary(gateway));
    let relay = relay::Status::read(gateway).await?;
    let standby = super::standby::Status::read(gateway).await?;
    let channels = channels::list(gateway).await?;
    let mut troubles = spam::troubles(gateway).await?;
    troubles.extend(outages::in_queue(gateway, Direction::Inbound).await?);
    troubles.extend(outages::in_queue(gateway, Direction::Outbound).await?);
    let value = json!({
        "running": instance.is_some(),
        "gateway": instance,
        "workspace": gateway.workspace.root(),
        "mailDomain": gateway.config.mail_domain,
        "model": gateway.config.model.describe(),
        "outbound": channels::way_out(gateway),
        "relay": relay,
        "standby": standby,
        "channels": channels,
        "personas": personas,
        "identities": identities,
        "memory": memory,
        "schedule": schedule,
        "queue": queue,
        "drafts": drafts,
        "problems": problems,
        "troubles": troubles,
        "notices": notices,
    });
    out.show(&value, || {
        let QueueCounts { to_answer, to_send, held, failed } = queue;
        let state = instance.map_or("stopped".into(), |Instance { pid, smtp, http, started_at }| {
            format!("running since {} (process {pid}, SMTP {smtp}, HTTP {http})", local_time(started_at))
        });
        let mut lines = vec![
            format!("Gateway   {state}"),
            format!("Personas  {personas} at {}", gateway.personas.domains().collect::<Vec<_>>().join(", ")),
            format!("People    {identities}"),
            format!("Memory    {}", super::memory::describe(&memory)),
            format!("Model     {}", gateway.config.model.describe()),
            format!("Replies   {}", channels::way_out(gateway)),
            format!("Queue     {to_answer} to answer, {to_send} to send, {held} held, {failed} failed"),
        ];
        lines.extend((drafts > 0).then(|| format!("Drafts    {drafts} to approve; see `protege draft list`")));
        lines.extend(schedule.iter().map(|line| format!("Schedule  {line}")));
        lines.extend(relay.iter().flat_map(|relay| relay.lines()));
        lines.extend(standby.lines());
        lines.extend(
            channels.iter().map(|it| format!("Channel   {} of {}: {}", it.name, it.persona_name, it.describe())),
        );
        lines.extend(problems.iter().map(|problem| format!("Problem   {problem}")));
        lines.extend(troubles.iter().map(|trouble| format!("Problem   {trouble}")));
        lines.extend(notices.iter().map(|notice| format!("Notice    {}  {}", local_time(notice.at), notice.subject)));
        lines.join("\n")
    })
}
