//! The two kinds of data set, and the samples that they give. The loader knows nothing else.

pub mod arrays;
pub mod arrow;
mod blocks;
mod concat;
pub mod content_hash;
mod detect;
pub mod files;
pub mod folder;
pub mod index;
mod indexed;
mod names;
mod open;
mod owned;
mod parquet;
pub mod samples;
mod scan;
mod sequence;
mod streamed;
mod subset;
pub mod table;
pub mod tar;
pub mod text;
pub mod tfds;
pub mod tfrecord;
mod versions;
mod walker;
pub mod windows;

use std::sync::Arc;

pub use blocks::{Blocks, not_skippable};
pub use concat::Concat;
pub use content_hash::hash_words;
use indexed::IndexedShards;
pub use names::Names;
pub use open::{IndexMode, Opened, open, write_dali_index, write_index};
pub use owned::{Loose, Lost, OwnedValue};
pub use scan::{KeyHashes, key_hash, key_hashes, lasting_hashes, scan};
pub use streamed::AnyWalker;
use streamed::StreamedShards;
pub use subset::{Ids, Subset};
pub use versions::Version;

use crate::array::{DType, Layout};
use crate::error::{DataError, Place};
use crate::format::column::{Classes, Column, Element, Nested};
use crate::format::example::Feature;
pub use crate::format::example::Kind as ListKind;
use crate::format::numerals::Numerals;
use crate::runtime::memory::Copier;
use crate::strided::Strided;
use crate::{Interrupt, Result};
pub use detect::{Format, Shard, has_shard_header, open_shard};
pub use sequence::{Next, Sequence, Walker};
use tar::TarSample;
pub use walker::OnCorruption;
use walker::{corrupt_at, scan_for};

/// The shuffle window of indexed data, by default.
pub const WINDOW_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub enum Data {
    Indexed(Arc<dyn Indexed>),
    Streamed(Arc<dyn Streamed>),
}

impl Data {
    pub fn indexed(&self) -> Option<&Arc<dyn Indexed>> {
        match self {
            Data::Indexed(data) => Some(data),
            Data::Streamed(_) => None,
        }
    }
}

/// A sample, or why it is lost.
pub type Fetched = Result<Box<dyn Sample>, Box<DataError>>;

/// Which samples are cheap to fetch together.
pub enum BlockLayout {
    /// Neighbours are no cheaper than others, so a shuffle is global.
    None,
    /// Any neighbours.
    Even,
    Stored(StoredBlocks),
}

/// Runs of samples that are compressed together.
#[derive(Clone)]
pub struct StoredBlocks {
    /// The first id of each, and then the count. None is empty.
    pub bounds: Arc<[u64]>,
    /// What one takes once it is decoded.
    pub mean_bytes: u64,
    /// The first id of each chain: neighbouring blocks that are cheapest to read in their order. With
    /// chains, ranks are also given whole blocks of data that fits in one window.
    pub chains: Option<Arc<[u64]>>,
    /// Whether a block has all of its samples' bytes, so that one costs as much to fetch as all.
    pub is_whole: bool,
}

/// Blocks that were decompressed for some of their samples, and are kept for the others.
pub trait BlockCache: Send + Sync {
    fn blocks_decoded(&self) -> u64;

    fn clear(&self);

    /// For a consumer that fetches a block's samples many times, and not all at once.
    fn keep_blocks(&self) {}
}

pub type WithBlockCache = (Arc<dyn Indexed>, Arc<dyn BlockCache>);

