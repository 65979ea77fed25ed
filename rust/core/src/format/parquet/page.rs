//! One page's bytes as levels and values.

use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use arrow_buffer::{ArrowNativeType, Buffer};
use bytes::{Buf, Bytes};
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::levels::{Levels, Values};
use super::queue::Queue;
use super::schema::{Content, Leaf};
use super::{Chunk, Parsed, checks, library};
use crate::array::DType;
use crate::limits::DECOMPRESSED_BYTES;
use crate::runtime::memory::Zeros;

pub struct Header {
    /// That of the page with its header.
    pub length: u64,
    /// With nulls. A dictionary has none.
    pub values: u64,
}

impl Header {
    /// The places in `bytes` that begin as a data page's header does: its type, and then its size.
    pub fn candidates(bytes: &[u8]) -> impl Iterator<Item = usize> {
        memchr::memchr_iter(0x15, bytes).filter(|&at| matches!(bytes[at..], [_, 0 | 6, 0x15, ..]))
    }
}

#[derive(Clone)]
pub struct Dictionary(Page);

pub enum Decoded {
    Dictionary(Dictionary),
    Data(Levels),
}

impl Decoded {
    pub fn memory(&self) -> u64 {
        match self {
            Decoded::Dictionary(dictionary) => dictionary.0.buffer().len() as u64,
            Decoded::Data(levels) => levels.memory(),
        }
    }
}

/// For the pages of one chunk, in any order.
pub struct Decoder<'a> {
    leaf: &'a Leaf,
    chunk: &'a Chunk,
    content: Content,
    pages: mpsc::Sender<Page>,
    reader: ColumnReader,
    has_dictionary: bool,
    /// The repetition and definition levels of the latest page.
    levels: [Vec<i16>; 2],
}

impl<'a> Decoder<'a> {
    pub fn new(leaf: &'a Leaf, chunk: &'a Chunk) -> Parsed<Self> {
        let (pages, queue) = Queue::new();
        let reader = get_column_reader(leaf.descriptor.clone(), queue);
        let content = leaf.content.clone()?;
        Ok(Decoder {
            leaf,
            chunk,
            content,
            pages,
            reader,
            has_dictionary: false,
            levels: Default::default(),
        })
    }

    fn page_reader<R: ChunkReader>(&self, bytes: Arc<R>) -> Result<SerializedPageReader<R>> {
        let codec = match self.chunk.codec {
            Compression::GZIP(_) | Compression::SNAPPY => Compression::UNCOMPRESSED,
            codec => codec,
        };
        let chunk = ColumnChunkMetaData::builder(self.leaf.descriptor.clone())
            .set_compression(codec)
            .set_total_compressed_size(bytes.len() as i64);
        SerializedPageReader::new(bytes, &chunk.build()?, 0, None)
    }

    /// That of the page which begins with `start`, and has at most `room` bytes. It fails too if
    /// `start` ends within the header.
    pub fn header(&self, start: Bytes, room: u64) -> Parsed<Header> {
        let probe = Arc::new(HeaderProbe { start, room, end: 0.into() });
        library(|| {
            let mut reader = self.page_reader(probe.clone())?;
            let values = reader.peek_next_page()?.and_then(|page| page.num_levels).unwrap_or(0);
            if i32::try_from(values).is_err() {
                return Err(ParquetError::General("its count of values is negative".into()));
            }
            match (reader.get_next_page(), probe.end.load(Relaxed)) {
                (page, 0) => page.and(Err(ParquetError::General("it has no header".into()))),
                (_, length) => Ok(Header { length, values: values as u64 }),
            }
        })
    }

    /// `bytes` are one page with its header. `dictionary` is asked only if the page needs that.
    pub fn decode<E>(
        &mut self,
        bytes: Bytes,
        dictionary: impl FnOnce() -> Result<Option<Dictionary>, E>,
    ) -> Result<Parsed<Decoded>, E> {
        let page = match self.unpack(bytes) {
            Ok(page) if page.is_data_page() => page,
            other => return Ok(other.map(|page| Decoded::Dictionary(Dictionary(page)))),
        };
        let encoding = page.encoding();
        if matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
            && !self.has_dictionary
        {
            let Some(Dictionary(page)) = dictionary()? else {
                return Ok(Err("its dictionary is missing".into()));
            };
            self.has_dictionary = self.pages.send(page).is_ok();
        }
        Ok(library(|| self.levels(page)).map(Decoded::Data))
    }

