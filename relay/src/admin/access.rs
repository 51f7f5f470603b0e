//! Who may use the operator's pages and API.

use std::time::Duration;

use anyhow::{Result, ensure};
use postal::db::after;
use postal::frame::random_id;

use super::{Admin, Credential, Refusal, Token};
use crate::store::credentials;
use crate::store::engine::run;

impl Admin {
    /// Creates and returns a secret for a login link or a session.
    pub async fn issue(&self, kind: Credential, lifetime: Duration) -> Result<String> {
        let (secret, name, expires_at) = (random_id() + &random_id(), None, Some(after(lifetime)));
        run!(write self.engine, credentials::add(kind, secret, name, expires_at)).map(|()| secret)
    }

    pub async fn create_token(&self, name: &str) -> Result<String> {
        ensure!(!name.trim().is_empty(), Refusal::new("a token needs a name"));
        let (kind, secret, name, expires_at) =
            (Credential::Token, random_id() + &random_id(), Some(name.trim().to_owned()), None);
        run!(write self.engine, credentials::add(kind, secret, name, expires_at)).map(|()| secret)
    }

    pub async fn is_valid(&self, kind: Credential, secret: &str) -> Result<bool> {
        run!(look_up self.engine, credentials::is_valid(kind, secret))
    }

    /// Invalidates the credential. Returns false if the credential was not valid.
    pub async fn use_up(&self, kind: Credential, secret: &str) -> Result<bool> {
        Ok(self.is_valid(kind, secret).await? && run!(write self.engine, credentials::use_up(kind, secret))?)
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        run!(read self.engine, credentials::tokens())
    }

    pub async fn revoke_token(&self, name: &str) -> Result<()> {
        run!(write self.engine, credentials::revoke(name))
    }
}
