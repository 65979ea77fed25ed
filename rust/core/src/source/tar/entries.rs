//! Steps through the members of a tar, folding extension headers into the member that they describe.

use std::fmt::Display;

use bytes::Bytes;

use super::Name;
use crate::error::Quoted;
use crate::format::foreign::beginning;
use crate::format::tar::{self, BLOCK, Header, Kind, Pax, Role};
use crate::source::{corrupt_at, scan_for};
use crate::storage::Input;
use crate::storage::ranges::TAIL_BYTES;
use crate::{Error, Result, limits};

/// A member whose headers have been read. The cursor stands at its data.
pub struct Entry {
    pub name: Name,
    pub link: Vec<u8>,
    pub kind: Kind,
    pub numbers: Option<tar::Numbers>,
    pub size: u64,
    /// The offset of its first header, extensions included.
    pub start: u64,
    pub data: u64,
}

impl Entry {
    /// What it is to the samples.
    pub fn role(&self) -> Role<'_> {
        match self.kind {
            Kind::Empty | Kind::Metadata => Role::Hidden,
            _ => tar::role(&self.name),
        }
    }

    pub fn end(&self) -> u64 {
        self.data + self.size + tar::padding(self.size)
    }
}

/// Where the data of the member at the cursor begins, if that is a file which reaches to `end`.
pub fn data_offset(input: Input, end: u64) -> Option<u64> {
    match Entries::new(input).next() {
        Ok(Step::Entry(own @ Entry { kind: Kind::File, .. })) if own.end() == end => Some(own.data),
        _ => None,
    }
}

pub enum Step {
    Entry(Entry),
    /// An end marker and the zeros after it. Another archive may follow.
    Marker {
        whole: bool,
    },
    /// The input ends after an end marker. Any other end is an error.
    End,
    /// A header that cannot be trusted. The cursor stands at or after it.
    Corruption(Box<Corruption>),
}

pub struct Corruption {
    pub offset: u64,
    pub cause: String,
    /// What the block seems to say, if it has a size.
    pub hint: Option<Entry>,
    /// By how much its checksum is off, if it has one.
    pub excess: Option<i64>,
}

pub struct Entries {
    pub input: Input,
    /// Where the present one of several joined archives begins, which is where the last marker ends.
    archive: u64,
}

#[derive(Default)]
struct Overrides {
    name: Option<Name>,
    link: Option<Vec<u8>>,
    size: Option<u64>,
    sparse: bool,
}

