//! Crawls a site once: its sitemaps, the pages already known, and the pages that those link to under the same path.

use std::collections::{HashSet, VecDeque};
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};
use indicatif::ProgressBar;
use regex::Regex;
use url::Url;

use super::fetch::{Answer, Overloaded, SiteClient};
use super::{Page, Site, slug};
use crate::config::KnowledgeSettings;
use crate::mail::html::{self, Converted, Purpose};
use crate::mail::{self, Attachment};
use crate::persona::Persona;
use crate::{attachments, knowledge};

const MAX_SITEMAPS: usize = 20;
const SAVE_EVERY: usize = 10;
/// The site is considered down after this many consecutive pages fail.
const MAX_FAILURES: usize = 10;

struct Crawl<'a> {
    site: &'a mut Site,
    persona: &'a Persona,
    visitor: SiteClient,
    /// The path prefix of the site's pages, without a trailing slash.
    root: String,
    queue: VecDeque<Url>,
    seen: HashSet<Url>,
    max_pages: usize,
    /// Turns off conditional requests after an incomplete sync, because a "not modified" answer has no links to follow.
    asks_anew: bool,
}

pub async fn run(
    site: &mut Site,
    persona: &Persona,
    settings: &KnowledgeSettings,
    progress: &ProgressBar,
) -> Result<()> {
    let (start, visitor) = (site.url.clone(), SiteClient::arrive(&site.url, settings.page_delay).await?);
    let (parent, last) = start.path().rsplit_once('/').unwrap_or_default();
    let root = if last.is_empty() || mime_guess::from_path(last).first().is_some() { parent } else { start.path() };
    let (asks_anew, known) = (site.is_partial || site.synced_at.is_none(), Vec::from_iter(site.pages.keys().cloned()));
    site.is_partial = false;
    let (queue, seen, max_pages) = (VecDeque::new(), HashSet::from([start.clone()]), settings.max_pages);
    let mut crawl = Crawl { site, persona, visitor, root: root.into(), queue, seen, max_pages, asks_anew };

    let first = crawl.visitor.get(start.clone(), &crawl.validators(&start)).await?;
    let listed = crawl.listed_in_sitemaps().await;
    // If the start page is gone, the site is more likely broken or moved than emptied, so the sync fails.
    match first {
        Answer::Gone(why) if !listed.iter().any(|url| *url != start && crawl.is_wanted(url)) => bail!("{why}"),
        first => crawl.take(&start, first).await?,
    }
    known.into_iter().filter(|url| crawl.seen.insert(url.clone())).for_each(|url| crawl.queue.push_back(url));
    listed.into_iter().for_each(|url| crawl.offer(url));

    let mut failures = 0;
    for done in 1.. {
        let Some(url) = crawl.queue.pop_front() else { break };
        progress.set_length((done + crawl.queue.len() + 1) as u64);
        progress.set_position(done as u64);
        let taken = async {
            let answer = crawl.visitor.get(url.clone(), &crawl.validators(&url)).await?;
            crawl.take(&url, answer).await
        };
        match taken.await {
            Ok(()) => failures = 0,
            Err(error) => {
                failures += usize::from(!error.is::<crate::documents::Unreadable>());
                crawl.site.pages.entry(url).or_default().problem = Some(format!("{error:#}"));
                if error.is::<Overloaded>() || failures >= MAX_FAILURES {
                    crawl.site.is_partial = true;
                    return Err(error);
                }
            }
        }
        if done % SAVE_EVERY == 0 {
            // The checkpoint is marked partial,
            // so that after an interruption the next sync finds these pages' links again.
            Site { is_partial: true, ..crawl.site.clone() }.save(persona)?;
        }
    }
    let has_text = crawl.site.pages.values().any(|page| page.file.is_some());
    ensure!(has_text, "no page there has text; a site that is drawn by scripts cannot be read");
    Ok(())
}

