//! The cached number of each sample by which batches are grouped. docs/formats.md has the layout.

use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64;

use crate::storage::own_files::{cache_folder, create_private_folder, write_atomically};

pub struct MeasuresFile(PathBuf);

impl MeasuresFile {
    pub fn named(hash: u64) -> Option<MeasuresFile> {
        Some(MeasuresFile(cache_folder()?.join(format!("measures/{hash:016x}.slmeasures1"))))
    }

    pub fn read(&self) -> Option<Vec<f32>> {
        let file = std::fs::read(&self.0).ok()?;
        let (bytes, hash) = file.split_last_chunk()?;
        (xxh3_64(bytes).to_le_bytes() == *hash).then(|| bytemuck::pod_collect_to_vec(bytes))
    }

    /// A failure costs only time.
    pub fn write(&self, all: &[f32]) {
        let bytes: &[u8] = bytemuck::cast_slice(all);
        if self.0.parent().is_some_and(|folder| create_private_folder(folder).is_ok()) {
            _ = write_atomically(&self.0, &[bytes, &xxh3_64(bytes).to_le_bytes()].concat());
        }
    }
}