/// Where indexed samples lie. `reach` is how far apart ids may be and still be worth one read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// In memory, or behind a cache of large blocks. Nothing is gained by reading ahead.
    Cached,
    /// In files, which are read ahead while reads have to wait.
    Local {
        reach: u64,
    },
    Remote {
        reach: u64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ShardKind {
    File,
    Url,
    /// Neighbouring samples of indexed data.
    Block,
    Command,
    /// The caller's iterable or file object, or a FIFO.
    Object,
}

impl ShardKind {
    /// Whether it can be read while it is open elsewhere, and any number of times.
    pub fn can_reopen(self) -> bool {
        self != ShardKind::Object
    }

    /// Whether reading it runs something of the user's, or uses it up.
    pub fn has_side_effects(self) -> bool {
        matches!(self, ShardKind::Command | ShardKind::Object)
    }
}

/// Samples that can be fetched by number. Neighbouring numbers are cheap to fetch together.
pub trait Indexed: std::any::Any + Send + Sync {
    fn count(&self) -> u64;

    /// The mean stored size of a sample, which sets how many make a block.
    fn sample_bytes(&self) -> u64;

    /// Tells this data from other data, wherever the files lie.
    fn fingerprint(&self) -> u64;

    /// Tells apart what the fingerprint cannot without reading, such as files of one layout.
    fn content_hash(&self, _: &Interrupt) -> Result<u64> {
        Ok(0)
    }

    /// Changes whenever one of its files does. `None` if that cannot be told.
    fn version(&self, _: &Interrupt) -> Result<Option<Version>> {
        Ok(None)
    }

    /// The sorted ids of the samples that were not read when states had version 1.
    fn restored(&self) -> &[u64] {
        &[]
    }

    /// The first id of each shard and then the count, for data that [`open`] gave.
    fn shard_bounds(&self) -> &[u64] {
        &[]
    }

    /// The first id of each run of rows that a window may lie in, and then the count. A run ends with
    /// its file, and where a row was lost. `None` if there can be no windows.
    fn file_bounds(&self) -> Option<Vec<u64>> {
        Some(self.shard_bounds().to_vec())
            .filter(|bounds| !bounds.is_empty() && self.corruption().is_empty())
    }

    /// All values of this name, if they are an array in memory.
    fn array(&self, _name: &[u8]) -> Option<Strided> {
        None
    }

    /// Corruption that was found on opening. What it cost is not among the samples.
    fn corruption(&self) -> &[DataError] {
        &[]
    }

    /// A guess at how many samples that corruption has cost.
    fn likely_losses(&self) -> u64 {
        self.corruption().len() as u64
    }

    /// The class names that the data itself gives for its columns.
    fn classes(&self) -> &Classes {
        const { &Classes::new() }
    }

    /// Fails if no sample can have a field, given as its alternative names. A default would hide that.
    fn check_fields(&self, _fields: &[&[Vec<u8>]]) -> Result<()> {
        Ok(())
    }

    fn block_layout(&self) -> BlockLayout {
        BlockLayout::Even
    }

    /// The same data with a cache of decoded blocks, if it needs one, for a loader that shuffles
    /// within `window` bytes or else reads in order.
    fn with_block_cache(&self, _window: Option<u64>) -> Option<WithBlockCache> {
        None
    }

    /// Whether to read ahead, and which samples together.
    fn storage(&self) -> Storage {
        Storage::Local { reach: 1 }
    }

    /// The stored size of these samples together, exact for remote ones.
    fn bytes_of(&self, ids: &[u64], _: &Interrupt) -> Result<u64> {
        Ok(self.sample_bytes() * ids.len() as u64)
    }

    /// One result for each of `ids`. An error of the whole is one that must not be skipped.
    fn fetch(&self, ids: &[u64], names: &Names, interrupt: &Interrupt) -> Result<Vec<Fetched>>;

    /// A short way for a consumer that wants only single numbers, of which a row may have hundreds.
    /// With `false`, the samples must be fetched after all.
    fn copy_numbers(
        &self,
        _ids: &[u64],
        _: &Names,
        _: &mut [NumberColumn],
        _: &Interrupt,
    ) -> Result<bool> {
        Ok(false)
    }
}

/// Room for one number of each of some samples.
pub struct NumberColumn<'a> {
    /// The number of its name among the [`Names`].
    pub name: usize,
    pub dtype: DType,
    pub bytes: &'a mut [u8],
}

/// Shards whose samples can only be read in turn.
pub trait Streamed: Send + Sync {
    fn shards(&self) -> usize;

    /// Tells this data from other data.
    fn fingerprint(&self) -> u64;

    /// As for [`Indexed::content_hash`], with a look at the first shard or at up to `max_probes`.
    fn content_hash(&self, _max_probes: usize, _: &Interrupt) -> Result<u64> {
        Ok(0)
    }

    /// Why it is not indexed, in words that follow "because".
    fn reason(&self) -> &str {
        "it is an iterable"
    }

    fn is_filtered(&self) -> bool {
        false
    }

    fn shard_kind(&self, _shard: usize) -> ShardKind {
        ShardKind::Object
    }

    /// What changes whenever the shard's samples do, if anything does.
    fn shard_version(&self, _shard: usize, _: &Interrupt) -> Option<u64> {
        None
    }

    /// How many shards to read at once for so many decoding threads, where they are small enough to
    /// be read ahead whole.
    fn readers(&self, _threads: usize) -> usize {
        1
    }

