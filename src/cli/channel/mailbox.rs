//! The flags of `channel add imap`, and what `--provider` fills in.

use anyhow::{Context, Result, ensure};
use postal::address::Address;
use url::Url;

use crate::config::{Account, Channel, MailProvider, MailboxOptions};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("refreshing").args(["token_url", "provider"]).multiple(true))]
pub struct Arguments {
    /// The mailbox's own address, which replies come from
    #[arg(long)]
    address: Address,
    /// Fills in the hosts and whose word proves a sender. With --client-id, it has you sign in
    #[arg(long, ignore_case = true)]
    provider: Option<MailProvider>,
    /// imaps://host, or imap://host?tls=required
    #[arg(long, value_name = "URL", required_unless_present = "provider")]
    imap: Option<Url>,
    /// smtps://host, or smtp://host?tls=required
    #[arg(long, value_name = "URL", required_unless_present = "provider")]
    smtp: Option<Url>,
    /// By default, the address
    #[arg(long)]
    username: Option<String>,
    /// For a shared mailbox: the user who signs in, and may send as it
    #[arg(long, value_name = "USER")]
    delegate: Option<String>,
    /// The variable that holds the password
    #[arg(long, value_name = "VAR", required_unless_present_any = ["token_env", "provider"])]
    #[arg(conflicts_with_all = ["token_env", "client_id"])]
    password_env: Option<String>,
    /// For XOAUTH2: the variable that holds an access token or, with --client-id, a refresh token
    #[arg(long, value_name = "VAR")]
    token_env: Option<String>,
    /// Where a refresh token is exchanged for access tokens
    #[arg(long, value_name = "URL", requires = "client_id")]
    token_url: Option<Url>,
    /// Where you sign in, if not at the provider's usual URL
    #[arg(long, value_name = "URL", requires_all = ["provider", "client_id"])]
    auth_url: Option<Url>,
    /// Your OAuth client at the provider
    #[arg(long, requires = "refreshing")]
    client_id: Option<String>,
    /// The variable that holds that client's secret
    #[arg(long, value_name = "VAR", requires = "client_id")]
    client_secret_env: Option<String>,
    /// The name that begins the provider's Authentication-Results, such as mx.google.com. Without it or --provider, only DKIM proves a sender
    #[arg(long, value_name = "NAME")]
    authserv_id: Option<String>,
    /// The folder for sent mail, if the server marks none
    #[arg(long, value_name = "FOLDER")]
    sent_folder: Option<String>,
    /// Put each reply that waits for approval in the Drafts folder, to be sent from there
    #[arg(long)]
    drafts: bool,
    /// The folder for those, if the server marks none
    #[arg(long, value_name = "FOLDER", requires = "drafts")]
    drafts_folder: Option<String>,
}

impl Arguments {
    pub(super) fn complete(self) -> Result<(Channel, MailboxOptions)> {
        let Self { address, provider, username, delegate, password_env, client_id, client_secret_env, .. } = self;
        let preset = provider.map(|provider| provider.preset(&address));
        let (preset, for_oauth) = (preset.as_ref(), preset.as_ref().filter(|_| client_id.is_some()));
        let url = |given: Option<Url>, usual: Option<&str>| given.map(Ok).or(usual.map(Url::parse)).transpose();
        let usual_variable = format!("{address}_REFRESH_TOKEN").replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        // A variable's name is limited to 64 characters. Keep the end, because the suffix says what the variable holds.
        let usual_variable = usual_variable.get(usual_variable.len().saturating_sub(64)..).map(str::to_uppercase);
        let token_env = self.token_env.or(usual_variable.filter(|_| for_oauth.is_some()));
        ensure!(
            password_env.is_some() || token_env.is_some(),
            "add --client-id to sign in with your own OAuth client, or --password-env for an app password; \
             docs/mailboxes.md shows how to get either"
        );
        let auth_url = url(self.auth_url, for_oauth.map(|preset| &*preset.auth_url))?;
        let account = Account {
            imap: url(self.imap, preset.map(|preset| preset.imap))?.context("add --imap")?,
            smtp: url(self.smtp, preset.map(|preset| preset.smtp))?.context("add --smtp")?,
            token_url: url(self.token_url, for_oauth.map(|preset| &*preset.token_url))?,
            address,
            username,
            password_env,
            token_env,
            client_id,
            client_secret_env,
            authserv_id: self.authserv_id,
            sent_folder: self.sent_folder,
        };
        let options =
            MailboxOptions { provider, delegate, auth_url, drafts: self.drafts, drafts_folder: self.drafts_folder };
        Ok((Channel::Imap(account.into()), options))
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    #[test]
    fn a_provider_fills_in_the_rest() {
        let flags = ["add", "--provider", "Microsoft", "--address", "help@shop.example", "--client-id", "ours"];
        let matches = Arguments::augment_args(clap::Command::new("add")).get_matches_from(flags);
        let (channel, options) = Arguments::from_arg_matches(&matches).unwrap().complete().unwrap();
        let written = serde_json::json!(channel);
        assert_eq!(
            [&written["imap"], &written["tokenEnv"]],
            ["imaps://outlook.office365.com", "HELP_SHOP_EXAMPLE_REFRESH_TOKEN"]
        );
        assert_eq!(written["tokenUrl"], "https://login.microsoftonline.com/shop.example/oauth2/v2.0/token");
        assert!(options.auth_url.unwrap().path().ends_with("/devicecode"));
    }
}
