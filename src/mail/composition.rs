//! A mail as a program has written it, before it is checked and sent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A mail from the API. Each list entry holds one address, exactly as the program gave it.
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
    /// `in_reply_to` and `forward_of` are the ids of messages in the same inbox.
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
    /// Set if the HTML shows the file inline.
    pub content_id: Option<String>,
    /// The content is not serialised. For a stored draft, it is empty until it is loaded separately.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}
