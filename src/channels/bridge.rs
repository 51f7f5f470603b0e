//! The trait that connects a persona to a service. A new service needs an implementation and a line in [`of`].

use std::convert::Infallible;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use postal::retry::Failure;

use super::connector::{Connector, Trouble};
use super::discord::Discord;
use super::telegram::Telegram;
use super::{chat, imap};
use crate::config::{Account, Channel};
use crate::outgoing::Post;
use crate::store::Parcel;

type Attempt<'a, T> = BoxFuture<'a, Result<T, Trouble>>;

pub(super) trait Bridge: Send + Sync {
    /// Logs in, reads nothing, and returns the account's name.
    fn check<'a>(&'a self, connector: &'a Connector) -> Attempt<'a, String>;

    /// Receives messages until the connection fails.
    fn listen<'a>(&'a self, connector: &'a Connector) -> Attempt<'a, Infallible>;

    fn post<'a>(&'a self, connector: &'a Connector, parcel: &'a Parcel, post: &'a Post) -> Attempt<'a, ()>;
}

pub(super) fn of(connector: &Connector) -> Result<Box<dyn Bridge>, Trouble> {
    Ok(match &connector.channel {
        Channel::Telegram(bot) => Box::new(Telegram::open(connector, bot)?),
        Channel::Discord(bot) => Box::new(Discord::open(connector, bot)?),
        Channel::Imap(account) => account.clone() as Box<Account>,
    })
}

impl Bridge for Telegram {
    fn check<'a>(&'a self, _: &'a Connector) -> Attempt<'a, String> {
        async { Ok(format!("@{}", self.me().await?.username.unwrap_or_default())) }.boxed()
    }

    fn listen<'a>(&'a self, connector: &'a Connector) -> Attempt<'a, Infallible> {
        Telegram::listen(self, connector).boxed()
    }

    fn post<'a>(&'a self, connector: &'a Connector, parcel: &'a Parcel, post: &'a Post) -> Attempt<'a, ()> {
        chat::deliver(connector, self, parcel, post).boxed()
    }
}

impl Bridge for Discord {
    fn check<'a>(&'a self, _: &'a Connector) -> Attempt<'a, String> {
        async { Ok(self.me().await?.username) }.boxed()
    }

    fn listen<'a>(&'a self, connector: &'a Connector) -> Attempt<'a, Infallible> {
        Discord::listen(self, connector).boxed()
    }

    fn post<'a>(&'a self, connector: &'a Connector, parcel: &'a Parcel, post: &'a Post) -> Attempt<'a, ()> {
        chat::deliver(connector, self, parcel, post).boxed()
    }
}

impl Bridge for Account {
    fn check<'a>(&'a self, connector: &'a Connector) -> Attempt<'a, String> {
        imap::check(connector, self).boxed()
    }

    fn listen<'a>(&'a self, connector: &'a Connector) -> Attempt<'a, Infallible> {
        imap::listen(connector, self).boxed()
    }

    fn post<'a>(&'a self, _: &'a Connector, _: &'a Parcel, _: &'a Post) -> Attempt<'a, ()> {
        async { Err(Failure::permanent("a mailbox sends only mail").into()) }.boxed()
    }
}
