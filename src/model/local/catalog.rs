//! The models that can be downloaded, each pinned by its checksums, and where they are stored.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::model::{ENCODER, LARGE_WRITER, MULTILINGUAL_ENCODER, WRITER};

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const WEIGHTS: &str = "model.safetensors";

pub struct Pinned {
    pub name: &'static str,
    pub revision: &'static str,
    pub config: File,
    pub tokenizer: File,
    pub weights: File,
}

pub struct File {
    pub name: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

const fn file(name: &'static str, bytes: u64, sha256: &'static str) -> File {
    File { name, bytes, sha256 }
}

const SMOL_TOKENIZER: File =
    file(TOKENIZER, 2_104_556, "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c");

pub static WRITERS: [Pinned; 3] = [
    Pinned {
        name: WRITER,
        revision: "a10cc1512eabd3dde888204e902eca88bddb4951",
        config: file(CONFIG, 846, "224f72354f10d617a359cc82ad15a3c96e866b9b2ffadb81997eeea9e88e22ee"),
        tokenizer: SMOL_TOKENIZER,
        weights: file(WEIGHTS, 723_674_912, "e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e"),
    },
    Pinned {
        name: "HuggingFaceTB/SmolLM2-135M-Instruct",
        revision: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
        config: file(CONFIG, 861, "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a"),
        tokenizer: SMOL_TOKENIZER,
        weights: file(WEIGHTS, 269_060_552, "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c"),
    },
    Pinned {
        name: LARGE_WRITER,
        revision: "31b70e2e869a7173562077fd711b654946d38674",
        config: file(CONFIG, 908, "994f50b16abb4ae00880baefe03c10260b5bd608d2bf586f7056ca05a534feea"),
        tokenizer: SMOL_TOKENIZER,
        weights: file(WEIGHTS, 3_422_777_952, "f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8"),
    },
];

pub static ENCODERS: [Pinned; 2] = [
    Pinned {
        name: ENCODER,
        revision: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        config: file(CONFIG, 612, "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41"),
        tokenizer: file(TOKENIZER, 466_247, "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037"),
        weights: file(WEIGHTS, 90_868_376, "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"),
    },
    Pinned {
        name: MULTILINGUAL_ENCODER,
        revision: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        config: file(CONFIG, 645, "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e"),
        tokenizer: file(TOKENIZER, 9_081_518, "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8"),
        weights: file(WEIGHTS, 470_641_600, "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b"),
    },
];

pub enum Source {
    Hub(&'static Pinned),
    Folder(PathBuf),
}

pub fn find(name: &str, known: &'static [Pinned]) -> Result<Source> {
    if let Some(pinned) = known.iter().find(|pinned| pinned.name.eq_ignore_ascii_case(name)) {
        return Ok(Source::Hub(pinned));
    }
    let folder = match (name.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => name.into(),
    };
    if !folder.is_dir() {
        let known = known.iter().map(|pinned| pinned.name).collect::<Vec<_>>().join(" or ");
        bail!("`{name}` is neither a folder nor an embedded model ({known}); for a hosted model, set provider too");
    }
    match [CONFIG, TOKENIZER, WEIGHTS].into_iter().find(|file| !folder.join(file).is_file()) {
        Some(file) => bail!("{name} has no {file}; a model's folder needs {CONFIG}, {TOKENIZER} and {WEIGHTS}"),
        None => Ok(Source::Folder(folder)),
    }
}

impl Pinned {
    pub fn folder(&self) -> Result<PathBuf> {
        let home = variable("HF_HOME").map(PathBuf::from).or_else(|| {
            let cache = variable("XDG_CACHE_HOME").map(PathBuf::from);
            Some(cache.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("huggingface"))
        });
        Ok(home.context("set HF_HOME to a folder for models")?.join("protege").join(self.name).join(self.revision))
    }

    pub fn url(&self) -> String {
        let hub = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        format!("{}/{}/resolve/{}", hub.trim_end_matches('/'), self.name, self.revision)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn read_config<T: serde::de::DeserializeOwned>(folder: &Path) -> Result<T> {
    let path = folder.join(CONFIG);
    serde_json::from_str(&postal::files::read_text(&path)?).with_context(|| format!("cannot use {}", path.display()))
}

pub fn read_tokenizer(folder: &Path) -> Result<tokenizers::Tokenizer> {
    let path = folder.join(TOKENIZER);
    let tokenizer = tokenizers::Tokenizer::from_file(&path).map_err(anyhow::Error::from_boxed);
    tokenizer.with_context(|| format!("cannot use {}", path.display()))
}
