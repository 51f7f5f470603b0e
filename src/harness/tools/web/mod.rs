//! `web_search` and `web_fetch`.

pub mod fetch;
mod links;
pub mod search;

use crate::web_client::{MAX_BODY_BYTES, body, client};

const FETCH: &str = "web_fetch";