    /// Checks its CRC, and decompresses it.
    fn unpack(&self, bytes: Bytes) -> Parsed<Page> {
        let page = library(|| self.page_reader(Arc::new(bytes))?.get_next_page())?;
        let mut page = page.ok_or("it has no header")?;
        match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => {}
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                let levels = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                decompress(self.chunk.codec, buf, levels)?
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => {
                decompress(self.chunk.codec, buf, 0)?
            }
        }
        checks::check(&page, &self.leaf.descriptor, self.content.width(), self.chunk.values)?;
        Ok(page)
    }

    fn levels(&mut self, page: Page) -> Result<Levels> {
        let (count, content) = (page.num_values() as usize, self.content);
        _ = self.pages.send(page);
        self.levels.iter_mut().for_each(Vec::clear);
        let [rep, def] = &mut self.levels;
        let own = (count, rep, def);
        let values = match (&mut self.reader, content) {
            (ColumnReader::BoolColumnReader(reader), _) => mapped(read(reader, own)?, u8::from),
            (ColumnReader::Int32ColumnReader(reader), _) => match (read(reader, own)?, content) {
                (ints, Content::Decimal(scale)) => {
                    decimals(ints.into_iter().map(Into::into), scale)?
                }
                (ints, _) if content.width() == 1 => mapped(ints, |int| int as u8),
                (ints, _) if content.width() == 2 => mapped(ints, |int| int as u16),
                (ints, _) => mapped(ints, |int| int),
            },
            (ColumnReader::Int64ColumnReader(reader), Content::Decimal(scale)) => {
                decimals(read(reader, own)?.into_iter().map(Into::into), scale)?
            }
            (ColumnReader::Int64ColumnReader(reader), _) => mapped(read(reader, own)?, |int| int),
            (ColumnReader::Int96ColumnReader(reader), _) => {
                mapped(read(reader, own)?, |time| time.to_nanos())
            }
            (ColumnReader::FloatColumnReader(reader), _) => mapped(read(reader, own)?, |x| x),
            (ColumnReader::DoubleColumnReader(reader), _) => mapped(read(reader, own)?, |x| x),
            (ColumnReader::ByteArrayColumnReader(reader), _) => {
                strings(read(reader, own)?, content)?
            }
            (ColumnReader::FixedLenByteArrayColumnReader(reader), _) => {
                strings(read(reader, own)?.into_iter().map(Into::into).collect(), content)?
            }
        };
        let [rep, def] = &self.levels;
        Levels::new(count, rep, def, values, &self.leaf.descriptor).map_err(ParquetError::General)
    }
}

/// The library would inflate gzip without a limit, and give a large snappy page slow memory.
fn decompress(codec: Compression, page: &mut Bytes, plain: usize) -> Parsed<()> {
    let (levels, packed) = page.split_at_checked(plain).ok_or("its levels are truncated")?;
    let limit =
        |bytes| DECOMPRESSED_BYTES.check(bytes as u64).map_err(|limit| format!("it {limit}"));
    match codec {
        Compression::GZIP(_) if !packed.is_empty() => {
            let (mut all, stream) = (levels.to_vec(), flate2::bufread::MultiGzDecoder::new(packed));
            let mut stream = stream.take(DECOMPRESSED_BYTES.get().saturating_add(1));
            limit(stream.read_to_end(&mut all).map_err(|error| format!("gzip: {error}"))?)?;
            *page = all.into();
        }
        Compression::SNAPPY if !packed.is_empty() => {
            let length = snap::raw::decompress_len(packed).map_err(|error| error.to_string())?;
            limit(length)?;
            let mut all =
                Zeros::new(plain + length).unwrap_or_else(|_| Zeros::Heap(vec![0; plain + length]));
            let (start, rest) = all.bytes_mut().split_at_mut(plain);
            start.copy_from_slice(levels);
            snap::raw::Decoder::new()
                .decompress(packed, rest)
                .map_err(|error| error.to_string())?;
            *page = all.into_bytes(plain + length);
        }
        _ => limit(page.len())?,
    }
    Ok(())
}

/// All values of the page that is queued, which has `count` levels.
fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    (count, rep, def): (usize, &mut Vec<i16>, &mut Vec<i16>),
) -> Result<Vec<T::T>> {
    let mut values = Vec::with_capacity(count);
    reader.read_records(usize::MAX, Some(def), Some(rep), &mut values).map(|_| values)
}

fn mapped<T, U: ArrowNativeType>(values: Vec<T>, convert: impl Fn(T) -> U) -> Values {
    Values::Numbers(Buffer::from_vec(values.into_iter().map(convert).collect()), size_of::<U>())
}

fn decimals(numbers: impl Iterator<Item = i128>, scale: i32) -> Result<Values> {
    let exact = |digits: i128| {
        let (zeros, is_short) =
            (10i128.checked_pow(scale as u32), |n: i128| n.unsigned_abs() <= 1 << 53);
        match zeros.filter(|zeros| digits % zeros == 0) {
            Some(zeros) => Some(digits / zeros).filter(|&whole| is_short(whole)).map(|n| n as f64),
            None => {
                Some(digits as f64 / 10f64.powi(scale)).filter(|x| x.abs() < (1u64 << 52) as f64)
            }
        }
    };
    let numbers = numbers.map(exact).collect::<Option<_>>();
    let too_long = || {
        ParquetError::General("a decimal is too large for float64 to hold its whole part".into())
    };
    numbers.map(|all| mapped(all, |number: f64| number)).ok_or_else(too_long)
}

fn strings(strings: Vec<ByteArray>, content: Content) -> Result<Values> {
    let digits = |string: &ByteArray| {
        let sign = -i128::from(string.data().first().is_some_and(|&high| high >= 0x80));
        string
            .data()
            .iter()
            .fold(sign, |int, &byte| int.saturating_mul(256).saturating_add(byte.into()))
    };
    match content {
        Content::Decimal(scale) => decimals(strings.iter().map(digits), scale),
        Content::Numbers(DType::Float16) => {
            Ok(mapped(strings, |string| string.data().get_u16_le()))
        }
        _ => Ok(Values::Strings(strings)),
    }
}

/// Has the library parse a header, and notes where the page would end.
struct HeaderProbe {
    start: Bytes,
    room: u64,
    end: AtomicU64,
}

impl Length for HeaderProbe {
    fn len(&self) -> u64 {
        self.room
    }
}

impl ChunkReader for HeaderProbe {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.start.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.end.store(start + length as u64, Relaxed);
        Err(ParquetError::NeedMoreData(length))
    }
}
