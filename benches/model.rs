//! Tokens a second of the embedded model, in turn with a `llama-server` if `LLAMA_SERVER_PORT` names its port.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use protege::model::{Settings, continue_text, leave_a_core_free};
use serde_json::{Value, json};

const ROUNDS: usize = 5;
const WRITTEN: u32 = 64;

fn main() -> Result<()> {
    // SAFETY: the process has one thread so far.
    unsafe { leave_a_core_free() };
    tokio::runtime::Runtime::new()?.block_on(compare())
}

async fn compare() -> Result<()> {
    // A list that the model goes on with, about as long as the prompts that it really gets.
    let prompt: String = (1..=60).map(|number| format!("{number}, ")).collect();
    let (prompt, port) = (prompt.trim_end(), std::env::var("LLAMA_SERVER_PORT").ok());
    ours(prompt).await?;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let ours = ours(prompt).await?;
        let theirs = if let Some(port) = &port { theirs(port, prompt).await? } else { [f64::NAN; 2] };
        rounds.push((ours, theirs));
    }
    for (index, what) in ["prompt", "generation"].iter().enumerate() {
        let median = |pick: fn(f64, f64) -> f64| {
            let mut values: Vec<_> = rounds.iter().map(|(ours, theirs)| pick(ours[index], theirs[index])).collect();
            values.sort_by(f64::total_cmp);
            values[ROUNDS / 2]
        };
        let (ours, theirs, ratio) = (median(|ours, _| ours), median(|_, theirs| theirs), median(|a, b| a / b));
        println!("{what:10} tokens a second: {ours:.1}, llama-server {theirs:.1}, ratio {ratio:.2}");
    }
    Ok(())
}

/// The time of generation is what a longer answer to the same prompt adds.
async fn ours(prompt: &str) -> Result<[f64; 2]> {
    let (model, began) = (Settings::default(), Instant::now());
    continue_text(model.model_name(), prompt.into(), 1).await?;
    let reading = began.elapsed().as_secs_f64();
    let (_, usage) = continue_text(model.model_name(), prompt.into(), WRITTEN + 1).await?;
    ensure!(usage.output > WRITTEN, "the model stopped after {} tokens", usage.output);
    Ok([f64::from(usage.input) / reading, f64::from(WRITTEN) / (began.elapsed().as_secs_f64() - 2.0 * reading)])
}

async fn theirs(port: &str, prompt: &str) -> Result<[f64; 2]> {
    let body = json!({"prompt": prompt, "n_predict": WRITTEN + 1, "temperature": 0, "cache_prompt": false});
    let request = reqwest::Client::builder().no_proxy().build()?.post(format!("http://127.0.0.1:{port}/completion"));
    let answer: Value = request.json(&body).send().await?.error_for_status()?.json().await?;
    let rate = |name: &str| answer["timings"][name].as_f64().context("llama-server gave no timings");
    Ok([rate("prompt_per_second")?, rate("predicted_per_second")?])
}
