//! The `web_fetch` tool, which reads a web page or PDF as text.

use anyhow::{Result, bail};
use mime_guess::mime::{self, Mime};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{FETCH, MAX_BODY_BYTES, links};
use crate::attachments::{self, Content};
use crate::harness::conversation::defuse;
use crate::harness::tools::page::page;
use crate::harness::tools::{Builtin, Done, Error, Invocation, Roles};
use crate::mail::{self, Attachment};
use crate::web_client::guard::follow;

pub const TOOL: Builtin = Builtin {
    grant: Roles::Anyone,
    group: Some("web"),
    outside: true,
    ..Builtin::new::<Arguments>(FETCH, "Read a web page or PDF as text.", |call| Box::pin(run(call)))
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// Exactly as it stands in a message, your instructions or a result.
    url: String,
    /// Where to go on, as an earlier result said.
    #[serde(default)]
    offset: usize,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let Arguments { url, offset } = call.arguments()?;
    let url = if url.contains("://") { url } else { format!("https://{}", url.trim()) };
    let mut url: Url = url.parse().map_err(Error::refused)?;
    url.set_fragment(None);
    if !links::is_given(call, &url).await {
        return Err(Error::refused(
            "only a URL that stands whole in the sender's message, your files or an earlier result can be fetched.",
        ));
    }
    let response = follow(url, &call.run.config.tools.web_fetch.allow_private).await.map_err(Error::refused)?;
    let source = response.url().clone();
    let text = read(response).await.map_err(Error::refused)?;
    Ok(Done::text(format!("Source: {source}\n\n{}", defuse(&page(call, &text, offset)))).foreign())
}

async fn read(response: Response) -> Result<String> {
    let url = response.url().clone();
    let declared = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse().ok());
    let media_type: Mime = declared.unwrap_or(mime::TEXT_HTML);
    let charset = media_type.get_param(mime::CHARSET).map(|charset| charset.to_string());
    let bytes = super::body(response).await?;
    if matches!(media_type.subtype().as_str(), "html" | "xhtml") {
        let convert = move || mail::page_to_text(&mail::decode_text(&bytes, charset.as_deref()), url);
        return Ok(tokio::task::spawn_blocking(convert).await?);
    }
    // The suffix replaces the subtype, so that a feed (`application/rss+xml`) is read as XML.
    let media_type = format!("{}/{}", media_type.type_(), media_type.suffix().unwrap_or(media_type.subtype()));
    match attachments::extract(&Attachment { name: url.path().into(), media_type, charset, bytes }, MAX_BODY_BYTES)
        .await
    {
        Content::Text { text, .. } => Ok(text),
        Content::Image { .. } => bail!("that is an image"),
        Content::Unreadable { why } => bail!(why),
    }
}
