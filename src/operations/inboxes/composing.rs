//! Turns an agent's request into a mail that is ready to be sent or kept as a draft.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use mime_guess::Mime;
use postal::address::Address;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::messages::{self, Texts};
use crate::envelope::{MailRoute, Route, new_id};
use crate::gateway::Gateway;
use crate::mail::{self, ComposedFile, Composition};
use crate::operations::replies;
use crate::persona::Persona;
use crate::store::{Direction, ListedMail};
use crate::web_client;

const MAX_ATTACHMENTS: usize = 50;
const FETCH_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Letter {
    pub to: Option<Texts>,
    pub cc: Option<Texts>,
    pub bcc: Option<Texts>,
    pub reply_to: Option<Texts>,
    pub subject: Option<String>,
    pub text: Option<String>,
    pub html: Option<String>,
    pub attachments: Option<Vec<NewAttachment>>,
    pub headers: Option<BTreeMap<String, String>>,
    pub labels: Option<Vec<String>>,
    pub reply_all: Option<bool>,
    /// Opens are not tracked, so true is refused.
    pub track_opens: Option<bool>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct NewAttachment {
    pub filename: Option<String>,
    pub content_type: Option<String>,
    /// `inline` or `attachment`.
    pub content_disposition: Option<String>,
    /// For a file that the HTML shows as `cid:ID`.
    pub content_id: Option<String>,
    /// Base64.
    pub content: Option<String>,
    /// Where to fetch it, instead of `content`.
    pub url: Option<String>,
}

/// The kind of mail to compose. A reply or a forward holds the id of a message in the same inbox.
#[derive(Serialize)]
pub enum Occasion {
    New,
    Reply(String),
    Forward(String),
}

/// Composes the mail. A reply or a forward takes its default subject, and a reply its recipients, from the original.
pub async fn compose(gateway: &Gateway, persona: &Persona, occasion: &Occasion, letter: Letter) -> Result<Composition> {
    ensure!(letter.track_opens != Some(true), "opens are not tracked; leave out track_opens");
    let mut composed = Composition {
        to: addresses(&letter.to)?,
        cc: addresses(&letter.cc)?,
        bcc: addresses(&letter.bcc)?,
        reply_to: addresses(&letter.reply_to)?,
        subject: letter.subject,
        text: letter.text,
        html: letter.html,
        headers: letter.headers.unwrap_or_default(),
        labels: messages::labels(&letter.labels.unwrap_or_default())?,
        ..Composition::default()
    };
    match occasion {
        Occasion::New => ensure!(letter.reply_all != Some(true), "reply_all needs a message to reply to"),
        Occasion::Reply(id) => {
            let answered = messages::find(gateway, persona, id).await?;
            if composed.to.is_empty() {
                composed.to = whom_to_answer(gateway, persona, &answered).await?;
            }
            if letter.reply_all == Some(true) {
                let others = [answered.addresses("To"), answered.addresses("Cc")].concat();
                let is_other = |address: &String| {
                    address.parse().is_ok_and(|address| !is_own(gateway, persona, &address))
                        && !composed.to.iter().any(|to| to.eq_ignore_ascii_case(address))
                };
                composed.cc.extend(others.into_iter().filter(is_other).collect::<Vec<_>>());
            }
            composed.subject.get_or_insert(mail::reply_subject(&answered.record.message.subject));
            composed.in_reply_to = Some(answered.message_id);
        }
        Occasion::Forward(id) => {
            let forwarded = messages::find(gateway, persona, id).await?;
            composed.subject.get_or_insert(format!("Fwd: {}", forwarded.record.message.subject));
            composed.forward_of = Some(forwarded.message_id);
        }
    }
    attach(gateway, &mut composed, letter.attachments.unwrap_or_default()).await?;
    Ok(composed)
}

/// Parses address lists, and returns one normalised address per element.
pub fn addresses(given: &Option<Texts>) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for entry in Texts::listed(given).iter().filter(|entry| !entry.trim().is_empty()) {
        found.extend(mail::mailboxes(entry)?.iter().map(|it| mail::written(it.name.as_deref(), it.address.as_str())));
    }
    Ok(found)
}

fn is_own(gateway: &Gateway, persona: &Persona, address: &Address) -> bool {
    gateway.personas.at(address).is_some_and(|own| own.id() == persona.id())
        || persona.mailboxes().any(|it| it.has(address))
}

