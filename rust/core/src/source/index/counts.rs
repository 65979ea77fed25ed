//! The cached sample counts of streamed files and URLs, which take a read of the shard to find.
//!
//! Each data set has one file, to which all processes append. docs/formats.md has its layout.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

use crate::source::hash_words;
use crate::storage::own_files::{cache_folder, create_private_folder};

pub struct CountsFile {
    path: Option<PathBuf>,
    /// By the shard's version.
    counts: HashMap<u64, u64>,
}

impl CountsFile {
    pub fn read(fingerprint: u64) -> CountsFile {
        let path =
            cache_folder().map(|cache| cache.join(format!("counts/{fingerprint:016x}.slcounts1")));
        let bytes = path.as_ref().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        CountsFile { path, counts: decode(&bytes) }
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub fn get(&self, version: u64) -> Option<u64> {
        self.counts.get(&version).copied()
    }

    /// A failure costs only time.
    pub fn add(&mut self, version: u64, count: u64) {
        if self.counts.insert(version, count) != Some(count)
            && let Some(path) = &self.path
            && path.parent().is_some_and(|folder| create_private_folder(folder).is_ok())
            && let Ok(mut file) = std::fs::File::options().create(true).append(true).open(path)
        {
            _ = file.write_all(encode(version, count).as_flattened());
        }
    }
}

fn encode(version: u64, count: u64) -> [[u8; 8]; 3] {
    [version, count, hash_words(&[version, count])].map(u64::to_le_bytes)
}

/// Leaves out the records that are corrupt.
fn decode(bytes: &[u8]) -> HashMap<u64, u64> {
    let (records, _) = bytes.as_chunks::<8>().0.as_chunks::<3>();
    let valid = records.iter().filter_map(|record| {
        let [version, count, _] = record.map(u64::from_le_bytes);
        (encode(version, count) == *record).then_some((version, count))
    });
    valid.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_file_reads_and_is_written_alike() {
        let golden = include_bytes!("../../../../../tests/golden/counts-1/two.slcounts1");
        assert_eq!(decode(golden), HashMap::from([(7, 1000), (u64::MAX, 0)]));
        assert_eq!(encode(7, 1000).as_flattened(), &golden[..24]);
    }

    #[test]
    fn a_corrupt_record_costs_only_itself() {
        let mut bytes = [encode(1, 10), encode(2, 20)].as_flattened().as_flattened().to_vec();
        bytes[8] ^= 1;
        bytes.extend([0; 5]);
        assert_eq!(decode(&bytes), HashMap::from([(2, 20)]));
    }
}
