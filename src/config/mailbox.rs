//! The mailbox settings that [`Account`] has no fields for, and presets for the large providers.

use postal::address::Address;
use serde::{Deserialize, Serialize};
use url::Url;

use super::Account;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MailboxOptions {
    #[serde(deserialize_with = "postal::settings::keyword")]
    pub provider: Option<MailProvider>,
    /// The person who signs in, where the mailbox is a shared one.
    pub delegate: Option<String>,
    /// Where a person signs in, for `channel sign-in`.
    pub auth_url: Option<Url>,
    /// Each draft gets a copy in the Drafts folder.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drafts: bool,
    pub drafts_folder: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MailProvider {
    Gmail,
    Microsoft,
    Fastmail,
}

pub(crate) struct Preset {
    pub imap: &'static str,
    pub smtp: &'static str,
    pub auth_url: String,
    pub token_url: String,
    pub scopes: &'static [&'static str],
    /// Whether sign-in uses the OAuth device flow. Google does not allow it for mail, and Fastmail does not have it.
    pub has_device_flow: bool,
}

impl MailboxOptions {
    pub const KEYS: [&str; 5] = ["provider", "delegate", "authUrl", "drafts", "draftsFolder"];

    /// Returns whether the provider itself files sent mail in this mailbox's Sent folder.
    pub fn provider_files_sent_mail(&self, account: &Account) -> bool {
        let host = account.smtp.host_str().unwrap_or_default().to_lowercase();
        matches!(self.provider, Some(MailProvider::Gmail | MailProvider::Microsoft))
            || ["smtp.gmail.com", "smtp.office365.com", "smtp-mail.outlook.com"].contains(&host.as_str())
    }
}

impl MailProvider {
    pub fn preset(self, address: &Address) -> Preset {
        match self {
            Self::Gmail => Preset {
                imap: "imaps://imap.gmail.com",
                smtp: "smtps://smtp.gmail.com",
                auth_url: "https://accounts.google.com/o/oauth2/v2/auth?access_type=offline&prompt=consent".into(),
                token_url: "https://oauth2.googleapis.com/token".into(),
                scopes: &["https://mail.google.com/"],
                has_device_flow: false,
            },
            Self::Microsoft => {
                // A single-tenant app must use its tenant's endpoint, and the organisation's domain names the tenant.
                let is_personal =
                    ["outlook.", "hotmail.", "live.", "msn."].iter().any(|it| address.domain().starts_with(it));
                let tenant = if is_personal { "consumers" } else { address.domain() };
                Preset {
                    imap: "imaps://outlook.office365.com",
                    smtp: "smtp://smtp.office365.com:587?tls=required",
                    auth_url: format!("https://login.microsoftonline.com/{tenant}/oauth2/v2.0/devicecode"),
                    token_url: format!("https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token"),
                    scopes: &[
                        "offline_access",
                        "https://outlook.office.com/IMAP.AccessAsUser.All",
                        "https://outlook.office.com/SMTP.Send",
                    ],
                    has_device_flow: true,
                }
            }
            Self::Fastmail => Preset {
                imap: "imaps://imap.fastmail.com",
                smtp: "smtps://smtp.fastmail.com",
                auth_url: "https://api.fastmail.com/oauth/authorize".into(),
                token_url: "https://api.fastmail.com/oauth/refresh".into(),
                scopes: &["https://www.fastmail.com/dev/protocol-imap", "https://www.fastmail.com/dev/protocol-smtp"],
                has_device_flow: false,
            },
        }
    }
}
