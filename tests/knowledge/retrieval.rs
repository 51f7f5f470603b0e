use std::sync::Arc;

use axum::{Json, Router};
use parking_lot::Mutex;

use super::*;
use crate::support::http::Served;

fn files_in(prompt: &str) -> Vec<&str> {
    prompt.split("<knowledge file=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn a_follow_up_keeps_its_article_and_a_signature_finds_none() {
    let g = large_desk();
    g.write_article(
        "express.md",
        "---\nurl: https://shop.example/express\n---\n# Express delivery\n\nIt comes next day, for 9 euros.",
    );
    g.write_article("jobs.md", "# Jobs\n\nWe look for an office manager in Leeds.");
    let g = g.start();
    let signed =
        |text: &str| Letter::new(ANN, format!("Hello,\n\n{text}\n\nKind regards,\nAnn\nOffice manager, Leeds"));
    let (first, reply) = g.prompt_and_reply(&signed("Do you have express delivery?"));
    assert_eq!(files_in(&first), ["express.md"]);
    assert!(first.contains("only excerpts") && first.contains("url=\"https://shop.example/express\""), "{first}");
    assert_eq!(
        files_in(&g.prompt_and_reply(&signed("And what would that set me back?").answering(&reply)).0),
        ["express.md"]
    );
    assert_eq!(files_in(&g.prompt_and_reply(&Letter::new(BOB, "Who painted the Mona Lisa?")).0), [""; 0]);
}

#[test]
fn a_run_can_search_again_and_read_a_whole_article_and_edits_apply() {
    let (g, [start, end, later]) = (large_desk(), [(); 3].map(|()| word()));
    let filler = "## More\nNothing much.\n\n".repeat(60);
    g.write_article("kettles.md", format!("# Kettles\n\nDescale with {start}.\n\n{filler}{end}"));
    let g = g.start();
    let told = |arguments| g.ask(&Letter::new(ANN, search_call(arguments)).header("Subject", "Hi")).text();
    assert!(told(json!({"query": "descaling"})).contains(&start));
    assert!(told(json!({"file": "kettles.md"})).contains(&end));
    g.write_article("kettles.md", format!("Descale with {later}."));
    until("the edit", || holds(g.ask(&Letter::new(BOB, "How do I descale?")).text().contains(&later)));
    fs::remove_file(g.file("knowledge/kettles.md")).unwrap();
    until("the deletion", || holds(!g.ask(&Letter::new(EVE, "How do I descale?")).text().contains(&later)));
}

#[test]
fn only_new_passages_are_embedded_and_meaning_finds_them_after_a_restart() {
    let embedded = Arc::new(Mutex::new(Vec::<String>::new()));
    let seen = embedded.clone();
    let server = Served::start(Router::new().fallback(async move |Json(request): Json<Value>| {
        let texts: Vec<String> = serde_json::from_value(request["input"].clone()).unwrap();
        let vector = |text: &String| json!({"embedding": if text.contains("dog") || text.contains("Hund") { [1, 0] } else { [0, 1] }});
        seen.lock().extend(texts.clone());
        Json(json!({"data": texts.iter().map(vector).collect::<Vec<_>>()}))
    }));
    let g = large_desk().with("memory.vectors", true).with("memory.embeddings.provider", "openai");
    let (g, fact) = (g.with("memory.embeddings.base_url", server.url()), word());
    g.write_article("pets.md", "# Pets\n## Cats\nNo.\n## Birds\nNo.");
    assert!(g.json(&["memory", "index"])["embedded"].as_u64() > Some(40));
    embedded.lock().clear();

    let g = g.start();
    g.write_article("pets.md", format!("# Pets\n## Cats\nNo.\n## Birds\nNo.\n## Others\nA dog may come: {fact}"));
    until("the new passage's vector", || holds(g.source("pets.md")["embedded"] == 3));
    assert_eq!(embedded.lock().len(), 1);
    assert!(g.kill().start().ask(&Letter::new(ANN, "Darf mein Hund mitkommen?")).text().contains(&fact));
}

#[test]
fn doctor_offers_the_multilingual_model_for_other_languages() {
    let g = Gateway::new();
    let report = |g: &Gateway| String::from_utf8(g.command(&["doctor"]).output().unwrap().stdout).unwrap();
    assert!(!report(&g).contains("multilingual"));
    g.write_article(
        "zurück.md",
        "Sie können jeden Artikel innerhalb von dreißig Tagen zurückschicken, und wir erstatten den vollen Preis.",
    );
    assert!(report(&g).contains("articles are in German") && report(&g).contains("paraphrase-multilingual"));
}
