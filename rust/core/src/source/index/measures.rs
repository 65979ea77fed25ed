//! The cached number of each sample by which batches are grouped. docs/formats.md has the layout.

use std::io::Read;

use xxhash_rust::xxh3::xxh3_64;

use crate::storage::Location;
use crate::storage::own_files::{cache_folder, create_private_folder, write_atomically};
use crate::{Error, Interrupt, Result};

/// Where index files and the manifest are looked for.
#[derive(Clone)]
pub struct IndexFolder {
    pub location: Location,
    /// Whether the user named it. Data folders are written to only on request.
    pub is_named: bool,
}

pub struct MeasuresFile {
    name: String,
    count: u64,
    shared: Option<IndexFolder>,
}

impl MeasuresFile {
    pub fn new(hash: u64, count: u64, shared: Option<IndexFolder>) -> MeasuresFile {
        MeasuresFile { name: format!("{hash:016x}.slmeasures1"), count, shared }
    }

    /// From the cache folder or the index folder. The other gets a copy.
    pub fn read(&self, interrupt: &Interrupt) -> Result<Option<Vec<f32>>> {
        if let Some(all) = self.read_from(self.cached().map(Location::Local), interrupt)? {
            if let Some(file) = self.to_share()
                && file.exists(interrupt).is_ok_and(|exists| !exists)
            {
                file.write(&encode(&all), interrupt).or_else(Error::unless_write)?;
            }
            return Ok(Some(all));
        }
        let shared = self.read_from(self.beside_index(), interrupt)?;
        Ok(shared.inspect(|all| self.cache(&encode(all))))
    }

    /// A failure costs only time.
    pub fn write(&self, all: &[f32], interrupt: &Interrupt) -> Result<()> {
        let bytes = encode(all);
        self.cache(&bytes);
        self.to_share()
            .map_or(Ok(()), |file| file.write(&bytes, interrupt).or_else(Error::unless_write))
    }

    fn read_from(&self, file: Option<Location>, interrupt: &Interrupt) -> Result<Option<Vec<f32>>> {
        let (mut bytes, length) = (Vec::new(), 4 * self.count + 8);
        match file.map(|own| own.side_file(&[b""], interrupt)) {
            Some(Ok(Some(file))) => _ = file.take(length + 1).read_to_end(&mut bytes),
            None | Some(Ok(None) | Err(Error::Read { .. })) => {}
            Some(Err(error)) => return Err(error),
        }
        Ok((bytes.len() as u64 == length).then(|| decode(&bytes)).flatten())
    }

    fn cache(&self, bytes: &[u8]) {
        if let Some(path) = self.cached()
            && path.parent().is_some_and(|folder| create_private_folder(folder).is_ok())
        {
            _ = write_atomically(&path, bytes);
        }
    }

    fn to_share(&self) -> Option<Location> {
        let is_named = self.shared.as_ref()?.is_named;
        self.beside_index().filter(|own| is_named && own.check_writable().is_ok())
    }

    fn cached(&self) -> Option<std::path::PathBuf> {
        Some(cache_folder()?.join("measures").join(&self.name))
    }

    /// It is hidden, so that no pattern takes it for a shard.
    fn beside_index(&self) -> Option<Location> {
        Some(self.shared.as_ref()?.location.join(format!(".{}", self.name)).with_one_retry())
    }
}

fn encode(all: &[f32]) -> Vec<u8> {
    let bytes: &[u8] = bytemuck::cast_slice(all);
    [bytes, &xxh3_64(bytes).to_le_bytes()].concat()
}

fn decode(file: &[u8]) -> Option<Vec<f32>> {
    let (bytes, hash) = file.split_last_chunk()?;
    let all: Vec<f32> = bytemuck::pod_collect_to_vec(bytes);
    let is_valid = |own: &f32| own.is_nan() || (0.0..f32::INFINITY).contains(own);
    (xxh3_64(bytes).to_le_bytes() == *hash && all.iter().all(is_valid)).then_some(all)
}