/// Returns the route that the persona's own reply to `mail` would take, or `None` if it is not a received mail.
pub async fn reply_route(gateway: &Gateway, persona: &Persona, mail: &ListedMail) -> Result<Option<MailRoute>> {
    Ok(match replies::envelope_of(gateway, persona, mail.record.clone()).await?.route {
        Some(Route::Mail(route)) if mail.record.direction == Direction::Inbound => Some(route),
        _ => None,
    })
}

async fn whom_to_answer(gateway: &Gateway, persona: &Persona, mail: &ListedMail) -> Result<Vec<String>> {
    let writer = mail.record.message.speaker.contact.address();
    Ok(match reply_route(gateway, persona, mail).await? {
        Some(route) => route.to.iter().map(|to| to.address.to_string()).collect(),
        None if mail.record.direction == Direction::Outbound => mail.addresses("To"),
        // The gateway has no route back to another of its inboxes once their hop budget is spent.
        None if writer.parse().is_ok_and(|writer| gateway.personas.at(&writer).is_some()) => vec![writer.into()],
        None => bail!("that message names nobody to answer; say whom with `to`"),
    })
}

pub async fn attach(gateway: &Gateway, composed: &mut Composition, given: Vec<NewAttachment>) -> Result<()> {
    ensure!(composed.files.len() + given.len() <= MAX_ATTACHMENTS, "a mail has at most {MAX_ATTACHMENTS} attachments");
    for new in given {
        composed.files.push(file(gateway, new).await?);
        check_size(gateway, composed)?;
    }
    check_size(gateway, composed)
}

/// Limits the content to 70% of the largest message size, because base64 makes a mail a third larger.
pub fn check_size(gateway: &Gateway, Composition { files, text, html, .. }: &Composition) -> Result<()> {
    let size: usize =
        files.iter().map(|file| file.size).chain([text, html].into_iter().flatten().map(String::len)).sum();
    let most = gateway.config.smtp.max_message_size / 10 * 7;
    ensure!(size <= most, "the text and the attachments are larger than {most} bytes together");
    Ok(())
}

async fn file(gateway: &Gateway, new: NewAttachment) -> Result<ComposedFile> {
    let (found_name, found_type, bytes) = match (new.content, new.url) {
        (Some(content), None) => {
            let bare = content.replace(|c: char| c.is_ascii_whitespace(), "");
            (
                None,
                None,
                data_encoding::BASE64.decode(bare.as_bytes()).context("an attachment's content is not base64")?,
            )
        }
        // Flatten the error to text, so that an I/O error from the remote site is not blamed on the gateway.
        (None, Some(url)) => {
            fetch(gateway, &url).await.map_err(|error| anyhow!("cannot fetch an attachment: {error:#}"))?
        }
        _ => bail!("an attachment has either `content` or `url`"),
    };
    let name = new.filename.or(found_name).filter(|name| !name.trim().is_empty()).unwrap_or("attachment".into());
    ensure!(!name.contains(char::is_control), "an attachment's filename is on one line");
    let declared =
        new.content_type.map(|it| it.parse::<Mime>().ok().with_context(|| format!("{it:?} is no content type")));
    let media_type =
        declared.transpose()?.or(found_type).unwrap_or_else(|| mime_guess::from_path(&name).first_or_octet_stream());
    let content_id = new.content_id.filter(|_| new.content_disposition.as_deref() != Some("attachment"));
    Ok(ComposedFile {
        id: new_id(),
        name,
        media_type: media_type.essence_str().into(),
        charset: media_type.get_param("charset").map(|charset| charset.to_string()),
        size: bytes.len(),
        content_id: content_id.map(|id| id.trim_matches(['<', '>']).into()),
        bytes,
    })
}

/// Downloads an attachment under the same network rules as `web_fetch`. Returns its name, media type and bytes.
async fn fetch(gateway: &Gateway, url: &str) -> Result<(Option<String>, Option<Mime>, Vec<u8>)> {
    let fetch = async {
        let response =
            web_client::guard::follow(url.trim().parse()?, &gateway.config.tools.web_fetch.allow_private).await?;
        let name = response.url().path_segments().and_then(|mut segments| segments.next_back());
        let name = name.map(|name| percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned());
        let media_type = response.headers().get("Content-Type").and_then(|value| value.to_str().ok()?.parse().ok());
        Ok((name, media_type, web_client::body(response).await?))
    };
    tokio::time::timeout(FETCH_TIMEOUT, fetch).await.context("the site is too slow")?
}
