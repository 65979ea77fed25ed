//! Opens a file, finds its stored table, and checks that the two belong together.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use super::allowed;
use super::array::{Array, ChunkCache};
use super::detect::{find_superblock, find_table};
use super::pages::{self, Pages};
use super::staleness::names_its_chunks;
use super::store::{REMOTE_HEAD_BYTES, Store};
use crate::format::dmrpp::{self, Checksum};
use crate::format::grid::Grid;
use crate::format::table::{Kind, Node, Variable};
use crate::format::{local_heap, superblock};
use shardline_core::error::{Place, Quoted};
use shardline_core::format::foreign::wrong_format;
use shardline_core::storage::remote::Client;
use shardline_core::storage::{Location, Source};
use shardline_core::wording::Term;
use shardline_core::{Error, Interrupt, Result};

const SUFFIX: &str = ".dmrpp";
const STALE: Term =
    Term("; pass table=False to read the file through h5py, or make its table anew", "");

pub enum TableMode {
    /// From the user block, from after the file's end, or from beside the file.
    Auto,
    Never,
    At(Source),
}

pub struct Hdf5Options {
    pub table: TableMode,
    /// URLs and folders under which a table may name other files.
    pub allowed: Vec<String>,
    pub client: Arc<Client>,
    pub cache_bytes: u64,
}

#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum TablePlace {
    #[serde(rename = "user block")]
    UserBlock,
    End,
    Beside,
}

/// Where a table is from.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Origin {
    place: TablePlace,
    /// Only a sealed table is sure to be whole and to match.
    is_sealed: bool,
    /// Whether the file has its chunks where the table says, as far as that can be told.
    pub is_current: Option<bool>,
    /// To get it and check it, if the file is remote.
    pub requests: u32,
}

pub struct File {
    pages: Pages,
    /// From the superblock to the end.
    pub data: Range<u64>,
    /// None without a stored table.
    pub nodes: Vec<Node>,
    pub origin: Option<Origin>,
    pub cache: ChunkCache,
    table_location: Option<Location>,
    options: Hdf5Options,
}

/// A table's text, with its place.
struct Text {
    bytes: Vec<u8>,
    url: Arc<str>,
    offset: u64,
}

impl Text {
    fn of(pages: &Pages, interrupt: &Interrupt) -> Result<Text> {
        let (url, size) = (pages.store.url.clone(), pages.store.stamp.size);
        if !dmrpp::is_dmrpp(&pages.head) {
            return Err(Place::at(&url, 0).blame("this is not a DMR++ file").into());
        }
        Ok(Text { bytes: pages.read_at_once(0..size, interrupt)?, url, offset: 0 })
    }

    fn unreadable(&self, (offset, cause): (u64, String)) -> Error {
        let cause = format!("the DMR++ table cannot be read: {cause}{STALE}");
        Place::at(&self.url, self.offset + offset).blame(cause).into()
    }

    fn mismatch(&self, cause: &str) -> Error {
        let cause = format!("the DMR++ table does not match its file: {cause}{STALE}");
        Place::at(&self.url, self.offset).blame(cause).into()
    }
}

