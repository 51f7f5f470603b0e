//! Downloads and loads the in-process embedding model, and runs it on batches of texts.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use inference::{Bert, Precision, Weights};
use tokenizers::{Tokenizer, TruncationParams};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::catalog::{self, ENCODERS, Source, WEIGHTS};
use super::download::Download;
use super::shelf::Shelf;
use crate::model::estimate_tokens;

const MAX_TOKENS: usize = 256;
/// Callers take turns after this many tokens, so that a search never waits long behind an import.
const BATCH_TOKENS: usize = 512;

static LOADED: Shelf<Encoder> = Shelf::new();
static TURN: Mutex<()> = Mutex::const_new(());

struct Encoder {
    tokenizer: Tokenizer,
    bert: Bert,
}

pub async fn embed(name: &str, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
    embed_with(name, texts, Precision::Float).await
}

pub async fn embed_roughly(name: &str, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
    embed_with(name, texts, Precision::Int8).await
}

async fn embed_with(name: &str, texts: Vec<String>, precision: Precision) -> Result<Vec<Vec<f32>>> {
    let load = async {
        let folder = fetch(name).await?;
        spawn_blocking(move || Encoder::load(&folder)).await?
    };
    let encoder = LOADED.get(name, load).await?;
    let (mut vectors, mut batch, mut tokens, count) = (Vec::new(), Vec::new(), 0, texts.len());
    for text in texts {
        tokens += estimate_tokens(&text).min(MAX_TOKENS) + 2;
        batch.push(text);
        if tokens >= BATCH_TOKENS || vectors.len() + batch.len() == count {
            let (encoder, batch, turn) = (encoder.clone(), std::mem::take(&mut batch), TURN.lock().await);
            let (encoded, _turn) = spawn_blocking(move || (encoder.encode(&batch, precision), turn)).await?;
            vectors.extend(encoded?);
            tokens = 0;
        }
    }
    Ok(vectors)
}

pub async fn fetch(name: &str) -> Result<PathBuf> {
    match catalog::find(name, &ENCODERS)? {
        Source::Folder(folder) => Ok(folder),
        Source::Hub(model) => {
            let folder = model.folder()?;
            if !folder.join(WEIGHTS).exists() {
                let download = Download::begin(&folder, model.url()).await?;
                Box::pin(download.fetch(&[&model.config, &model.tokenizer, &model.weights])).await?;
            }
            Ok(folder)
        }
    }
}

impl Encoder {
    fn load(folder: &Path) -> Result<Self> {
        let mut tokenizer = catalog::read_tokenizer(folder)?;
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(Error::from_boxed)?;
        let weights = Weights::from_safetensors(&folder.join(WEIGHTS))?;
        Ok(Self { tokenizer, bert: Bert::new(&catalog::read_config(folder)?, &weights)? })
    }

    fn encode(&self, texts: &[String], precision: Precision) -> Result<Vec<Vec<f32>>> {
        let tokens = |text: &String| self.tokenizer.encode_fast(text.as_str(), true).map_err(Error::from_boxed);
        texts.iter().map(|text| self.bert.encode(tokens(text)?.get_ids(), precision)).collect()
    }
}
