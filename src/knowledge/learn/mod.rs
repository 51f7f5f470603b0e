//! Writes general articles from past mail. Each is only a proposal until the operator approves it.

mod conversations;
pub mod proposals;

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::conversations::{PastExchange, PastMail};
use self::proposals::Proposal;
use super::Knowledge;
use crate::gateway::Gateway;
use crate::model::{Request, Turn, estimate_tokens};
use crate::persona::Persona;

const INSTRUCTIONS: &str = include_str!("instructions.md");
const BATCH_TOKENS: usize = 5_000;
const MAX_TITLES: usize = 150;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Learnt {
    pub mails: usize,
    /// The addresses or domains whose answers were learnt from.
    pub team: Vec<String>,
    /// How many conversations the team answered. `conversations_read` is how many of them the model read.
    pub conversations: usize,
    pub conversations_read: usize,
    pub proposals: Vec<Proposal>,
    pub problems: Vec<String>,
}

#[derive(Deserialize)]
struct Answer {
    articles: Vec<Draft>,
}

#[derive(Deserialize)]
struct Draft {
    title: String,
    text: String,
}

/// Proposes articles from `mail`.
/// `team` lists addresses or domains, and defaults to the address that has replied to the most people.
pub async fn learn(
    gateway: &Gateway,
    persona: &Persona,
    mail: PastMail,
    (team, limit): (Vec<String>, usize),
    progress: &ProgressBar,
) -> Result<Learnt> {
    let model = gateway.choice_of(persona);
    ensure!(!model.is_embedded(), "the embedded model cannot write articles; choose another with `protege setup`");
    let (mails, team) = (mail.len(), if team.is_empty() { mail.likely_team() } else { team });
    ensure!(mails > 0, "no mail from a person was found there");
    let conversations = mail.answered_by(&team);
    let mut learnt = Learnt { mails, team, conversations: conversations.len(), ..Learnt::default() };
    let articles = Knowledge::current(gateway, persona).await.statuses().into_iter().filter_map(|file| file.article);
    let mut titles: Vec<_> =
        articles.filter_map(|it| Some(it.text.lines().next()?.strip_prefix("# ")?.to_owned())).collect();
    titles.extend(proposals::all(gateway, persona).into_iter().map(|proposal| proposal.title));

    let mut rest = &conversations[..conversations.len().min(limit)];
    progress.set_length(rest.len() as u64);
    while !rest.is_empty() {
        let mut room = BATCH_TOKENS;
        let fitting =
            rest.iter().take_while(|it| room.checked_sub(estimate_tokens(&it.text)).map(|left| room = left).is_some());
        let batch;
        (batch, rest) = rest.split_at(fitting.count().max(1));
        let covered = titles[titles.len().saturating_sub(MAX_TITLES)..].join("\n");
        let text = batch.iter().fold(format!("Covered:\n{covered}\n"), |all, it| {
            format!("{all}\n<conversation>\n{}</conversation>\n", it.text)
        });
        match drafts(gateway, persona, text).await {
            Ok(drafts) => {
                learnt.conversations_read += batch.len();
                let mut known: HashSet<_> = titles.iter().map(|title| title.to_lowercase()).collect();
                for Draft { title, text } in drafts {
                    let [title, text] = [title, text].map(|text| conversations::without_customers(text.trim(), batch));
                    if !title.is_empty() && !text.is_empty() && known.insert(title.to_lowercase()) {
                        learnt.proposals.push(proposals::add(gateway, persona, &title, &text)?);
                        titles.push(title);
                    }
                }
            }
            Err(error) if learnt.conversations_read == 0 && (rest.is_empty() || !learnt.problems.is_empty()) => {
                bail!(error)
            }
            Err(error) => learnt.problems.push(format!("{} conversations were left out: {error:#}", batch.len())),
        }
        progress.inc(batch.len() as u64);
    }
    Ok(learnt)
}

/// Writes a general Markdown article from one conversation. `text` must already be anonymised.
pub async fn article_from(gateway: &Gateway, persona: &Persona, text: &str) -> Result<String> {
    ensure!(!gateway.model_of(persona).is_embedded(), "the embedded model cannot write articles");
    let conversation = format!("Covered:\n\n<conversation>\n{}</conversation>\n", text.replace('<', "‹"));
    let draft = drafts(gateway, persona, conversation).await?.into_iter().next();
    draft
        .map(|it| format!("# {}\n\n{}\n", it.title.trim(), it.text.trim()))
        .context("the model found nothing general in that answer")
}

async fn drafts(gateway: &Gateway, persona: &Persona, text: String) -> Result<Vec<Draft>> {
    let object = |properties: serde_json::Value| {
        let required: Vec<_> = properties.as_object().into_iter().flat_map(|it| it.keys()).collect();
        json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
    };
    let article = object(json!({"title": {"type": "string"}, "text": {"type": "string"}}));
    let request = Request {
        system: vec![INSTRUCTIONS.into()],
        turns: vec![Turn::User { text, images: Vec::new() }],
        json_schema: Some(object(json!({"articles": {"type": "array", "items": article}}))),
        ..Request::default()
    };
    let response = gateway.models.ask(gateway.choice_of(persona), &request).await.map_err(|it| it.into_error())?;
    Ok(serde_json::from_str::<Answer>(response.json_part()).context("the model did not answer with articles")?.articles)
}