impl File {
    pub fn open(source: &Source, options: Hdf5Options, interrupt: &Interrupt) -> Result<File> {
        let mut file = File {
            pages: Pages::new(Store::open(source, interrupt)?),
            data: 0..0,
            nodes: Vec::new(),
            origin: None,
            cache: ChunkCache::new(options.cache_bytes),
            table_location: source.location(),
            options,
        };
        let is_auto = matches!(file.options.table, TableMode::Auto);
        let start = find_table(&file.pages.head);
        if let Some(start) = start.filter(|_| is_auto && !source.url.ends_with(SUFFIX))
            && file.adopt_sealed_user_block(start, interrupt)?
        {
            return Ok(file);
        }
        let (mut superblock, mut text) = (find_superblock(&file.pages, interrupt)?, None);
        if superblock.is_none() && start == Some(0) {
            let own = text.insert(Text::of(&file.pages, interrupt)?);
            file.pages = Pages::new(Store::open(&file.described_by(own, interrupt)?, interrupt)?);
            superblock = find_superblock(&file.pages, interrupt)?;
        }
        let (at, length) = superblock.ok_or_else(|| file.not_hdf5())?;
        file.data = at..file.size();
        if length > file.size() - at {
            let whole = length.saturating_add(at);
            let cause =
                format!("the file is truncated, and should have {whole} bytes; get it again");
            return Err(Place::at(file.url(), file.size()).blame(cause).into());
        }
        let mut place = TablePlace::Beside;
        let text = match (&file.options.table, text, start) {
            (TableMode::Never, ..) => None,
            (TableMode::At(table), ..) => {
                file.table_location = table.location();
                Some(Text::of(&Pages::new(Store::open(table, interrupt)?), interrupt)?)
            }
            (_, Some(text), _) => Some(text),
            (_, _, Some(offset)) => {
                let bytes = file.pages.read_at_once(offset..file.data.start, interrupt)?;
                place = TablePlace::UserBlock;
                Some(Text { bytes, url: source.url.clone(), offset })
            }
            _ => match file.table_after(at + length, interrupt)? {
                None => file.beside(interrupt)?,
                text => {
                    place = TablePlace::End;
                    text
                }
            },
        };
        if let Some(text) = text {
            let checksum = Checksum::find(&text.bytes).map_err(|fault| text.unreadable(fault))?;
            if let Some(checksum) = &checksum {
                file.check(checksum, &text, &file.read(checksum.metadata.clone(), interrupt)?)?;
            }
            let rest = match place {
                TablePlace::UserBlock => (file.data.start > REMOTE_HEAD_BYTES).into(),
                TablePlace::End => (file.size() > REMOTE_HEAD_BYTES).into(),
                TablePlace::Beside => 2,
            };
            let requests = 1 + file.probes() + rest;
            let is_sealed = checksum.is_some();
            let origin = Origin { place, is_sealed, is_current: Some(true), requests };
            file.adopt(&text, origin, interrupt)?;
        }
        Ok(file)
    }

    /// The checksum tells how much to ask for, so this takes at most one more request.
    fn adopt_sealed_user_block(&mut self, offset: u64, interrupt: &Interrupt) -> Result<bool> {
        let bytes = self.pages.head[offset as usize..].to_vec();
        let mut text = Text { bytes, url: self.url().clone(), offset };
        let Some(checksum) = Checksum::find(&text.bytes).map_err(|fault| text.unreadable(fault))?
        else {
            return Ok(false);
        };
        let (Range { start, end }, size) = (checksum.metadata.clone(), self.size());
        let table_end = offset.saturating_add(checksum.body.end as u64);
        let mut metadata = Vec::new();
        if size == checksum.file_bytes && table_end <= start {
            if table_end > self.pages.head.len() as u64 {
                text.bytes = self.pages.read_at_once(offset..end, interrupt)?;
                metadata = text.bytes.split_off((start - offset) as usize);
            } else {
                metadata = self.pages.read_at_once(start..end, interrupt)?;
            }
        }
        self.check(&checksum, &text, &metadata)?;
        text.bytes.truncate(checksum.body.end);
        self.data = start..size;
        let requests = 1 + u32::from(end > REMOTE_HEAD_BYTES);
        let origin = Origin {
            place: TablePlace::UserBlock,
            is_sealed: true,
            is_current: Some(true),
            requests,
        };
        self.adopt(&text, origin, interrupt).map(|()| true)
    }

    fn check(&self, checksum: &Checksum, text: &Text, metadata: &[u8]) -> Result<()> {
        if checksum.file_bytes != self.size() {
            let (then, now) = (checksum.file_bytes, self.size());
            return Err(text.mismatch(&format!("the file had {then} bytes, and now has {now}")));
        }
        match checksum.holds(&text.bytes, metadata) {
            true => Ok(()),
            false => Err(text.mismatch("one of them was changed or corrupt")),
        }
    }

