//! OpenAI's `/embeddings`, which most model servers also speak.

use std::time::Duration;

use postal::retry::Failure;
use serde::Deserialize;
use serde_json::json;

use super::errors::Problem;
use crate::model::endpoint::Endpoint;

/// The default batch limit of Hugging Face's embedding server. Other servers accept more.
const BATCH: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

pub async fn embed(endpoint: &Endpoint, model: &str, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
    let mut vectors = Vec::with_capacity(texts.len());
    for batch in texts.chunks(BATCH) {
        vectors.extend(call(endpoint, model, batch).await.map_err(|problem| problem.classify(model, endpoint, false))?);
    }
    Ok(vectors)
}

async fn call(endpoint: &Endpoint, model: &str, texts: &[String]) -> Result<Vec<Vec<f32>>, Problem> {
    // OpenAI refuses the whole batch for one empty text.
    let input: Vec<&str> = texts.iter().map(|text| if text.is_empty() { " " } else { text }).collect();
    let body = json!({"model": model, "input": input});
    let answer = tokio::time::timeout(TIMEOUT, super::post(endpoint, endpoint.at("embeddings"), &body)).await;
    let body = answer.map_err(|_| Problem::plain(format!("no answer within {TIMEOUT:?}")))??;
    let mut data = serde_json::from_str(&body).map_or_else(|_| Vec::new(), |answer: Answer| answer.data);
    data.sort_by_key(|item| item.index);
    let vectors: Option<Vec<_>> = data.into_iter().map(|item| unit(item.embedding)).collect();
    vectors
        .filter(|vectors| vectors.len() == texts.len())
        .ok_or(Problem::plain("did not give one vector for each text"))
}

fn unit(vector: Vec<f32>) -> Option<Vec<f32>> {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
    length.is_normal().then(|| vector.into_iter().map(|x| x / length).collect())
}
