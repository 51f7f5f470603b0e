//! `protege send`: mails a persona over SMTP and prints its reply.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use postal::address::Address;
use postal::deliver::Smarthost;
use serde_json::json;

use super::output::Output;
use crate::gateway::Gateway;
use crate::mail::{self, Automatic, Outgoing};
use crate::persona::Persona;
use crate::server::{Instance, Ports, Server};
use crate::store::{Direction, Draft, Record};

const SUBJECT_CHARS: usize = 60;
/// The polling interval. The gateway may be another process, which cannot notify this one.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Arguments {
    /// A persona's address, alias or id
    address: String,
    text: String,
    /// The sender. Replies to @localhost never leave this machine
    #[arg(long, default_value = "you@localhost")]
    from: Address,
    /// By default, the start of the text
    #[arg(long)]
    subject: Option<String>,
}

pub async fn run(arguments: Arguments, gateway: &Arc<Gateway>, out: Output) -> Result<()> {
    ensure!(!arguments.text.trim().is_empty(), "there is no text to send");
    let reply = match Instance::running(&gateway.workspace) {
        Some(instance) => ask(arguments, gateway, &instance, false).await,
        None => {
            let server = Server::start(gateway, Ports::Private).await?;
            let reply = ask(arguments, gateway, &server.instance, true).await;
            server.stop().await;
            reply
        }
    }?;
    let message = &reply.message;
    let value = json!({
        "thread": reply.thread,
        "from": message.speaker.contact.address(),
        "subject": message.subject,
        "text": message.text,
    });
    out.show(&value, || {
        format!("From: {}\nSubject: {}\n\n{}", message.speaker.contact.address(), message.subject, message.text)
    })
}

async fn ask(arguments: Arguments, gateway: &Gateway, instance: &Instance, in_process: bool) -> Result<Record> {
    gateway.personas.refresh();
    let persona = gateway.personas.select(&arguments.address)?;
    if in_process {
        gateway.prepare_model(&persona).await?;
    }
    let as_typed =
        gateway.personas.address_for(&arguments.address).filter(|typed| gateway.personas.at(typed).is_some());
    let to = as_typed.unwrap_or_else(|| persona.address().clone());
    let first_line = arguments.text.trim().lines().next().unwrap_or_default();
    let outgoing = Outgoing {
        from: arguments.from.clone().into(),
        to: vec![to.clone().into()],
        cc: Vec::new(),
        subject: arguments.subject.unwrap_or_else(|| first_line.chars().take(SUBJECT_CHARS).collect()),
        message_id: format!("<{:032x}@{}>", rand::random::<u128>(), arguments.from.domain()),
        in_reply_to: None,
        references: Vec::new(),
        markdown: arguments.text,
        automatic: Automatic::No,
        attachments: Vec::new(),
    };
    let client = Smarthost::new(&format!("smtp://{}", instance.local_smtp()), "localhost", None)?;
    let results = client.send(Some(&arguments.from), &[to], &mail::compose(&outgoing)).await;
    results.into_iter().collect::<Result<(), _>>().context("the gateway did not take the mail")?;
    drop(client);
    // The mail starts a thread, and a thread's id is that of its first message.
    let id = gateway
        .hub
        .thread_of(persona.id(), &outgoing.message_id)
        .await?
        .context("the mail is not in this workspace")?;
    wait_for_reply(gateway, &persona, &id).await
}

async fn wait_for_reply(gateway: &Gateway, persona: &Persona, id: &str) -> Result<Record> {
    while let Some(entry) = gateway.hub.queue_entry(id).await? {
        if !entry.is_under_way() {
            bail!("no reply yet: {}\nThe mail is kept; see `protege queue list`.", entry.detail.unwrap_or(entry.state));
        }
        ensure!(
            Instance::running(&gateway.workspace).is_some(),
            "the gateway stopped; it will answer at its next start"
        );
        tokio::time::sleep(LOOK_AGAIN).await;
    }
    if let Some(Draft { id, .. }) = gateway.hub.drafted_reply(id).await? {
        let faults: String =
            gateway.hub.faults_of(&id).await?.iter().map(|it| format!("\nA check held it: {it}")).collect();
        bail!("the reply waits for approval; see `protege draft show {id}`{faults}");
    }
    let records = gateway.histories.of(persona.id()).await?.transcript(id).await?;
    let reason = records.first().and_then(|record| record.set_aside.clone()).unwrap_or("the persona sent none".into());
    records
        .into_iter()
        .find(|record| record.direction == Direction::Outbound)
        .with_context(|| format!("no reply: {reason}"))
}
