//! Keeps copies of a gateway's recent mail for its standby, and refuses a gateway whose standby has taken over.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use data_encoding::BASE64;
use postal::frame::Version;
use postal::frame::account::{Question, copy_of_letter, copy_of_submission};
use postal::frame::control::{Outcome, Status};
use postal::frame::letter::Content;
use postal::frame::login::is_token;
use postal::key::PublicKey;
use serde_json::{Value, json};

use crate::admin::Refusal;
use crate::letters;
use crate::shared::Relay;
use crate::store::copies::{self, NewCopy};
use crate::store::engine::run;
use crate::store::{Spooled, accounts};

/// Stores mail copies for one socket's gateway. Its methods return a [`Refusal`] once a standby has taken over.
pub struct CopyWriter {
    token: String,
    quota: i64,
}

/// Answers a question about copies or a take-over. Returns `None` for any other question.
pub async fn answer(relay: &Relay, question: &Question) -> Result<Option<Value>> {
    let (admin, longest) = (&relay.admin, relay.config.accounts.longest_keep);
    Ok(Some(match question {
        Question::Keep { token, seconds } => {
            let granted = Duration::from_secs((*seconds).into()).min(longest);
            let duration = granted.as_millis() as i64;
            run!(write admin.engine, copies::keep_for(token, duration))?;
            json!({"seconds": granted.as_secs()})
        }
        Question::TakeOver { token, new_token } => {
            ensure!(is_token(new_token), Refusal::new("that is no token"));
            run!(write admin.engine, copies::take_over(token, new_token))?;
            admin.announce().await.map(|()| json!({}))?
        }
        Question::Copies { token, from } => json!(run!(read admin.engine, copies::page(token, from))?),
        Question::Forget { token, copies: ids } => {
            run!(write admin.engine, copies::forget(token, ids)).map(|()| json!({}))?
        }
        _ => return Ok(None),
    }))
}

/// Returns the id of the token's workspace, or a refusal if a standby has taken over. Call this before recording a
/// login, because a superseded gateway must not change any alias.
pub async fn workspace_of(relay: &Relay, token: &str) -> Result<Option<String>> {
    Ok(run!(look_up relay.admin.engine, copies::current(token))?.map(|workspace| workspace.id))
}

impl CopyWriter {
    /// Creates a keeper, and charges the workspace's copies to the account of `key`, which just logged in with `token`.
    pub async fn new(relay: &Relay, workspace: String, token: String, key: PublicKey) -> Result<Self> {
        let (admin, key) = (&relay.admin, key.to_string());
        run!(write admin.engine, copies::assign(workspace, key))?;
        let account = run!(look_up admin.engine, accounts::of_key(key))?;
        let quota = account.map_or(0, |account| admin.allowances(&account).quota_bytes);
        Ok(Self { token, quota: quota.try_into().unwrap_or(i64::MAX) })
    }

    pub async fn check(&self, relay: &Relay) -> Result<()> {
        workspace_of(relay, &self.token).await.map(drop)
    }

    /// Stores copies of the letters. Call this before sending them, so that no letter is acknowledged without a copy.
    pub async fn keep_letters(&self, relay: &Relay, letters: &[Spooled]) -> Result<()> {
        let copy = |Spooled { label, sealed, .. }: &Spooled| NewCopy {
            id: copy_of_letter(&label.id.to_string()),
            key: label.key.to_string(),
            sealed: BASE64.encode(sealed),
        };
        self.add(relay, letters.iter().filter(|letter| !letter.for_version_1).map(copy).collect()).await
    }

    /// Stores a copy of a submission as a report that includes the mail, if the relay accepted it for any recipient.
    pub async fn keep_submission(
        &self,
        relay: &Arc<Relay>,
        (key, submission): (PublicKey, String),
        results: Vec<Outcome>,
        raw: Vec<u8>,
    ) -> Result<()> {
        if !results.iter().any(|outcome| matches!(outcome.status, Status::Queued | Status::Sent)) {
            return Ok(());
        }
        let id = copy_of_submission(&submission);
        let letter = letters::seal(relay, key, Version::Two, Content::Report { submission, results }, raw).await?;
        self.add(relay, vec![NewCopy { id, key: key.to_string(), sealed: BASE64.encode(&letter.sealed) }]).await
    }

    async fn add(&self, relay: &Relay, new: Vec<NewCopy>) -> Result<()> {
        let Self { token, quota } = self;
        if new.is_empty() { Ok(()) } else { run!(write relay.admin.engine, copies::add(token, new, quota)) }
    }
}