impl Crawl<'_> {
    fn is_wanted(&self, url: &Url) -> bool {
        let is_under = url.path().strip_prefix(&self.root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        let is_asset = mime_guess::from_path(url.path()).first().is_some_and(|it| {
            ["image", "video", "audio", "font"].contains(&it.type_().as_str())
                || ["css", "javascript", "json", "xml", "zip", "gzip"].contains(&it.subtype().as_str())
        });
        is_under && !is_asset && url.username().is_empty() && self.visitor.may_read(url)
    }

    fn offer(&mut self, mut url: Url) {
        url.set_fragment(None);
        if self.seen.contains(&url) || !self.is_wanted(&url) {
            return;
        }
        if self.seen.len() >= self.max_pages && !self.site.pages.contains_key(&url) {
            self.site.is_partial = true;
            return;
        }
        self.seen.insert(url.clone());
        self.queue.push_back(url);
    }

    fn validators(&self, url: &Url) -> Page {
        let folder = self.site.pages_folder(self.persona);
        let is_intact = |page: &&Page| page.file.as_ref().is_none_or(|file| folder.join(file).exists());
        self.site.pages.get(url).filter(is_intact).filter(|_| !self.asks_anew).cloned().unwrap_or_default()
    }

    /// Returns the pages listed in sitemaps. An unreadable sitemap is skipped, since links lead to most pages too.
    async fn listed_in_sitemaps(&mut self) -> Vec<Url> {
        static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"<(?:\w+:)?loc>\s*(?:<!\[CDATA\[)?([^<\]\s]+)").expect("the pattern is valid")
        });
        let usual = ["", &self.root].map(|folder| self.site.url.join(&format!("{folder}/sitemap.xml")).ok());
        let mut sitemaps: VecDeque<_> = self.visitor.sitemaps().chain(usual.into_iter().flatten()).collect();
        let (mut read, mut pages) = (HashSet::new(), Vec::new());
        while let Some(sitemap) = sitemaps.pop_front().filter(|_| read.len() < MAX_SITEMAPS) {
            if !read.insert(sitemap.clone()) {
                continue;
            }
            let Ok(Answer::Found { file, .. }) = self.visitor.get(sitemap, &Page::default()).await else { continue };
            let text = mail::decode_text(&file.bytes, Some("utf-8"));
            let listed =
                LOCATION.captures_iter(&text).filter_map(|it| quick_xml::escape::unescape(&it[1]).ok()?.parse().ok());
            match text.contains("sitemapindex") {
                true => sitemaps.extend(listed.take(MAX_SITEMAPS)),
                false => pages.extend(listed.filter(|url| self.is_wanted(url)).take(self.max_pages.saturating_add(1))),
            }
        }
        pages
    }

    async fn take(&mut self, asked: &Url, answer: Answer) -> Result<()> {
        let (url, file, validators) = match answer {
            Answer::Unchanged => {
                self.site.pages.entry(asked.clone()).or_default().problem = None;
                return Ok(());
            }
            Answer::Gone(_) => return self.keep(asked, None, ""),
            Answer::Found { url, file, validators } => (url, file, *validators),
        };
        // The start page may redirect anywhere on its site. Any other redirect target is queued like an ordinary link.
        if url != *asked && *asked != self.site.url {
            self.offer(url);
            return self.keep(asked, Some(Page::default()), "");
        }
        self.seen.insert(url.clone());
        let page = convert(file, url.clone()).await?;
        page.links.into_iter().for_each(|link| self.offer(link));
        let text = Some(page.text).filter(|text| !text.is_empty() && !page.is_unlisted);
        self.keep(
            asked,
            Some(validators),
            &text.map(|text| format!("---\nurl: {url}\n---\n{text}\n")).unwrap_or_default(),
        )
    }

    /// Records the page, or forgets it if `page` is `None`. Writes `content` to its file, or deletes the file if empty.
    fn keep(&mut self, url: &Url, page: Option<Page>, content: &str) -> Result<()> {
        ensure!(self.persona.folder.exists(), "its persona has been deleted");
        let (folder, old) =
            (self.site.pages_folder(self.persona), self.site.pages.get(url).and_then(|it| it.file.clone()));
        let file = (!content.is_empty()).then(|| old.clone().unwrap_or_else(|| self.name_for(url)));
        match (&file, old) {
            (Some(file), _) if std::fs::read(folder.join(file)).is_ok_and(|it| it == content.as_bytes()) => {}
            (Some(file), _) => postal::files::write_atomic(&folder.join(file), content.as_bytes())?,
            (None, Some(old)) => drop(std::fs::remove_file(folder.join(old))),
            (None, None) => {}
        }
        match page {
            Some(page) => self.site.pages.insert(url.clone(), Page { file, ..page }),
            None => self.site.pages.remove(url),
        };
        Ok(())
    }

    fn name_for(&self, url: &Url) -> String {
        let path = &url[url::Position::BeforePath..];
        let stem = slug(path.strip_prefix(&self.root).unwrap_or(path).trim_end_matches(".html"));
        let stem = if stem.is_empty() { "index" } else { &stem };
        let names = (1..).map(|n| if n == 1 { format!("{stem}.md") } else { format!("{stem}-{n}.md") });
        let taken: HashSet<_> = self.site.pages.values().filter_map(|page| page.file.as_ref()).collect();
        names.take(taken.len() + 1).find(|name| !taken.contains(name)).unwrap_or_default()
    }
}

async fn convert(file: Attachment, url: Url) -> Result<Converted> {
    if file.media_type.contains("html") {
        let convert = move || {
            html::convert(&mail::decode_text(&file.bytes, file.charset.as_deref()), Purpose::Article, Some(url))
        };
        return Ok(tokio::task::spawn_blocking(convert).await?);
    }
    match knowledge::refusal_of(&file.name, &file.bytes) {
        Some(refusal) => Err(anyhow!(refusal)),
        None => Ok(Converted { text: attachments::text_of(&file).await?.text, ..Converted::default() }),
    }
}
