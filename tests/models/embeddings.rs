//! Embeddings from MiniLM and from a compatible server.

use protege::model::{Embedder, EmbeddingSettings, Provider};
use serde_json::json;

use super::{Api, KEY_VARIABLE, key};

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[tokio::test]
async fn minilm_gives_its_published_similarities_whatever_the_batch() {
    let embedder = Embedder::new(&EmbeddingSettings::default());
    let texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."];
    let mut texts: Vec<String> = texts.map(String::from).into();
    texts.extend([String::new(), "語 ".repeat(100_000), "long ".repeat(400), texts[0].clone()]);
    let vectors = embedder.embed(texts).await.unwrap();
    assert_eq!(vectors.len(), 7);
    assert!(vectors.iter().all(|vector| vector.len() == 384 && (dot(vector, vector) - 1.0).abs() < 1e-4));
    // The figures in the quickstart of sentence-transformers.
    for (a, b, cosine) in [(0, 1, 0.6660), (0, 2, 0.1046), (1, 2, 0.1411), (0, 6, 1.0)] {
        assert!((dot(&vectors[a], &vectors[b]) - cosine).abs() < 1e-3, "{a}, {b}: {}", dot(&vectors[a], &vectors[b]));
    }
}

fn remote(api: &Api) -> Embedder {
    let (base_url, api_key_env) = (Some(api.url.clone()), Some(KEY_VARIABLE.into()));
    Embedder::new(&EmbeddingSettings { provider: Provider::OpenAi, name: Some("e5".into()), base_url, api_key_env })
}

#[tokio::test]
async fn a_servers_vectors_are_ordered_scaled_and_counted() {
    let data = json!([{"index": 1, "embedding": [0, 2]}, {"index": 0, "embedding": [3, 4]}]);
    let api = Api::answering(200, json!({"data": data})).await;
    let embedder = remote(&api);
    assert_eq!(embedder.model_id(), "openai:e5");
    assert_eq!(embedder.embed(vec!["a".into(), String::new()]).await.unwrap(), [[0.6, 0.8], [0.0, 1.0]]);
    let seen = api.request();
    assert_eq!((seen.path.as_str(), seen.body), ("/v1/embeddings", json!({"model": "e5", "input": ["a", " "]})));
    assert_eq!(seen.headers["authorization"], format!("Bearer {}", key()));
    assert!(embedder.check().await.unwrap_err().contains("one vector for each text"));
}

#[tokio::test]
async fn a_failure_is_temporary_and_says_why() {
    let api = Api::answering(404, json!({"error": {"message": "no such model"}})).await;
    let folder = Embedder::new(&EmbeddingSettings { name: Some("./tests".into()), ..EmbeddingSettings::default() });
    for (embedder, why) in [(remote(&api), "no such model"), (folder, "has no config.json")] {
        let failure = embedder.embed(vec!["a".into()]).await.unwrap_err();
        assert!(!failure.is_permanent() && failure.to_string().contains(why), "{failure}");
    }
}