    fn adopt(&mut self, text: &Text, mut origin: Origin, interrupt: &Interrupt) -> Result<()> {
        let document = dmrpp::parse(&text.bytes).map_err(|fault| text.unreadable(fault))?;
        let reach = self.pages.free_reach();
        for part in document.metadata.iter().filter(|part| part.range.end <= reach) {
            if !part.holds(&self.pages.read_at_once(part.range.clone(), interrupt)?) {
                return Err(text.mismatch("the file's metadata was changed or corrupt"));
            }
        }
        self.nodes = document.nodes;
        if !origin.is_sealed {
            origin.is_current =
                names_its_chunks(&self.nodes, self.data.clone(), &self.pages, interrupt)?;
        }
        self.origin = Some(origin);
        for Node { path, kind, .. } in self.nodes.iter_mut().filter(|_| !origin.is_sealed) {
            let Kind::Dataset(variable) = kind else { continue };
            if variable.obstacle.is_none() {
                let grid = Grid::new(variable, self.data.clone()).map_err(|cause| {
                    text.mismatch(&format!("dataset {} {cause}", Quoted(path.as_bytes())))
                })?;
                if grid.has_gaps() && variable.fill.is_none() {
                    let obstacle = "unwritten parts, whose value its table does not give exactly";
                    variable.obstacle = Some(obstacle.into());
                }
            }
        }
        Ok(())
    }

    fn not_hdf5(&self) -> Error {
        let what =
            wrong_format(&self.pages.head).map_or(String::new(), |what| format!(" but {what}"));
        Place::at(self.url(), 0).blame(format!("this is not an HDF5 file{what}")).into()
    }

    /// libhdf5 ignores what follows the `end` that its superblock gives, and cuts it off if it writes.
    fn table_after(&self, end: u64, interrupt: &Interrupt) -> Result<Option<Text>> {
        /// So much is fetched without a look at its start, which would cost a request.
        const MAX_UNSEEN_BYTES: u64 = 64 << 20;
        let read = |stop| self.pages.read_at_once(end..stop, interrupt);
        let is_large = self.size() - end > MAX_UNSEEN_BYTES;
        if self.data.start > 0 || is_large && !dmrpp::is_dmrpp(&read(end + 1024)?) {
            return Ok(None);
        }
        let bytes = Some(read(self.size())?).filter(|bytes| dmrpp::is_dmrpp(bytes));
        Ok(bytes.map(|bytes| Text { bytes, url: self.url().clone(), offset: end }))
    }

    fn beside(&self, interrupt: &Interrupt) -> Result<Option<Text>> {
        let Some(location) = &self.table_location else { return Ok(None) };
        let mut name = location.name();
        name.push(SUFFIX);
        let (location, mut bytes) = (location.parent().join(name), Vec::new());
        let starts: [&[u8]; 3] = [b"<?xml", b"<Dataset", b"\xef\xbb\xbf<"];
        let Some(mut file) = location.side_file(&starts, interrupt)? else { return Ok(None) };
        let url = location.shown();
        file.read_to_end(&mut bytes).map_err(|error| Error::read(&url, &error))?;
        // A server may answer any name with a page of its own.
        let is_table = !location.is_remote() || dmrpp::is_dmrpp(&bytes);
        Ok(is_table.then_some(Text { bytes, url, offset: 0 }))
    }

    /// For a table that the caller opened: where it leads if that is allowed, or else its namesake.
    fn described_by(&self, text: &Text, interrupt: &Interrupt) -> Result<Source> {
        let href = dmrpp::parse(&text.bytes).map_err(|fault| text.unreadable(fault))?.href;
        if let Some(source) = href.as_ref().map(|href| self.follow(href)).transpose()?.flatten() {
            return Ok(source);
        }
        let namesake = self.table_location.as_ref().and_then(|location| {
            Some(location.parent().join(location.name().to_str()?.strip_suffix(SUFFIX)?))
        });
        match namesake {
            Some(location) if location.exists(interrupt)? => {
                Source::at(location.whole().as_ref(), &self.options.client)
            }
            _ => Err(self.forbidden("its file", &href.unwrap_or_default())),
        }
    }

