//! Makes rate-limited requests to one site, staying within its origin and obeying its `robots.txt`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use mime_guess::mime::{self, Mime};
use reqwest::header::{CONTENT_TYPE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, LOCATION};
use reqwest::{Client, StatusCode};
use texting_robots::Robot;
use tokio::time::Instant;
use url::Url;

use super::Page;
use crate::mail::Attachment;
use crate::web_client;

const AGENT: &str = "protege";
const MAX_REDIRECTS: usize = 5;
const REQUEST_TIME: Duration = Duration::from_secs(60);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

pub struct SiteClient {
    client: Client,
    start: Url,
    robot: Option<Robot>,
    delay: Duration,
    next_request: Instant,
}

pub enum Answer {
    /// The page, with its final URL and the validators for a later conditional request.
    Found {
        url: Url,
        file: Attachment,
        validators: Box<Page>,
    },
    Unchanged,
    /// The page does not exist or may not be fetched. Holds the reason.
    Gone(String),
}

/// The site is rate limiting us or is unavailable, which ends the sync.
#[derive(Debug, thiserror::Error)]
#[error("the site answered {0}")]
pub struct Overloaded(StatusCode);

impl SiteClient {
    /// Loads `robots.txt`.
    /// An unreachable one forbids everything, and a missing one allows everything (RFC 9309 §2.3.1).
    pub async fn arrive(start: &Url, delay: Duration) -> Result<Self> {
        let client = web_client::client().no_proxy().timeout(REQUEST_TIME).build()?;
        let mut visitor = Self { client, start: start.clone(), robot: None, delay, next_request: Instant::now() };
        let rules = visitor.get(start.join("/robots.txt")?, &Page::default()).await;
        if let Answer::Found { file, .. } = rules.context("cannot read its robots.txt")? {
            let robot = Robot::new(AGENT, &file.bytes).context("cannot read its robots.txt")?;
            let asked = robot.delay.and_then(|seconds| Duration::try_from_secs_f32(seconds).ok()).unwrap_or_default();
            (visitor.delay, visitor.robot) = (delay.max(asked.min(LONGEST_DELAY)), Some(robot));
        }
        Ok(visitor)
    }

    pub fn sitemaps(&self) -> impl Iterator<Item = Url> {
        self.robot.iter().flat_map(|robot| &robot.sitemaps).filter_map(|url| self.start.join(url).ok())
    }

    pub fn may_read(&self, url: &Url) -> bool {
        url.origin() == self.start.origin() && self.robot.as_ref().is_none_or(|robot| robot.allowed(url.as_str()))
    }

    pub async fn get(&mut self, mut url: Url, known: &Page) -> Result<Answer> {
        for _ in 0..=MAX_REDIRECTS {
            if url.origin() != self.start.origin() {
                return Ok(Answer::Gone(format!("it leads to another site, {url}")));
            } else if !self.may_read(&url) {
                return Ok(Answer::Gone("the site's robots.txt forbids it".into()));
            }
            tokio::time::sleep_until(self.next_request).await;
            self.next_request = Instant::now() + self.delay;
            let conditions = [(IF_NONE_MATCH, &known.etag), (IF_MODIFIED_SINCE, &known.last_modified)];
            let conditions =
                conditions.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?.parse().ok()?)));
            let request = self.client.get(url.clone()).headers(conditions.collect());
            let response = request.send().await.map_err(reqwest::Error::without_url)?;
            let (status, header) =
                (response.status(), |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned()));
            match status.as_u16() {
                304 => return Ok(Answer::Unchanged),
                300..400 => {
                    url = url.join(&header(LOCATION).unwrap_or_default()).context("it redirects to no valid URL")?;
                    url.set_fragment(None);
                    continue;
                }
                429 | 503 => bail!(Overloaded(status)),
                404 | 410 => return Ok(Answer::Gone(format!("the site answered {status}"))),
                400..500 if url.path() == "/robots.txt" => return Ok(Answer::Gone(String::new())),
                _ => ensure!(status.is_success(), "the site answered {status}"),
            }
            let media_type: Mime = header(CONTENT_TYPE).and_then(|value| value.parse().ok()).unwrap_or(mime::TEXT_HTML);
            let validators = Page { etag: header(ETAG), last_modified: header(LAST_MODIFIED), ..Page::default() };
            let file = Attachment {
                name: url.path().into(),
                charset: media_type.get_param(mime::CHARSET).map(|charset| charset.to_string()),
                media_type: media_type.essence_str().into(),
                bytes: web_client::body(response).await?,
            };
            return Ok(Answer::Found { url, file, validators: validators.into() });
        }
        bail!("it redirects more than {MAX_REDIRECTS} times")
    }
}
