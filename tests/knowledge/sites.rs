use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use parking_lot::Mutex;

use super::*;
use crate::support::http::Served;

/// A page's content may also be a status such as `503`, or `-> URL` for a redirect.
struct Site {
    served: Served,
    pages: Arc<Mutex<HashMap<String, String>>>,
    /// Each request's path, with the status of its answer.
    log: Arc<Mutex<Vec<(String, u16)>>>,
}

impl Site {
    fn start() -> Self {
        let (pages, log) = (Arc::new(Mutex::new(HashMap::<String, String>::new())), Arc::new(Mutex::new(Vec::new())));
        let (contents, noted) = (pages.clone(), log.clone());
        let served = Served::start(Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
            let content = contents.lock().get(uri.path()).cloned().unwrap_or("404".into());
            let tag =
                format!("\"{}\"", data_encoding::HEXLOWER.encode(&protege::mail::fingerprint(content.as_bytes())));
            let response = match (content.parse::<StatusCode>(), content.strip_prefix("-> ")) {
                (Ok(status), _) => status.into_response(),
                (_, Some(target)) => axum::response::Redirect::temporary(target).into_response(),
                _ if headers.get("If-None-Match").is_some_and(|it| *it == tag) => {
                    StatusCode::NOT_MODIFIED.into_response()
                }
                _ => ([("ETag", tag), ("Content-Type", "text/html".into())], content).into_response(),
            };
            noted.lock().push((uri.path().to_owned(), response.status().as_u16()));
            response
        }));
        Self { served, pages, log }
    }

    fn set(&self, path: &str, content: impl Into<String>) {
        self.pages.lock().insert(path.into(), content.into());
    }

    fn at(&self, path: &str) -> String {
        self.served.url() + path
    }

    fn answers_for(&self, path: &str) -> Vec<u16> {
        self.log.lock().iter().filter(|(asked, _)| asked == path).map(|(_, status)| *status).collect()
    }
}

fn quick() -> Gateway {
    Gateway::new().with("knowledge.page_delay", "0s")
}

#[test]
fn a_site_is_read_within_its_path_its_origin_and_its_robots_txt() {
    let (g, site, other, [linked, listed, unwanted]) =
        (quick(), Site::start(), Site::start(), [(); 3].map(|()| word()));
    let links = ["returns#top", "private", "moved", "sneaky", "hidden", "/helpless", "/shop", &other.at("/help/a")];
    let links: String = links.iter().map(|to| format!("<a href=\"{to}\">x</a>")).collect();
    site.set("/help", "-> /help/");
    site.set("/help/", format!("<nav>{unwanted}{links}</nav><main>Welcome</main>"));
    site.set("/help/returns", format!("<title>Returns</title><div class=cookie-banner>{unwanted}</div><p>{linked}"));
    site.set("/help/orphan", format!("<p>{listed}"));
    site.set("/help/hidden", format!("<meta name=robots content=noindex><p>{unwanted}"));
    site.set("/help/moved", format!("-> {}", other.at("/help/b")));
    site.set("/help/sneaky", "-> /help/private");
    site.set("/robots.txt", format!("User-agent: *\nDisallow: /help/private\nSitemap: {}", other.at("/sitemap.xml")));
    site.set(
        "/sitemap.xml",
        format!(
            "<urlset><url><loc>{}</loc></url><url><loc>{}</loc></url></urlset>",
            site.at("/help/orphan"),
            site.at("/shop")
        ),
    );

    let added = g.list(&["knowledge", "add", &site.at("/help")]);
    assert_eq!(added[0]["files"].as_array().unwrap().len(), 3, "{added:?}");
    let prompt = g.run(&["prompt"]);
    assert!(prompt.contains(&format!("url=\"{}\">\n# Returns\n\n{linked}", site.at("/help/returns"))), "{prompt}");
    assert!(prompt.contains(&listed) && !prompt.contains(&unwanted), "{prompt}");
    assert!(["/help/private", "/helpless", "/shop"].iter().all(|path| site.answers_for(path).is_empty()));
    assert!(other.log.lock().is_empty());

    g.run(&["knowledge", "remove", &site.at("/help/")]);
    assert_eq!(g.files_holding(&linked), [""; 0]);
    assert!(g.fail(&["knowledge", "add", &site.at("/help/moved")]).contains("another site"));
    assert_eq!(g.list(&["knowledge", "list"]).len(), 1);
}

#[test]
fn a_sync_asks_only_for_changes_and_a_failed_one_keeps_the_last_copy() {
    let (g, site, [steady, old, new, dropped]) = (quick(), Site::start(), [(); 4].map(|()| word()));
    site.set("/", "<a href=a>a</a><a href=b>b</a><a href=c>c</a>");
    [("/a", &steady), ("/b", &old), ("/c", &dropped)].iter().for_each(|(path, text)| site.set(path, *text));
    g.run(&["knowledge", "add", &site.at("/")]);
    let known = || [&steady, &old, &new, &dropped].map(|word| g.run(&["prompt"]).contains(word));
    site.set("/b", &new);
    site.set("/c", "404");
    g.run(&["knowledge", "sync"]);
    assert_eq!((known(), site.answers_for("/a")), ([true, false, true, false], vec![200, 304]));

    site.set("/a", "500");
    assert!(g.run(&["knowledge", "sync"]).contains("1 page failed"));
    for (path, answer) in [("/", "404"), ("/", "503"), ("/robots.txt", "500")] {
        site.set(path, answer);
        assert!(g.fail(&["knowledge", "sync"]).contains(answer));
        assert_eq!(known(), [true, false, true, false], "{path} {answer}");
    }
}

#[test]
fn the_gateway_syncs_on_schedule_and_stops_at_the_limit_of_pages() {
    let (g, site, fact) =
        (quick().with("knowledge.sync_every", "1s").with("knowledge.max_pages", 3), Site::start(), word());
    site.set("/", (0..9).map(|n| format!("<a href={n}>{n}</a>")).collect::<String>());
    (0..9).for_each(|n| site.set(&format!("/{n}"), "Text"));
    let added = g.list(&["knowledge", "add", &site.at("/")]).remove(0);
    assert_eq!((&added["state"], added["files"].as_array().unwrap().len()), (&json!("partial"), 3));
    let g = g.start();
    site.set("/0", &fact);
    until("the sync", || holds(g.run(&["prompt"]).contains(&fact)));
    assert!(g.ask(&Letter::new(ANN, "Hello")).text().contains(&fact) && site.answers_for("/8").is_empty());
}
