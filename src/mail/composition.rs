//! A mail as a program has written it, before it is checked and sent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Addresses are as they were given, one to an entry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Composition {
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub bcc: Vec<String>,
    pub reply_to: Vec<String>,
    pub subject: Option<String>,
    pub text: Option<String>,
    pub html: Option<String>,
    pub files: Vec<ComposedFile>,
    pub headers: BTreeMap<String, String>,
    pub labels: Vec<String>,
    /// These two are the ids of messages in the same inbox.
    pub in_reply_to: Option<String>,
    pub forward_of: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ComposedFile {
    pub id: String,
    pub name: String,
    pub media_type: String,
    pub charset: Option<String>,
    pub size: usize,
    /// Set if the HTML shows it.
    pub content_id: Option<String>,
    /// A stored draft has them only once they are asked for.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}
