//! Each memory's vector, with the model that made it.

use rusqlite::{Connection, Row, named_params, params};
use wide::bytemuck::cast;
use wide::{i16x16, i32x8};

use super::scope::IN_SCOPE;
use super::terms::split_voice;
use super::{MemoryId, Scope};
use crate::store::sql::Sql;
use crate::store::{Hub, Result};

impl Hub {
    /// Returns the id and text of memories that `model` has not embedded, from `scope` if one is given.
    pub async fn unembedded(&self, scope: Option<&Scope>, model: &str, limit: u32) -> Result<Vec<(MemoryId, String)>> {
        let (scope, model) = (scope.cloned(), model.to_owned());
        let pair = |row: &Row| {
            let (id, text, is_episode): (_, String, bool) = row.try_into()?;
            // Drop the speaker's name, which would make all of one person's episodes look similar.
            Ok((id, if is_episode { split_voice(&text).1.to_owned() } else { text }))
        };
        let read = move |db: &Connection| {
            let (select, values) =
                ("SELECT id, text, tier = 'episode' FROM memories", named_params! {":model": model, ":limit": limit});
            match scope {
                Some(scope) => {
                    let sql = format!("{select} WHERE {IN_SCOPE} AND vector_model != :model LIMIT :limit");
                    db.rows(&sql, &*scope.with(values), pair)
                }
                None => {
                    let sql = format!("{select} WHERE vector_model < :model OR vector_model > :model LIMIT :limit");
                    db.rows(&sql, values, pair)
                }
            }
        };
        self.db.read(read).await
    }

    /// Stores the vectors. An empty one records that the model refused that memory's text.
    pub async fn set_vectors(&self, model: &str, vectors: Vec<(MemoryId, Vec<f32>)>) -> Result<()> {
        let model = model.to_owned();
        let sql = "UPDATE memories SET vector_model = ?, vector = ? WHERE id = ?";
        let write = move |db: &Connection| {
            vectors.iter().try_for_each(|(id, vector)| db.run(sql, params![model, pack(vector), id]).map(drop))
        };
        self.db.write(write).await
    }
}

/// Quantises a vector to a scale and one byte per dimension: a quarter of the size, with a cosine error of about 0.001.
pub fn pack(vector: &[f32]) -> Vec<u8> {
    let scale = vector.iter().fold(f32::MIN_POSITIVE, |largest, x| largest.max(x.abs())) / 127.0;
    scale.to_le_bytes().into_iter().chain(vector.iter().map(|x| (x / scale).round() as i8 as u8)).collect()
}

pub fn cosine(a: &[u8], b: &[u8]) -> Option<f32> {
    let ((a_scale, a), (b_scale, b)) = (a.split_first_chunk()?, b.split_first_chunk()?);
    // This is explicit SIMD, because a crate that is optimised for size gets none from the compiler.
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = i32x8::ZERO;
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        sums += i16x16::from_i8x16(cast(*a)).dot(i16x16::from_i8x16(cast(*b)));
    }
    let rest: i32 = a_rest.iter().zip(b_rest).map(|(a, b)| i32::from(*a as i8) * i32::from(*b as i8)).sum();
    let dot = sums.reduce_add() + rest;
    (a.len() == b.len()).then(|| dot as f32 * f32::from_le_bytes(*a_scale) * f32::from_le_bytes(*b_scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_keeps_the_cosine() {
        let found = cosine(&pack(&[0.6, -0.8, 0.0]), &pack(&[0.0, -0.6, 0.8])).unwrap();
        assert!((found - 0.48).abs() < 0.005, "{found}");
        assert_eq!(cosine(&pack(&[1.0]), &pack(&[])), None);
        let long = |start: f32| (0..37).map(|n| (start + n as f32).sin() / 4.0).collect::<Vec<_>>();
        let exact: f32 = long(0.0).iter().zip(long(2.5)).map(|(a, b)| a * b).sum();
        assert!((cosine(&pack(&long(0.0)), &pack(&long(2.5))).unwrap() - exact).abs() < 0.005);
    }
}
