//! The tools that send mail.

use anyhow::{Context, Result, ensure};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::{schemars, tool, tool_router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Mail, outcome};
use crate::contact::Contact;
use crate::envelope::Route;
use crate::instance::Instance;
use crate::mail::{self, Mailbox};
use crate::operations::inboxes::composing::{Letter, NewAttachment, Occasion};
use crate::operations::inboxes::messages::Texts;
use crate::operations::inboxes::sending;
use crate::operations::replies::{self, Author};
use crate::operations::threads;

#[derive(Deserialize, schemars::JsonSchema)]
struct Reply {
    /// A thread's id.
    thread: String,
    /// The id of the message to answer. By default, the one that `read_thread` gives under `reply`.
    message: Option<String>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Compose {
    /// Mail addresses.
    to: Vec<String>,
    subject: String,
    #[serde(flatten)]
    content: Content,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Content {
    /// Markdown.
    text: String,
    /// Further mail addresses.
    #[serde(default)]
    cc: Vec<String>,
    #[serde(default)]
    bcc: Vec<String>,
    #[serde(default)]
    attachments: Vec<NewAttachment>,
}

#[tool_router(router = sending, vis = "pub(super)")]
impl Mail {
    #[tool(description = "Answer a message of a thread in the persona's name. The result says whom it goes to.")]
    async fn reply(&self, Parameters(reply): Parameters<Reply>) -> Result<String, String> {
        outcome(self.answer_in_thread(reply)).await
    }

    #[tool(description = "Send a new mail from the persona's address.")]
    async fn send_mail(
        &self,
        Parameters(Compose { to, subject, content }): Parameters<Compose>,
    ) -> Result<String, String> {
        outcome(async {
            ensure!(!subject.trim().is_empty(), "a new mail needs a subject");
            self.send(Occasion::New, to, Some(subject), content).await
        })
        .await
    }
}

impl Mail {
    async fn answer_in_thread(&self, Reply { thread, message, mut content }: Reply) -> Result<Value> {
        let (gateway, listed) = (&self.agent.gateway, self.find(&thread).await?);
        let (answered, envelope) = match &message {
            Some(id) => {
                replies::addressed(gateway, &listed.persona, threads::message_in(gateway, &listed, id).await?).await?
            }
            None => replies::last_word(gateway, &listed).await?.context("nobody in this thread can be answered")?,
        };
        if let Some(Route::Mail(route)) = envelope.route {
            let written =
                |list: Vec<Mailbox>| list.into_iter().map(|it| mail::written(it.name.as_deref(), it.address.as_str()));
            content.cc.extend(written(route.cc));
            return self.send(Occasion::Reply(answered), written(route.to).collect(), None, content).await;
        }
        let Content { text, cc, bcc, attachments } = content;
        ensure!(
            cc.is_empty() && bcc.is_empty() && attachments.is_empty(),
            "only a mail can have copies and attachments"
        );
        let sent = replies::reply_in(gateway, &listed, Some(&answered), &text, Author::Agent, None).await?;
        Ok(json!({"thread": listed.thread.id, "to": sent.to, "state": self.queued()}))
    }

    async fn send(
        &self,
        occasion: Occasion,
        to: Vec<String>,
        subject: Option<String>,
        content: Content,
    ) -> Result<Value> {
        let Content { text, cc, bcc, attachments } = content;
        ensure!(!text.trim().is_empty() || !attachments.is_empty(), "there is no text to send");
        let named = to.iter().chain(&cc).chain(&bcc).map(|entry| mail::mailboxes(entry)).collect::<Result<Vec<_>>>()?;
        let mut readers: Vec<_> = named.iter().flatten().map(|mailbox| Contact::email(&mailbox.address)).collect();
        let [to, cc, bcc] = [to, cc, bcc].map(|list| Some(Texts::Many(list)));
        let (text, html) = (Some(mail::markdown_to_text(&text).trim().into()), Some(mail::markdown_to_page(&text)));
        let letter = Letter { to, cc, bcc, subject, text, html, attachments: Some(attachments), ..Letter::default() };
        let sent = sending::send(&self.agent, &*self.inbox()?, occasion, letter, None).await?;
        readers.retain(|reader| !sent.skipped.iter().flatten().any(|skipped| skipped == reader.address()));
        let state = if sent.draft_id.is_some() { "It waits for a person's approval.".into() } else { self.queued() };
        Ok(
            json!({"thread": sent.thread_id, "to": readers, "skipped": sent.skipped.unwrap_or_default(), "state": state}),
        )
    }

    fn queued(&self) -> String {
        let when =
            if Instance::running(&self.agent.gateway.workspace).is_some() { "now" } else { "when the gateway starts" };
        format!("Queued. It leaves {when}, unless this persona's mail waits for approval.")
    }
}
