//! The `web_search` tool, which queries Tavily, Brave or SearXNG.

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Client, RequestBuilder, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use crate::config::{SearchProvider, WebSearch};
use crate::harness::budget::fit;
use crate::harness::conversation::defuse;
use crate::harness::tools::{Builtin, Done, Error, Invocation, Roles};
use crate::mail;

/// Brave's query limits, which are the lowest of all providers.
const MAX_QUERY_CHARS: usize = 400;
const MAX_QUERY_WORDS: usize = 50;
const EXCERPT_TOKENS: usize = 250;

const NAME: &str = "web_search";

pub const TOOL: Builtin = Builtin {
    grant: Roles::Anyone,
    group: Some("web"),
    outside: true,
    offered: |config, _| config.tools.web_search.is_some(),
    ..Builtin::new::<Arguments>(NAME, "Search the web. Gives titles, URLs and excerpts.", |call| Box::pin(run(call)))
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// What to look for. It leaves this machine, so put nothing private in it.
    query: String,
    /// 1 to 10; 5 unless given.
    #[serde(alias = "maxResults")]
    max_results: Option<usize>,
    /// day, week, month or year: only pages that new.
    recency: Option<String>,
}

struct Query<'a> {
    text: &'a str,
    count: usize,
    recency: Option<&'a str>,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let Arguments { query, max_results, recency } = call.arguments()?;
    let recency = recency.as_deref().filter(|recency| !recency.is_empty());
    let query = Query { text: query.trim(), count: max_results.unwrap_or(5).clamp(1, 10), recency };
    if !(1..=MAX_QUERY_CHARS).contains(&query.text.chars().count())
        || query.text.split_whitespace().count() > MAX_QUERY_WORDS
    {
        return Err(Error::refused(format!(
            "a query has 1 to {MAX_QUERY_CHARS} characters, in at most {MAX_QUERY_WORDS} words."
        )));
    } else if recency.is_some_and(|recency| !["day", "week", "month", "year"].contains(&recency)) {
        return Err(Error::refused("recency is day, week, month or year."));
    }
    let settings = call.run.config.tools.web_search.as_ref().ok_or(Error::refused("not set up."))?;
    match search(settings, &query).await {
        Ok(hits) if hits.is_empty() => Ok(Done::text("Nothing was found.")),
        Ok(hits) => Ok(Done::text(defuse(&hits.join("\n\n"))).foreign()),
        Err(error) => Err(crate::harness::tools::outage(call.run, NAME, &error).await),
    }
}

/// Returns the provider's search URL and API key.
pub fn endpoint(settings: &WebSearch) -> Result<(Url, String)> {
    let (base, path, variable) = match settings.provider {
        SearchProvider::Tavily => ("https://api.tavily.com", "search", Some("TAVILY_API_KEY")),
        SearchProvider::Brave => ("https://api.search.brave.com", "res/v1/web/search", Some("BRAVE_API_KEY")),
        SearchProvider::Searxng => ("", "search", None),
    };
    let url = settings.base_url.clone().or_else(|| base.parse().ok());
    let mut url: Url = url.context("SearXNG needs tools.web_search.base_url")?;
    let root = url.path().trim_end_matches('/').trim_end_matches(path).trim_end_matches('/');
    url.set_path(&format!("{root}/{path}"));
    let key = settings.api_key_env.as_deref().or(variable).map(crate::harness::tools::secret).transpose()?;
    Ok((url, key.unwrap_or_default()))
}

fn request(client: &Client, settings: &WebSearch, query: &Query<'_>) -> Result<RequestBuilder> {
    let (mut url, key) = endpoint(settings)?;
    let Query { text, count, recency } = *query;
    Ok(match settings.provider {
        SearchProvider::Tavily => {
            let mut body = json!({"query": text, "max_results": count});
            if let Some(recency) = recency {
                body["time_range"] = recency.into();
            }
            client.post(url).bearer_auth(key).json(&body)
        }
        SearchProvider::Brave => {
            let freshness = recency.and_then(|word| word.get(..1)).map(|initial| ("freshness", format!("p{initial}")));
            url.query_pairs_mut().extend_pairs([("q", text), ("count", &count.to_string())]).extend_pairs(freshness);
            client.get(url).header("X-Subscription-Token", HeaderValue::try_from(key)?)
        }
        SearchProvider::Searxng => {
            let range = recency.map(|recency| ("time_range", recency));
            url.query_pairs_mut().extend_pairs([("q", text), ("format", "json")]).extend_pairs(range);
            if key.is_empty() { client.get(url) } else { client.get(url).bearer_auth(key) }
        }
    })
}

async fn search(settings: &WebSearch, query: &Query<'_>) -> Result<Vec<String>> {
    static CLIENT: OnceCell<Client> = OnceCell::const_new();
    let client = CLIENT.get_or_try_init(async || super::client().build()).await?;
    let request = request(client, settings, query)?.header(ACCEPT, "application/json");
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    let (provider, status) = (settings.provider, response.status());
    if provider == SearchProvider::Searxng && status == StatusCode::FORBIDDEN {
        bail!("SearXNG answered {status}; add json to search.formats in its settings.yml");
    } else if provider == SearchProvider::Searxng && status == StatusCode::TOO_MANY_REQUESTS {
        bail!("SearXNG answered {status}; its limiter refuses programs, so set server.limiter to false");
    }
    ensure!(status.is_success(), "{provider:?} answered {status}");
    let answer: Value = serde_json::from_slice(&super::body(response).await?).context("the answer is not JSON")?;
    let (results, excerpt, date) = match provider {
        SearchProvider::Tavily => (&answer["results"], "content", "published_date"),
        SearchProvider::Brave => (&answer["web"]["results"], "description", "page_age"),
        SearchProvider::Searxng => (&answer["results"], "content", "publishedDate"),
    };
    // SearXNG answers with success, and no results, when its engines have blocked it.
    let silent_engines = answer["unresponsive_engines"].as_array().map_or(0, Vec::len);
    ensure!(results[0].is_object() || silent_engines == 0, "{silent_engines} of SearXNG's engines do not answer");
    let describe = |hit: &Value| {
        let field = |name: &str| match hit[name].as_str().unwrap_or_default() {
            html if provider == SearchProvider::Brave => fit(&mail::html_to_text(html), EXCERPT_TOKENS),
            text => fit(text, EXCERPT_TOKENS),
        };
        let lines = [field("title"), hit["url"].as_str()?.into(), field(date), field(excerpt)];
        Some(lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"))
    };
    Ok(results.as_array().into_iter().flatten().filter_map(describe).take(query.count).collect())
}
