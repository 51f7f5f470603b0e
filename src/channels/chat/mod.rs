//! What the chat services have in common.

mod heard;
pub mod split;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use postal::retry::Failure;
use serde_json::Value;

pub use self::heard::{Heard, Quote, RemoteFile};
use super::connector::{Connector, Trouble};
use crate::envelope::ChatRoute;
use crate::mail::Attachment;
use crate::outgoing::Post;
use crate::store::{Parcel, insist};

/// One message on the service.
pub enum Part<'a> {
    /// The request fields that [`Service::render`] returned.
    Text(Value),
    File(&'a Attachment),
}

pub trait Service: Clone + Send + Sync + 'static {
    /// Splits Markdown into messages that fit the service's size limit, each ending with `footer`.
    fn render(markdown: &str, footer: &str) -> Vec<Value>;

    /// Sends one part. `key` is an idempotency key: it stays the same when the part is retried.
    fn send(&self, route: &ChatRoute, part: &Part, key: &str) -> impl Future<Output = Result<(), Trouble>> + Send;

    fn show_typing(&self, route: &ChatRoute) -> impl Future<Output = Result<(), Trouble>> + Send;

    /// Requests a file by its [`RemoteFile::locator`].
    fn download(&self, locator: &str) -> impl Future<Output = Result<reqwest::Response, Trouble>> + Send;
}

/// Sends the parts that no earlier attempt has sent.
pub async fn deliver<S: Service>(
    connector: &Connector,
    service: &S,
    parcel: &Parcel,
    post: &Post,
) -> Result<(), Trouble> {
    let (hub, footer) =
        (&connector.gateway.hub, post.footer.iter().map(|footer| format!("\n\n{footer}")).collect::<String>());
    let texts = S::render(&post.text, &footer).into_iter().map(Part::Text);
    let parts: Vec<_> = texts.chain(post.attachments.iter().map(Part::File)).collect();
    let lock = BuildHasherDefault::<DefaultHasher>::new().hash_one(&post.route.to) as usize % connector.turns.len();
    let _turn = connector.turns[lock].lock().await;
    for (index, part) in parts.iter().enumerate().skip(hub.parts_sent(&parcel.id).await?) {
        let reply_to = post.route.reply_to.clone().filter(|_| index == 0);
        let (route, key) = (ChatRoute { reply_to, ..post.route.clone() }, format!("{} {index}", parcel.id));
        connector.patiently(|| service.send(&route, part, &key)).await?;
        insist(|| hub.set_parts_sent(&parcel.id, index + 1)).await;
    }
    Ok(())
}

/// Classifies an HTTP status other than success or 429. `detail` is the service's error text.
pub fn trouble(status: reqwest::StatusCode, detail: &str) -> Trouble {
    let detail = format!("{status} {:.200}", detail.escape_debug().to_string());
    match status.as_u16() {
        401 => Trouble::Refused(format!("the token is refused: {detail}")),
        400 | 403 | 404 | 413 => Failure::permanent(detail).into(),
        _ => Trouble::temporary(detail),
    }
}

/// Returns the bot's API URL, or `usual` if none is configured, with exactly one trailing slash.
pub fn api_root(bot: &crate::config::Bot, usual: &str) -> String {
    format!("{}/", bot.api_url.as_ref().map_or(usual, url::Url::as_str).trim_end_matches('/'))
}