    fn follow(&self, href: &str) -> Result<Option<Source>> {
        let Hdf5Options { allowed, client, .. } = &self.options;
        allowed::follow(href, self.table_location.as_ref(), allowed, client)
    }

    fn forbidden(&self, what: &str, href: &str) -> Error {
        let href = Source::shown(href);
        let cause = format!(
            "the table says that {what} is at {}, which is not there or not allowed; if you trust \
             the table, name that URL or folder in allow=",
            Quoted(href.as_bytes())
        );
        Place::at(self.url(), 0).blame(cause).into()
    }

    pub fn url(&self) -> &Arc<str> {
        &self.pages.store.url
    }

    pub fn size(&self) -> u64 {
        self.pages.store.stamp.size
    }

    pub fn is_remote(&self) -> bool {
        self.pages.store.is_remote()
    }

    /// As much of `range` as there is, through a cache.
    pub fn read(&self, range: Range<u64>, interrupt: &Interrupt) -> Result<Vec<u8>> {
        self.pages.read(range, interrupt)
    }

    /// Likewise for libhdf5, which is refused what would make it run without end.
    pub fn read_checked(&self, range: Range<u64>, interrupt: &Interrupt) -> Result<Vec<u8>> {
        let (base, bytes) = (self.data.start, self.read(range.clone(), interrupt)?);
        let read = |range: Range<u64>| {
            self.read(base.saturating_add(range.start)..base.saturating_add(range.end), interrupt)
        };
        match local_heap::is_endless(&bytes, read)? {
            true => {
                let cause = "a group's list of names is corrupt; get the file again";
                Err(Place::at(self.url(), range.start).blame(cause).into())
            }
            false => Ok(bytes),
        }
    }

    /// What it would take a remote file without a table to open, and then to serve `reads`.
    pub fn requests_for(&self, reads: &[Range<u64>]) -> u32 {
        // One finds that no table lies beside it.
        2 + self.probes() + pages::requests_for(reads)
    }

    /// The requests that finding the superblock takes after the first.
    fn probes(&self) -> u32 {
        superblock::places(self.data.start + 1).filter(|&at| at >= REMOTE_HEAD_BYTES).count() as u32
    }

    /// The dataset at `path`, as the stored table or the caller describes it.
    pub fn array(&self, path: &str, variable: &Variable, interrupt: &Interrupt) -> Result<Array> {
        let name = format!("dataset {}", Quoted(path.as_bytes()));
        let blame = |cause| Place::at(self.url(), self.data.start).blame(format!("{name} {cause}"));
        let grid = Grid::new(variable, self.data.clone()).map_err(blame)?;
        let mut stores = std::collections::HashMap::from([(None, self.pages.store.clone())]);
        for chunk in grid.stored() {
            if let Some(href) = chunk.href.as_ref().filter(|_| !stores.contains_key(&chunk.href)) {
                let source = self.follow(href)?;
                let source =
                    source.ok_or_else(|| self.forbidden(&format!("a chunk of {name}"), href))?;
                let found = Store::in_place(&source, interrupt)?;
                let (store, _) =
                    found.ok_or_else(|| blame("lies on a server without ranges".into()))?;
                stores.insert(chunk.href.clone(), Arc::new(store));
            }
            if chunk.range.end > stores[&chunk.href].stamp.size {
                return Err(blame("has a chunk beyond the end of another file".into()).into());
            }
        }
        let is_doubtful = self.origin.is_some_and(|origin| origin.is_current.is_none());
        Ok(Array::new(
            name,
            variable.descr().map(String::from),
            (grid, self.data.start),
            stores,
            is_doubtful,
        ))
    }
}
