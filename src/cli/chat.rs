//! `protege chat`: a conversation in the terminal.

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use serde_json::json;

use super::output::{Output, printable};
use crate::channels::direct::{self, Fate, Stage};
use crate::envelope::{ChatRoute, Contact, Message, new_id};
use crate::gateway::Gateway;
use crate::operations::trial::{self, Exchange};
use crate::operations::{personas, replies};
use crate::persona::Persona;
use crate::server::{self, Instance, Ports, Server};
use crate::store::Direction;

const SHOWN_AGAIN: u32 = 6;
const RECALLED_LINES: u32 = 200;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").args(["persona", "selected"]))]
pub struct Arguments {
    /// Needed if there are several
    persona: Option<String>,
    /// The same as PERSONA
    #[arg(long = "persona", value_name = "PERSONA")]
    selected: Option<String>,
    /// Meet the persona as this person would. Nothing is sent, stored or learned
    #[arg(long = "as", value_name = "ADDRESS", value_parser = crate::identity::parse_contact)]
    sender: Option<Contact>,
    /// Begin a new thread instead of going on with the usual one
    #[arg(long, conflicts_with = "sender")]
    new: bool,
}

struct Chat<'a> {
    gateway: &'a Gateway,
    persona: Arc<Persona>,
    editor: DefaultEditor,
    out: Output,
    /// The exchanges so far, which `--json` prints at the end.
    exchanges: Vec<Exchange>,
}

pub async fn run(
    Arguments { persona, selected, sender, new }: Arguments,
    gateway: &Arc<Gateway>,
    out: Output,
) -> Result<()> {
    let is_served = Instance::running(&gateway.workspace).is_some();
    if !is_served {
        server::prepare_personas(gateway)?;
    }
    let persona = personas::chosen(gateway, persona.or(selected).as_deref())?;
    if !is_served || sender.is_some() {
        gateway.prepare_model(&persona).await?;
    }
    let mut chat = Chat { gateway, persona, editor: DefaultEditor::new()?, out, exchanges: Vec::new() };
    match sender {
        Some(sender) => chat.try_as(&sender).await?,
        None if is_served => chat.talk(new.then(new_id)).await?,
        None => {
            let server = Server::start(gateway, Ports::Private).await?;
            let talked = chat.talk(new.then(new_id)).await;
            server.stop().await;
            talked?;
        }
    }
    if out.json { out.show(&chat.exchanges, String::new) } else { Ok(()) }
}

impl Chat<'_> {
    async fn try_as(&mut self, sender: &Contact) -> Result<()> {
        self.remark(&format!(
            "Trying {} as {}. Nothing is sent or remembered. Ctrl-D ends it.",
            self.persona.label(),
            sender.label()
        ));
        while let Some(said) = self.read()? {
            let rehearsal = trial::ask(self.gateway, &self.persona, sender, &self.exchanges, &said).await?;
            rehearsal.calls.iter().for_each(|call| self.remark(&format!("  → {call}")));
            self.answer(said, rehearsal.reply.ok_or("it would send no reply".into()))?;
        }
        Ok(())
    }

    async fn talk(&mut self, conversation: Option<String>) -> Result<()> {
        let (gateway, speaker) = (self.gateway, replies::operator());
        self.remark(&format!("Talking to {} as its admin. Ctrl-D ends it.", self.persona.label()));
        self.recall(&ChatRoute::new(self.persona.id(), speaker.contact.clone(), conversation.as_deref()).thread)
            .await?;
        while let Some(said) = self.read()? {
            let message = Message::new(speaker.clone(), String::new(), said.clone());
            let accepted =
                direct::post(gateway, self.persona.id(), message, conversation.as_deref(), Vec::new()).await?;
            gateway.workspace.wake_gateway()?;
            let Fate { reply, detail, state, .. } = self.follow(&accepted.id).await?;
            let why = detail.unwrap_or("the persona sent none".into());
            self.answer(
                said,
                reply.ok_or(if state == Stage::Delayed {
                    format!("no reply yet: {why}")
                } else {
                    format!("no reply: {why}")
                }),
            )?;
        }
        Ok(())
    }

    /// Loads the line editor's history from the thread. There is no history file, so erasing the thread leaves no copy.
    async fn recall(&mut self, thread: &str) -> Result<()> {
        let earlier = self
            .gateway
            .histories
            .of(self.persona.id())
            .await?
            .turns(thread, &self.gateway.hub.admins(), RECALLED_LINES)
            .await?;
        for (age, record) in (0..earlier.len()).rev().zip(&earlier) {
            let is_ours = record.direction != Direction::Outbound;
            if is_ours {
                self.editor.add_history_entry(&record.message.text)?;
            }
            if age < SHOWN_AGAIN as usize && std::io::stdin().is_terminal() {
                self.remark(&format!("{}{}", if is_ours { "> " } else { "" }, record.message.text));
            }
        }
        Ok(())
    }

    async fn follow(&self, id: &str) -> Result<Fate> {
        let (mut fate, mut shown) = (Fate::of(self.gateway, id).await?.context("the message has been erased")?, 0);
        loop {
            fate.calls
                .iter()
                .skip(shown)
                .for_each(|call| self.remark(&format!("  → {} {}", call.tool, call.arguments)));
            shown = shown.max(fate.calls.len());
            if fate.state != Stage::Working {
                return Ok(fate);
            }
            ensure!(
                Instance::running(&self.gateway.workspace).is_some(),
                "the gateway stopped; it will answer at its next start"
            );
            if let Ok(next) = tokio::time::timeout(std::time::Duration::from_secs(1), fate.next(self.gateway)).await {
                fate = next?.context("the message has been erased")?;
            }
        }
    }

    /// Reads the next non-empty line. Returns `None` at the end of the input or on Ctrl-C.
    fn read(&mut self) -> Result<Option<String>> {
        let prompt = if std::io::stdin().is_terminal() { "> " } else { "" };
        loop {
            match tokio::task::block_in_place(|| self.editor.readline(prompt)) {
                Ok(line) if line.trim().is_empty() => {}
                Ok(line) => return Ok(self.editor.add_history_entry(&line).map(|_| Some(line.trim().into()))?),
                Err(ReadlineError::Eof | ReadlineError::Interrupted) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn answer(&mut self, said: String, reply: Result<String, String>) -> Result<()> {
        match &reply {
            Ok(text) if !self.out.json => self.out.show(&json!(null), || text.clone())?,
            Ok(_) => {}
            Err(why) => self.remark(&format!("({why})")),
        }
        self.exchanges.push(Exchange { said, answer: reply.unwrap_or_default() });
        Ok(())
    }

    /// Prints to standard error, so that standard output has only the replies.
    fn remark(&self, text: &str) {
        eprintln!("{}", printable(text));
    }
}
