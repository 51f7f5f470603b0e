use std::io::Write;
use std::process::Stdio;
use std::sync::Arc;

use axum::{Json, Router};
use parking_lot::Mutex;

use super::*;
use crate::support::http::Served;

/// An embeddings server to which dogs and puppies are one thing, and all else is another.
struct Embeddings {
    url: String,
    /// Each text, with the model asked for.
    seen: Arc<Mutex<Vec<(String, String)>>>,
    _served: Served,
}

impl Embeddings {
    fn start() -> Self {
        let seen = Arc::<Mutex<Vec<_>>>::default();
        let log = seen.clone();
        let routes = Router::new().fallback(async move |Json(request): Json<Value>| {
            let vector = |text: &Value| {
                let text = text.as_str().unwrap();
                log.lock().push((request["model"].as_str().unwrap().to_owned(), text.to_owned()));
                json!({"embedding": if text.contains("dog") || text.contains("puppy") { [1, 0] } else { [0, 1] }})
            };
            Json(json!({"data": request["input"].as_array().unwrap().iter().map(vector).collect::<Vec<_>>()}))
        });
        let served = Served::start(routes);
        Self { url: format!("{}/v1", served.url()), seen, _served: served }
    }

    fn serving(&self, g: Gateway, model: &str) -> Gateway {
        g.with("memory.embeddings.provider", "openai")
            .with("memory.embeddings.base_url", self.url.as_str())
            .with("memory.embeddings.name", model)
    }

    fn has_seen(&self, model: &str, word: &str) -> bool {
        self.seen.lock().iter().any(|seen| seen.0 == model && seen.1.contains(word))
    }
}

fn facts(texts: &[&str]) -> Vec<Value> {
    texts.iter().map(|text| json!({"text": text})).collect()
}

#[test]
fn dates_accents_scripts_and_operators_are_found() {
    let g = keywords_only();
    let ann = g.introduce("Ann", ANN);
    let cases = [
        ("The lease ends on 2026-03-15", "2026-03-15"),
        ("Herr Müller wohnt in der Hauptstraße", "MULLER"),
        ("私は東京都に住んでいます", "東京"),
        ("Живёт в Москве", "москве"),
        ("Prefers C++ AND NOT \"Java\"", "-(\"java* OR NEAR(^ {text}: AND"),
        ("Painted the fences", "painting a fence"),
    ];
    g.import_memories(&ann, &facts(&cases.map(|(text, _)| text)));
    let check = || {
        let mut search = g.command(&["memory", "search", "-", "--identity", &ann, "--json"]);
        let mut search = search.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(search.stdin.take().unwrap(), "{}\n\n\"*", cases.map(|(_, query)| query).join("\n")).unwrap();
        let output = String::from_utf8(search.wait_with_output().unwrap().stdout).unwrap();
        let best =
            |line: &str| serde_json::from_str::<Value>(line).unwrap()[0]["text"].as_str().unwrap_or("").to_owned();
        let expected = [&cases.map(|(text, _)| text)[..], &["", ""]].concat();
        assert_eq!(output.lines().map(best).collect::<Vec<_>>(), expected);
    };
    check();
    g.pad_memories(&ann);
    check();
}

#[test]
fn an_episode_is_found_by_its_question_its_speaker_and_its_date() {
    let g = keywords_only();
    let ann = g.introduce("Ann", ANN);
    let said = |text: &str, month: u32| json!({"text": text, "tier": "episode", "conversation": month, "at": format!("2026-0{month}-10T12:00:00Z")});
    let talk =
        [("Bob: Which instrument?", 1), ("Ann: Cello.", 1), ("Ann: I ran.", 3), ("Bob: I ran.", 5), ("Ann: I ran!", 7)];
    g.import_memories(&ann, &talk.map(|(text, month)| said(text, month)));
    assert_eq!(texts(&g.search_memories(&ann, "instrument")), ["Bob: Which instrument?", "Ann: Cello."]);
    assert_eq!(texts(&g.search_memories(&ann, "Bob ran"))[0], "Bob: I ran.");
    assert_eq!(texts(&g.search_memories(&ann, "Who ran in March?"))[0], "Ann: I ran.");
}

#[test]
fn one_hop_follows_only_the_owners_edges() {
    let g = keywords_only();
    let (ann, bob) = (g.introduce("Ann", ANN), g.introduce("Bob", BOB));
    let about = |text: &str| json!({"text": text, "subject": "nannertech", "subjectType": "org", "predicate": "owns", "object": text});
    let job =
        json!({"text": "Works at NannerTech", "predicate": "works_at", "object": "NannerTech", "objectType": "org"});
    g.import_memories(&ann, &[job, about("A yellow van"), json!({"text": "Likes tea"})]);
    g.import_memories(&bob, &[about("A secret debt")]);
    assert_eq!(texts(&g.search_memories(&ann, "work")), ["Works at NannerTech", "A yellow van"]);
    g.pad_memories(&ann);
    assert_eq!(texts(&g.search_memories(&ann, "work debt")), ["Works at NannerTech", "A yellow van"]);
}

#[test]
fn vectors_find_by_meaning_and_a_new_model_reindexes() {
    let (server, name, asked) = (Embeddings::start(), word(), word());
    let g = server.serving(Gateway::new().with("memory.synthesis", true), "one").start();
    let ann = g.introduce("Ann", ANN);
    g.import_memories(&ann, &facts(&[&format!("Has a puppy, {name}"), "Likes tea"]));
    let indexed = |g: &Gateway| until("the index", || holds(g.json(&["status"])["memory"]["toEmbed"] == 0));
    indexed(&g);
    assert_eq!(texts(&g.search_memories(&ann, "dog")), [format!("Has a puppy, {name}")]);

    g.ask(&Letter::new(BOB, "Hello").header("Subject", &asked));
    assert!(!server.has_seen("one", &asked), "a speaker without memories cost an embedding");
    g.ask(&Letter::new(ANN, "Hello").header("Subject", &asked));
    assert!(server.has_seen("one", &asked));

    let g = server.serving(g.kill(), "two").start();
    indexed(&g);
    assert!(server.has_seen("two", &name));
}

#[test]
fn without_its_model_search_goes_by_keywords_and_doctor_says_so() {
    let (server, secret) = (Embeddings::start(), word());
    let g = server.serving(Gateway::new().with("memory.synthesis", true), "one");
    let ann = g.introduce("Ann", ANN);
    g.import_memories(&ann, &[json!({"text": format!("My code is {secret}"), "tier": "episode"})]);
    assert_eq!(g.json(&["memory", "index"])["embedded"], 1);
    drop(server);
    let g = g.start();
    assert!(g.ask(&Letter::new(ANN, "My code?")).text().contains(&secret));
    assert_eq!(g.search_memories(&ann, &secret).len(), 1);
    assert!(g.run(&["doctor"]).contains("by keywords alone"));
}
