//! The gateway's figures in the Prometheus text format.

use postal::prometheus::family;

use super::channels;
use crate::channels::relay;
use crate::gateway::Gateway;
use crate::store::{self, Activity, QueueCounts};

pub async fn render(gateway: &Gateway) -> store::Result<String> {
    let hub = &gateway.hub;
    let Activity { received, runs, reply_millis, input_tokens, output_tokens, failures } =
        hub.activity(0, i64::MAX, 1).await?.pop().unwrap_or_default();
    let QueueCounts { to_answer, to_send, held, failed } = hub.queue_counts().await?;
    let counters = [
        ("messages_total", "Messages accepted", received as f64),
        ("runs_total", "Runs that ended", runs as f64),
        ("reply_seconds_total", "Time from acceptance to the end of those runs", reply_millis as f64 / 1000.0),
        ("input_tokens_total", "Tokens that those runs gave to a model", input_tokens as f64),
        ("output_tokens_total", "Tokens that a model gave to those runs", output_tokens as f64),
        ("failures_total", "Runs and deliveries that were given up on", failures as f64),
    ];
    let relay = relay::RelayStatus::read(gateway)
        .await?
        .map(|relay| ("relay_up", "Whether the relay is connected", relay.connected.into()));
    let gauges = [
        ("queue_to_answer", "Messages that wait for their run", to_answer),
        ("queue_to_send", "Deliveries that wait or are under way", to_send),
        ("queue_held", "Messages that wait for the operator", held),
        ("queue_failed", "Runs and deliveries that have failed, and can be retried", failed),
        ("drafts", "Drafts to approve", hub.pending_drafts().await?),
        ("personas", "Personas", gateway.personas.all().len() as u32),
    ];
    let one = |name, help, kind, value| family(&format!("protege_{name}"), help, kind, [(String::new(), value)]);
    let counters = counters.map(|(name, help, value)| one(name, help, "counter", value));
    let gauges = gauges.into_iter().chain(relay).map(|(name, help, value)| one(name, help, "gauge", value.into()));
    let channels = channels::list(gateway).await?.into_iter().map(|channel| {
        let name = channel.name.replace(|c: char| c.is_control() || "\"\\".contains(c), "_");
        (format!("{{persona=\"{}\",channel=\"{name}\"}}", channel.persona), u8::from(channel.is_well()))
    });
    Ok(counters.into_iter().chain(gauges).collect::<String>()
        + &family("protege_channel_up", "Whether a channel receives and sends", "gauge", channels))
}
