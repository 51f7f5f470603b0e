//! The embedded language model: getting it, converting it to 8 bits, and continuing a text with it.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use candle_core::Device;
use candle_core::quantized::{GgmlDType, QTensor, gguf_file};
use candle_core::safetensors::MmapedSafetensors;
use tokenizers::Tokenizer;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::catalog::{self, Pinned, Source, WEIGHTS, WRITERS};
use super::download::Download;
use super::llama::{Llama, Past, Weights};
use super::shelf::Shelf;
use crate::model::Usage;

pub const CONVERTED: &str = "model.q8.gguf";

static LOADED: Shelf<Writer> = Shelf::new();
static TURN: Mutex<()> = Mutex::const_new(());

struct Writer {
    tokenizer: Tokenizer,
    llama: Llama,
    end_of_turn: u32,
}

/// Continues a ChatML prompt to the end of a paragraph. Callers take turns.
pub async fn write(name: &str, prompt: String, max_tokens: u32) -> Result<(String, Usage)> {
    let load = async {
        match catalog::find(name, &WRITERS)? {
            Source::Folder(folder) => spawn_blocking(move || Writer::load(&folder, quantise(&folder)?)).await?,
            Source::Hub(model) => {
                let folder = fetch(model).await?;
                let damaged = format!("delete {} to download it again", folder.display());
                spawn_blocking(move || Writer::load(&folder, read_converted(&folder)?)).await?.context(damaged)
            }
        }
    };
    let (writer, turn) = (LOADED.get(name, load).await?, TURN.lock().await);
    spawn_blocking(move || (writer.write(&prompt, max_tokens), turn)).await?.0
}

/// The folder of the converted model. The original, twice the size, is not kept.
pub async fn fetch(model: &Pinned) -> Result<PathBuf> {
    let folder = model.folder()?;
    if folder.join(CONVERTED).exists() {
        return Ok(folder);
    }
    let download = Download::begin(&folder, model.url()).await?;
    if folder.join(CONVERTED).exists() {
        return Ok(folder);
    }
    Box::pin(download.fetch(&[&model.config, &model.tokenizer, &model.weights])).await?;
    let converted = spawn_blocking(move || (convert(&folder).map(|()| folder), download)).await?.0;
    converted.context("cannot convert the model")
}

fn convert(folder: &Path) -> Result<()> {
    let (weights, part) = (quantise(folder)?, folder.join(format!("{CONVERTED}.part")));
    let mut out = BufWriter::new(File::create(&part)?);
    gguf_file::write(&mut out, &[], &weights.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect::<Vec<_>>())?;
    out.into_inner()?.sync_all()?;
    fs::rename(part, folder.join(CONVERTED))?;
    Ok(fs::remove_file(folder.join(WEIGHTS))?)
}

fn quantise(folder: &Path) -> Result<Weights> {
    // SAFETY: sound unless the file is rewritten in these seconds, and we only ever rename or remove it.
    let file = unsafe { MmapedSafetensors::new(folder.join(WEIGHTS)) }?;
    let quantised = |(name, _): (String, _)| {
        let tensor = file.load(&name, &Device::Cpu)?;
        let kind = if tensor.rank() == 2 { GgmlDType::Q8_0 } else { GgmlDType::F32 };
        Ok((name, QTensor::quantize(&tensor, kind)?))
    };
    file.tensors().into_iter().map(quantised).collect()
}

fn read_converted(folder: &Path) -> Result<Weights> {
    let mut file = BufReader::new(File::open(folder.join(CONVERTED))?);
    let content = gguf_file::Content::read(&mut file)?;
    content.tensor_infos.keys().map(|name| Ok((name.clone(), content.tensor(&mut file, name, &Device::Cpu)?))).collect()
}

impl Writer {
    fn load(folder: &Path, weights: Weights) -> Result<Self> {
        let (llama, tokenizer) =
            (Llama::new(catalog::read_config(folder)?, weights)?, catalog::read_tokenizer(folder)?);
        let end_of_turn = tokenizer.token_to_id("<|im_end|>").context("only ChatML models run embedded")?;
        Ok(Self { tokenizer, llama, end_of_turn })
    }

    fn write(&self, prompt: &str, max_tokens: u32) -> Result<(String, Usage)> {
        let mut unread = self.tokenizer.encode_fast(prompt, false).map_err(Error::from_boxed)?.get_ids().to_vec();
        let mut usage = Usage { input: unread.len() as u32, output: 0 };
        let (mut past, mut written, mut text) = (Past::default(), Vec::new(), String::new());
        while usage.output < max_tokens && !text.contains('\n') {
            let token = self.llama.next(&unread, &mut past)?;
            usage.output += 1;
            if token == self.end_of_turn {
                break;
            }
            written.push(token);
            unread = vec![token];
            text = self.tokenizer.decode(&written, true).map_err(Error::from_boxed)?;
        }
        Ok((text, usage))
    }
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn the_real_weights_continue_a_text() {
        let (text, _) = super::write(super::WRITERS[1].name, "Monday, Tuesday,".into(), 2).await.unwrap();
        assert_eq!(text, " Wednesday,");
    }
}
