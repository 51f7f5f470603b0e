//! Every channel but SMTP and the relay.

pub mod api;
pub mod bot_api;
mod deployments;
mod discord;
mod discord_api;
mod dovecot;
mod imap;
mod issuer;
mod mail_client;
mod people;
mod providers;
mod telegram;
mod terminal;

use std::fs;

use serde_json::{Value, json};

use self::bot_api::Telegram;
use self::discord_api::Discord;
use crate::support::*;

const ANN_ID: i64 = 4242;
const BOB_ID: i64 = 5151;

impl Gateway {
    pub fn set_secret(&self, name: &str, value: &str) {
        let others = fs::read_to_string(self.dir.join(".secrets")).unwrap_or_default();
        postal::files::write_secret(&self.dir.join(".secrets"), format!("{others}{name}={value}\n").as_bytes())
            .unwrap();
    }

    pub fn bind_telegram(&self) -> Telegram {
        let telegram = Telegram::start();
        self.set_secret("TELEGRAM", bot_api::TOKEN);
        self.run(&[
            "channel",
            "add",
            "telegram",
            "--persona",
            "support",
            "--token-env",
            "TELEGRAM",
            "--api-url",
            &telegram.url(),
        ]);
        telegram
    }

    fn bind_discord(&self) -> Discord {
        let discord = Discord::start();
        self.set_secret("DISCORD", discord_api::TOKEN);
        self.run(&[
            "channel",
            "add",
            "discord",
            "--persona",
            "support",
            "--token-env",
            "DISCORD",
            "--api-url",
            &discord.url(),
        ]);
        discord
    }

    /// Waits until `status` says this of a channel.
    #[track_caller]
    fn await_status(&self, text: &str) {
        until(text, || {
            holds(self.run(&["status"]).lines().any(|line| line.starts_with("Channel") && line.contains(text)))
        });
    }

    #[track_caller]
    fn await_connected(&self) {
        until("the channels", || {
            holds(self.list(&["channel", "list"]).iter().all(|channel| channel["connected"] == true))
        });
    }

    /// Ann, known on both channels, and a secret of hers.
    fn ann_with_a_secret(&self, channel: &str) -> String {
        let (secret, contact) = (word(), format!("{channel}:{ANN_ID}"));
        self.run(&["identity", "add", "Ann Archer", "--role", "family", "--channel", ANN, "--channel", &contact]);
        self.run(&["memory", "add", &format!("Her locker code is {secret}"), "--identity", ANN]);
        secret
    }

    /// From now on the model says this.
    fn always_say(&self, text: String) {
        self.model.script(move |_| Some(json!({"role": "assistant", "content": text})));
    }
}