impl Entries {
    pub fn new(input: Input) -> Entries {
        Entries { input, archive: 0 }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Step> {
        let start = self.input.offset();
        let mut overrides = Overrides::default();
        loop {
            let offset = self.input.offset();
            let bytes = self.input.peek(BLOCK)?;
            let Some(block) = bytes.first_chunk::<BLOCK>() else {
                return match bytes.iter().any(|&byte| byte != 0) || offset > start {
                    true => Err(self.cut(offset, "a header")),
                    false => self.marker(),
                };
            };
            let checked = Header::parse(block).and_then(|header| Ok((header.size()?, header)));
            let (size, header) = match checked {
                Ok(checked) => checked,
                Err(_) if offset == start && *block == [0; BLOCK] => return self.marker(),
                Err(fault) => {
                    let header = Header::unverified(block);
                    let foreign = offset == 0 && !tar::has_magic(block);
                    let foreign = foreign
                        .then(|| format!(", or this is not a tar file: it {}", beginning(block)));
                    let foreign = foreign.unwrap_or_default();
                    let hint = header
                        .size()
                        .ok()
                        .map(|size| entry(&header, size, overrides, start, offset));
                    let excess = header.checksum_excess();
                    self.input.advance(BLOCK);
                    return Ok(corruption(offset, format!("{fault}{foreign}"), hint, excess));
                }
            };
            let kind = header.kind();
            if !matches!(kind, Kind::Pax | Kind::LongName | Kind::LongLink) {
                let extended = header.has_sparse_extension();
                let mut entry = entry(&header, size, overrides, start, offset);
                self.input.advance(BLOCK);
                if extended {
                    self.skip_sparse_map()?;
                    entry.data = self.input.offset();
                }
                return Ok(Step::Entry(entry));
            }
            self.input.advance(BLOCK);
            let itself = || {
                let (name, link, data) = (Name::new(), Vec::new(), offset + BLOCK as u64);
                Some(Entry { name, link, kind, numbers: None, size, start, data })
            };
            if let Err(exceeded) = limits::HEADER_BYTES.check(size) {
                let cause = format!("a long name or PAX header of {size} bytes {exceeded}");
                return Ok(corruption(offset, cause, itself(), None));
            }
            let padded = (size + tar::padding(size)) as usize;
            let Some(body) = self.input.peek(padded)?.get(..padded) else {
                return Err(self.cut(offset, "an extension header"));
            };
            let applied = overrides.apply(kind, &body[..size as usize]);
            self.input.advance(padded);
            if let Err(fault) = applied {
                return Ok(corruption(offset, fault.to_string(), itself(), None));
            }
        }
    }

    /// Like `next`, but corruption and a truncated end marker are errors.
    #[inline(always)]
    pub fn next_valid(&mut self) -> Result<Step> {
        match self.next()? {
            Step::Corruption(found) => Err(self.corrupt(found.offset, found.cause)),
            Step::Marker { whole: false } => Err(self.cut(self.input.offset(), "its end marker")),
            step => Ok(step),
        }
    }

    /// The data of `entry`, which `next` has just given.
    #[inline]
    pub fn take(&mut self, entry: &Entry) -> Result<Bytes> {
        match self.input.take(entry.size + tar::padding(entry.size))? {
            Some(mut data) => {
                data.truncate(entry.size as usize);
                Ok(data)
            }
            None => Err(self.cut_in(entry)),
        }
    }

    /// Like `take`, for `count` bytes: its first ones, and then its last [`TAIL_BYTES`].
    #[cold]
    pub fn take_ends(&mut self, entry: &Entry, count: u64) -> Result<Bytes> {
        let head = self.input.take(count - TAIL_BYTES)?;
        let has_middle = self.input.skip(entry.size - count)?;
        let tail = self.input.take(TAIL_BYTES + tar::padding(entry.size))?;
        let (head, tail) =
            head.zip(tail).filter(|_| has_middle).ok_or_else(|| self.cut_in(entry))?;
        Ok([&head[..], &tail[..TAIL_BYTES as usize]].concat().into())
    }

    pub fn skip(&mut self, entry: &Entry) -> Result<()> {
        let whole = self.input.skip(entry.size + tar::padding(entry.size))?;
        if whole { Ok(()) } else { Err(self.cut_in(entry)) }
    }

    /// Skips the data of a corrupt member if that is a tar itself, whose members must not be
    /// taken for this archive's.
    pub fn skip_inner_archive(&mut self, member: &Entry) -> Result<()> {
        const MAX_PEEKED: u64 = 256 << 20;
        let could_be = member.kind == Kind::File
            && member.data == self.input.offset()
            && (3 * BLOCK as u64..MAX_PEEKED).contains(&member.size);
        if could_be
            && member.size.is_multiple_of(BLOCK as u64)
            && tar::is_header(self.input.peek(BLOCK)?)
        {
            let size = member.size as usize;
            let bytes = self.input.peek(size + BLOCK)?;
            let has_marker = bytes.get(size - 2 * BLOCK..size) == Some(&[0; 2 * BLOCK]);
            if has_marker
                && (tar::is_header(&bytes[size..]) || bytes[size..].starts_with(&[0; BLOCK]))
            {
                self.input.advance(size);
            }
        }
        Ok(())
    }

    /// Moves to the next valid header, even if bytes were lost or added. `false` if there is none.
    pub fn resynchronize(&mut self) -> Result<bool> {
        // The last digits of the checksum field rule out nearly every position at once.
        let plausible =
            |block: &[u8]| block[152..154].iter().all(|byte| matches!(byte, b'0'..=b'7'));
        scan_for(&mut self.input, BLOCK - 1, |window| {
            window.windows(BLOCK).position(|block| plausible(block) && tar::is_header(block))
        })
    }

    #[cold]
    fn marker(&mut self) -> Result<Step> {
        let offset = self.input.offset();
        let more =
            scan_for(&mut self.input, 0, |window| window.iter().position(|&byte| byte != 0))?;
        let (archive, end) = (self.archive, self.input.offset());
        let zeros = end - offset;
        let whole = zeros >= 2 * BLOCK as u64;
        let is_padding = tar::is_end_padding(offset - archive, zeros, !more)
            || tar::is_end_padding(offset, zeros, !more);
        if whole && !is_padding {
            let cause = format!(
                "{zeros} bytes of zeros are no writer's end marker, but a hole or an unfinished download"
            );
            return Ok(corruption(offset, cause, None, None));
        }
        self.archive = end;
        let cause = match more {
            false if end == 0 => return Err(self.corrupt(end, "the shard is empty (0 bytes)")),
            false if end == archive => return Ok(Step::End),
            false if zeros < BLOCK as u64 => {
                let cause = "the shard is truncated: it ends without tar's end marker";
                return Err(self.corrupt(end, cause));
            }
            false => return Ok(Step::Marker { whole }),
            true if !whole => "a block of zeros stands where a tar header should be",
            true if tar::is_header(self.input.peek(BLOCK)?) => return Ok(Step::Marker { whole }),
            true => "what follows the end marker is not a tar header, or fails its checksum",
        };
        Ok(corruption(offset, cause.into(), None, None))
    }

    fn skip_sparse_map(&mut self) -> Result<()> {
        loop {
            let offset = self.input.offset();
            let Some(block) = self.input.take(BLOCK as u64)? else {
                return Err(self.cut(offset, "a sparse map"));
            };
            if block[504] == 0 {
                return Ok(());
            }
        }
    }

    #[cold]
    fn cut_in(&self, entry: &Entry) -> Error {
        self.cut(entry.start, &format!("member {} of {} bytes", Quoted(&entry.name), entry.size))
    }

    #[cold]
    pub fn cut(&self, offset: u64, what: &str) -> Error {
        self.corrupt(offset, format!("the shard is truncated in {what}"))
    }

    pub fn corrupt(&self, offset: u64, cause: impl Display) -> Error {
        corrupt_at(self.input.url(), offset, cause).into()
    }
}

fn corruption(offset: u64, cause: String, hint: Option<Entry>, excess: Option<i64>) -> Step {
    Step::Corruption(Box::new(Corruption { offset, cause, hint, excess }))
}

#[inline(always)]
fn entry(header: &Header, size: u64, overrides: Overrides, start: u64, offset: u64) -> Entry {
    let name = overrides.name.unwrap_or_else(|| match header.prefix() {
        [] => Name::from_slice(header.name()),
        prefix => [prefix, b"/", header.name()].concat().into(),
    });
    let kind = if overrides.sparse { Kind::Sparse } else { header.kind() };
    let (size, link) = match kind {
        Kind::HardLink | Kind::Symlink => {
            (0, overrides.link.unwrap_or_else(|| header.link().into()))
        }
        Kind::Empty => (0, Vec::new()),
        _ => (overrides.size.unwrap_or(size), Vec::new()),
    };
    Entry { name, link, kind, numbers: header.numbers(), size, start, data: offset + BLOCK as u64 }
}

impl Overrides {
    #[inline]
    fn apply(&mut self, kind: Kind, body: &[u8]) -> Result<(), tar::TarError> {
        match kind {
            Kind::LongName => self.name = Some(Name::from_slice(tar::until_nul(body))),
            Kind::LongLink => self.link = Some(tar::until_nul(body).into()),
            _ => {
                let pax = Pax::parse(body)?;
                if let Some(path) = pax.path {
                    self.name = Some(Name::from_slice(path));
                }
                if let Some(link) = pax.link {
                    self.link = Some(link.into());
                }
                self.size = pax.size.or(self.size);
                self.sparse |= pax.sparse;
            }
        }
        Ok(())
    }
}
