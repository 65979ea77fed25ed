//! Text files as UTF-8 that can be read at any offset.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::{DecoderResult, Encoding, UTF_8};

use crate::error::Place;
use crate::runtime::cache::Cache;
use crate::storage::compression::Compression;
use crate::storage::{Input, IoMode, LocalFile, OpenFiles, Seekable, Source, SourceKind, Stamp};
use crate::{Error, Interrupt, Result};

/// Text of at most this size is held in memory.
const RESIDENT_BYTES: u64 = 64 << 20;

pub struct TextFile {
    pub url: Arc<str>,
    /// As UTF-8.
    pub size: u64,
    home: Home,
}

enum Home {
    /// A local file that is plain UTF-8, as it was then.
    Own(PathBuf, Stamp),
    /// This offset in the temporary file, into which all others are converted.
    Spool(u64),
}

pub struct Storage {
    pub files: Vec<TextFile>,
    spool: Option<LocalFile>,
    open_files: OpenFiles,
    resident: Option<Cache<Vec<u8>>>,
}

pub fn encoding(label: &str) -> Result<&'static Encoding> {
    let label = label.to_lowercase().replace('_', "-");
    // The web's rules would guess the byte order, and take ASCII for cp1252. A mark still tells.
    if matches!(&label[..], "utf-16" | "utf16" | "ascii" | "us-ascii") {
        return Ok(UTF_8);
    }
    // Python's spellings too.
    let spellings =
        [label.trim_end_matches("-sig"), &label.replace("16-", "16"), &label.replace('-', "")];
    let found =
        spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    found.ok_or_else(|| {
        Error::invalid(format!("encoding: {label:?} is unknown; {}", super::NAME_THE_ENCODING))
    })
}

impl Storage {
    /// A byte order mark outranks `encoding`.
    pub fn new(
        sources: &[Source],
        encoding: Option<&'static Encoding>,
        interrupt: &Interrupt,
    ) -> Result<Storage> {
        let (mut files, mut spool, mut spooled) = (Vec::new(), None, 0);
        let spool_url: Arc<str> = std::env::temp_dir().to_string_lossy().into();
        let failed = |error| Error::write(&spool_url, &error);
        for source in sources {
            let mut input = source.open(IoMode::Read, interrupt)?;
            let head = input.peek(512)?;
            // Some text begins as zlib data does.
            let is_text =
                head.utf8_chunks().next().is_none_or(|chunk| chunk.valid().len() + 3 >= head.len())
                    && !head.contains(&0);
            if let Some(compression) = Compression::detect(head).filter(|_| !is_text) {
                input = compression.decode(input)?;
            }
            let marked = Encoding::for_bom(input.peek(3)?).map(|(encoding, _)| encoding);
            let encoding = marked.or(encoding).unwrap_or(UTF_8);
            let (home, size) = match (&source.kind, input.file()) {
                (SourceKind::File(path), Some(file)) if encoding == UTF_8 => {
                    (Home::Own(path.clone(), file.stamp()), file.stamp().size)
                }
                _ => {
                    let file = spool.take().map_or_else(tempfile::tempfile, Ok).map_err(failed)?;
                    let (file, start): (&mut File, _) = (spool.insert(file), spooled);
                    convert(input, encoding, |text| {
                        spooled += text.len() as u64;
                        file.write_all(text).map_err(failed)
                    })?;
                    (Home::Spool(start), spooled - start)
                }
            };
            files.push(TextFile { url: source.url.clone(), size, home });
        }
        let spool = spool.map(|file| LocalFile::nameless(file, &spool_url)).transpose()?;
        let is_small = files.iter().map(|file| file.size).sum::<u64>() <= RESIDENT_BYTES;
        let resident = is_small.then(|| Cache::new(RESIDENT_BYTES));
        Ok(Storage { files, spool, open_files: OpenFiles::new(sources.len()), resident })
    }

    /// The bytes of `ranges` of file `number`, end to end.
    pub fn read(&self, number: usize, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        let Some(resident) = &self.resident else { return self.read_stored(number, ranges) };
        let size = self.files[number].size;
        let load = || Ok((self.read_stored(number, std::slice::from_ref(&(0..size)))?, size));
        let all = resident.get(number as u64, load)?;
        let parts = ranges.iter().map(|range| &all[range.start as usize..range.end as usize]);
        let parts: Vec<_> = parts
            .inspect(|part| crate::runtime::cpu::prefetch(&part[..part.len().min(256)]))
            .collect();
        Ok(parts.concat())
    }

    pub fn read_stored(&self, number: usize, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        let TextFile { url, home, .. } = &self.files[number];
        match home {
            Home::Own(path, stamp) => {
                let file = self.open_files.get(number, || LocalFile::open(path, url))?;
                let bytes = file.read_joined(ranges)?;
                file.verify(*stamp, ranges.first().map_or(0, |range| range.start)).map(|()| bytes)
            }
            Home::Spool(start) => {
                let moved = |range: &Range<u64>| start + range.start..start + range.end;
                let spool = self.spool.as_ref().expect("it was spooled");
                spool.read_joined(&ranges.iter().map(moved).collect::<Vec<_>>())
            }
        }
    }
}

fn convert(
    mut input: Input,
    encoding: &'static Encoding,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (mut decoder, mut text) = (encoding.new_decoder_without_bom_handling(), vec![0; 256 << 10]);
    loop {
        let bytes = input.peek(1)?;
        let is_last = bytes.is_empty();
        let (outcome, read, written) =
            decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
        input.advance(read);
        if let DecoderResult::Malformed(..) = outcome {
            let cause =
                format!("the text is not {}; {}", encoding.name(), super::NAME_THE_ENCODING);
            return Err(Place::at(input.url(), input.offset()).blame(cause).into());
        }
        write(&text[..written])?;
        if is_last {
            return Ok(());
        }
    }
}
