//! Whether a mail is spam: by the headers of a filter that has seen it, by DNS block lists, or by asking Rspamd.

mod blocklists;
mod headers;
mod rspamd;

use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::Deserialize;
use url::Url;

pub use self::headers::{marked, stamp};
use crate::address::Address;
use crate::dns::Resolver;
use crate::wire;

/// How long Rspamd is skipped after a failure, so that a hanging filter does not delay every mail.
const REST: Duration = Duration::from_secs(30);

/// The `[spam]` table, with the clients and the state of the services that it configures.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Filter {
    /// The URL of Rspamd's controller, which handles both scanning and learning.
    rspamd: Option<Url>,
    password_env: Option<String>,
    blocklists: Vec<Zone>,
    #[serde(skip)]
    client: OnceLock<reqwest::Client>,
    #[serde(skip)]
    resolver: OnceLock<Resolver>,
    #[serde(skip)]
    rspamd_failed_at: Mutex<Option<Instant>>,
}

// A panic leaves each cached value either set or unset. Released types that hold a filter need these traits.
impl std::panic::UnwindSafe for Filter {}
impl std::panic::RefUnwindSafe for Filter {}

#[derive(Deserialize)]
struct Zone(#[serde(deserialize_with = "crate::settings::domain")] String);

impl Filter {
    /// Returns a reason if the mail is spam. A service that fails is ignored, so that mail keeps flowing.
    pub async fn judge(
        &self,
        dns: &[SocketAddr],
        peer: Option<IpAddr>,
        mail_from: Option<&Address>,
        raw: &[u8],
    ) -> Option<String> {
        if let Some((peer, resolver)) = peer.zip(self.resolver(dns)) {
            let answers = self.blocklists.iter().map(|Zone(zone)| blocklists::lists(resolver, zone, peer));
            for (Zone(zone), answer) in self.blocklists.iter().zip(join_all(answers).await) {
                if answer.inspect_err(|error| tracing::warn!(error, "a block list is not working")) == Ok(true) {
                    return Some(format!("{zone} lists {peer}"));
                }
            }
        }
        self.unless_resting(self.ask_rspamd(peer, mail_from, raw)).await
    }

    /// Returns a reason to refuse a mail that `user` submitted, if Rspamd would reject the mail outright.
    pub async fn judge_outbound(&self, user: &str, from: &Address, raw: &[u8]) -> Option<String> {
        self.unless_resting(self.ask_rspamd_for_user(user, from, raw)).await
    }

    async fn unless_resting(&self, ask: impl Future<Output = Result<Option<String>, String>>) -> Option<String> {
        self.rspamd.as_ref().filter(|_| self.rspamd_failed_at.lock().is_none_or(|at| at.elapsed() > REST))?;
        ask.await.unwrap_or_else(|error| {
            tracing::warn!(error, "mail is taken without the spam filter");
            *self.rspamd_failed_at.lock() = Some(Instant::now());
            None
        })
    }

    /// Probes each service, and returns a message for each service that does not work.
    pub async fn problems(&self, dns: &[SocketAddr]) -> Vec<String> {
        let lists = self
            .resolver(dns)
            .into_iter()
            .flat_map(|resolver| self.blocklists.iter().map(|Zone(zone)| blocklists::check(resolver, zone)));
        let (lists, rspamd) = tokio::join!(join_all(lists), self.check_rspamd());
        let errors = lists.into_iter().chain([rspamd]).filter_map(Result::err);
        errors.map(|error| format!("{error}; mail flows without it")).collect()
    }

    fn resolver(&self, dns: &[SocketAddr]) -> Option<&Resolver> {
        self.blocklists.first()?;
        self.resolver.get().or_else(|| Resolver::new(dns).ok().map(|new| self.resolver.get_or_init(|| new)))
    }
}

/// Returns the client IP address from the topmost Received header, if our own server or our relay wrote that header.
pub fn peer(raw: &[u8]) -> Option<IpAddr> {
    let received = String::from_utf8_lossy(wire::values(raw, "Received").next()?);
    let (_, literal) = received.lines().next()?.trim_end().strip_suffix("])")?.rsplit_once("([")?;
    literal.trim_start_matches("IPv6:").parse().ok().map(|ip: IpAddr| ip.to_canonical())
}
