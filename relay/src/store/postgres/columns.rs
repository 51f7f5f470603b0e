//! Reading our own types from a row.

use std::str::FromStr;

use anyhow::Result;
use postal::address::Address;
use postal::frame::Version;
use tokio_postgres::Row;

pub fn parsed<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(row: &Row, column: usize) -> Result<T> {
    Ok(row.try_get::<_, &str>(column)?.parse()?)
}

pub fn maybe_address(row: &Row, column: usize) -> Result<Option<Address>> {
    Ok(row.try_get::<_, Option<&str>>(column)?.map(str::parse).transpose()?)
}

pub fn addresses(row: &Row, column: usize) -> Result<Vec<Address>> {
    Ok(serde_json::from_str(row.try_get(column)?)?)
}

pub fn unsigned<T: TryFrom<i64, Error = std::num::TryFromIntError>>(row: &Row, column: usize) -> Result<T> {
    Ok(row.try_get::<_, i64>(column)?.try_into()?)
}

pub fn version(row: &Row, column: usize) -> Result<Version> {
    Ok(unsigned::<u8>(row, column)?.try_into()?)
}

/// Replaces NUL characters. A `TEXT` column cannot hold them, but another mail server's reply may.
pub fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
