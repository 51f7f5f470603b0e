//! The thread that a request's path names.

use axum::extract::Path;

use super::access::Visit;
use super::answers::Result;
use crate::operations::threads::{self, Listed};

pub type Place = Path<(String, String)>;

pub async fn find(Visit { gateway, .. }: &Visit, Path((persona, thread)): &Place) -> Result<Listed> {
    Ok(threads::find(gateway, &threads::current_histories(gateway, Some(persona)).await?, thread).await?)
}