    /// The same samples by position, if the shard has an index and that shows no corruption.
    fn by_position(&self, _shard: usize, _: &Interrupt) -> Option<IndexedRange> {
        None
    }

    /// Opens each of `shards` when it is reached.
    fn open(&self, shards: &[usize], options: &StreamOptions) -> ShardStreams;
}

pub type IndexedRange = (Arc<dyn Indexed>, std::ops::Range<u64>);

#[derive(Clone)]
pub struct StreamOptions {
    pub names: Arc<Names>,
    pub on_corruption: OnCorruption,
    /// The part of a loader's read-ahead that these shards may use, up to 1.
    pub share: f64,
    /// How many threads each open shard may keep busy.
    pub threads: usize,
    pub interrupt: Interrupt,
}

pub type ShardStreams = Box<dyn Iterator<Item = Result<SampleStream>> + Send>;

/// After an [`crate::Error::Data`], the samples go on with what follows the corruption.
pub type SampleStream = Box<dyn Iterator<Item = Result<Box<dyn Sample>>> + Send>;

/// A shard that cannot be opened has that error as its only item.
pub fn or_error(opened: Result<SampleStream>) -> SampleStream {
    opened.unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
}

pub trait Sample: std::any::Any + Send + Sync {
    fn place(&self) -> Place;

    fn key(&self) -> Vec<u8>;

    /// Tells it from other samples, whatever its shard is called and wherever in that it lies.
    fn identity(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.key())
    }

    /// Its size in the shard.
    fn stored_bytes(&self) -> u64;

    /// Checks the sample, and sets `values[n]` if it has the `n`th of `names`.
    fn values<'a>(
        &'a self,
        names: &Names,
        values: &mut [Option<Value<'a>>],
    ) -> Result<(), DataError>;

    /// The file that the value `name` was read from, if that is not the sample's own.
    fn file_of(&self, _name: &[u8]) -> Option<&str> {
        None
    }

    /// The names of its values. None are needed where opening the data has checked them.
    fn names(&self) -> Vec<Vec<u8>> {
        Vec::new()
    }

    /// Says which names it has, for an error about one that it lacks.
    fn describe_names(&self) -> String {
        format!("its fields are {}", samples::list(&self.names()))
    }

    /// The end of that error, for a cause that lies in the shard.
    fn why_it_may_lack(&self, _name: &[u8]) -> String {
        String::new()
    }

    /// The sample as it is stored, once it is checked.
    fn stored(&self) -> Result<Stored, DataError> {
        Err(self.place().blame("it has no stored form, and can only be read through fields"))
    }

    /// For a CSV row, whose cells mean something only with these.
    fn numerals(&self) -> Option<Numerals> {
        None
    }

    fn packed_form(&self) -> Option<PackedForm> {
        None
    }

    /// Copies its bytes out of any larger buffer, so that it can be kept for long. Large values go
    /// where `copy` puts them.
    fn compact(&mut self, _copy: &Copier) {}
}

pub enum Stored {
    Members(Box<TarSample>),
    Record(bytes::Bytes),
    Row(Box<StoredRow>),
    /// Each under its name.
    Values(Vec<(Vec<u8>, OwnedValue)>),
}

/// How `pack` would write a sample that is made of files.
#[derive(Clone)]
pub struct PackedForm {
    pub key: Vec<u8>,
    /// The fields that it would leave out, each with the one that has the same bytes, if any has.
    pub aliases: Vec<(Vec<u8>, Vec<u8>)>,
}

pub struct StoredRow {
    pub url: Option<Arc<str>>,
    pub key: Vec<u8>,
    /// Each has just this row.
    pub columns: Vec<(Arc<str>, Column)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Bytes(&'a [u8]),
    List(Feature<'a>),
    /// A SequenceExample's feature list, for [`crate::format::example::steps`].
    Steps(&'a [u8]),
    /// A cell of a table, and how it writes numbers. One that counts as missing is empty.
    Cell(&'a [u8], Numerals),
    /// In C order and little-endian.
    Array(&'a Layout, &'a [u8]),
    /// A list or struct in a table.
    Nested(Nested<'a>),
    Members(tar::Members<'a>),
}

impl<'a> From<Element<'a>> for Value<'a> {
    #[inline]
    fn from(element: Element<'a>) -> Value<'a> {
        match element {
            Element::Number(dtype, bytes) => Value::Array(dtype.scalar(), bytes),
            Element::Bytes(bytes) | Element::Text(bytes) => Value::Bytes(bytes),
            Element::Nested(nested) => Value::Nested(nested),
        }
    }
}
