//! One remote object, pinned to the version of its first reply, and ranges of its bytes.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::StatusCode;
use reqwest::Response;
use xxhash_rust::xxh3::xxh3_128;

use super::address::Address;
use super::bucket::Bucket;
use super::cache::{Entry, PAGE};
use super::failure::Failure;
use super::headers::text;
use super::listed_side_files::SideFiles;
use super::resolve::Resolver;
use super::retry::Retry;
use super::runtime::{Task, wait};
use super::stores::Store;
use crate::runtime::memory::{self, ensure_room};
use crate::{Interrupt, Result};

pub struct Object {
    /// The name to show, free of credentials.
    pub url: Arc<str>,
    pub(super) address: Address,
    pub(super) bucket: Arc<Bucket>,
    pinned: OnceLock<Version>,
    /// Its size in a listing.
    pub(super) listed: OnceLock<u64>,
    /// What that listing showed of its neighbours.
    pub(super) side_files: OnceLock<Arc<SideFiles>>,
    /// Set once it was not found as a side file.
    pub(super) is_missing: OnceLock<()>,
    resolver: Resolver,
    retries: u32,
}

pub struct Version {
    pub size: Option<u64>,
    pub tag: Option<String>,
    pub has_ranges: bool,
}

impl Version {
    /// With the offset at which the reply's body begins.
    fn of(reply: &Response) -> (Version, u64) {
        let header = |name| text(reply.headers(), name);
        let tag = ["etag", "ais-checksum-value", "last-modified"].into_iter().find_map(header);
        let tag = tag.map(|tag| tag.trim_start_matches("W/").into());
        if reply.status() != StatusCode::PARTIAL_CONTENT {
            let size = reply.content_length();
            return (Version { size, tag, has_ranges: size == Some(0) }, 0);
        }
        let range = header("content-range").and_then(|range| range.strip_prefix("bytes "));
        let start = range.and_then(|range| range.split_once('-')?.0.parse().ok());
        let size = range.and_then(|range| range.split_once('/')?.1.parse().ok());
        (Version { size, tag, has_ranges: size.is_some() }, start.unwrap_or(u64::MAX))
    }
}

impl Object {
    pub(super) fn new(bucket: Arc<Bucket>, address: Address) -> Arc<Object> {
        Arc::new(Object {
            url: address.shown().into(),
            retries: bucket.retries,
            address,
            bucket,
            pinned: OnceLock::new(),
            listed: OnceLock::new(),
            side_files: OnceLock::new(),
            is_missing: OnceLock::new(),
            resolver: Resolver::default(),
        })
    }

    pub(super) fn at(&self, address: Address) -> Arc<Object> {
        Object::new(self.bucket.clone(), address)
    }

    /// The same name, which may since have come to hold something else.
    pub(super) fn unpinned(&self) -> Arc<Object> {
        self.at(self.address.clone())
    }

    /// The same name, for a look that is not worth waiting out an outage.
    pub fn with_one_retry(&self) -> Arc<Object> {
        let object = Arc::into_inner(self.unpinned()).expect("it is new");
        Arc::new(Object { retries: self.retries.min(1), ..object })
    }

    pub(super) fn retry(&self) -> Retry<'_> {
        Retry::new(&self.bucket, &self.url, self.retries)
    }

    pub fn parent(&self) -> Arc<Object> {
        self.neighbour(self.address.parent())
    }

    pub fn join(&self, name: &str) -> Arc<Object> {
        self.neighbour(self.address.join(name))
    }

    fn neighbour(&self, address: Address) -> Arc<Object> {
        let object = Arc::into_inner(self.at(address)).expect("it is new");
        Arc::new(Object { side_files: self.side_files.clone(), ..object })
    }

    pub fn name(&self) -> String {
        self.address.name()
    }

    /// With its secrets, so never to be shown.
    pub fn whole_url(&self) -> String {
        self.address.whole()
    }

    /// The same whatever the signature.
    pub fn identity(&self) -> String {
        format!("{} {}", self.bucket.endpoint, self.url)
    }

    /// If it has been listed, or it has been looked up and the server tells.
    pub fn known_size(&self) -> Option<u64> {
        self.pinned.get().map_or(self.listed.get().copied(), |version| version.size)
    }

    /// Its size in a listing, unless a look-up has shown that ranges of that many bytes cannot be had.
    pub fn listed_size(&self) -> Option<u64> {
        let agrees = |size, version: &Version| version.has_ranges && version.size == Some(size);
        self.listed.get().copied().filter(|&size| self.pinned.get().is_none_or(|v| agrees(size, v)))
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.pinned.get().is_some()
    }

    pub fn is_writable(&self) -> bool {
        self.bucket.scheme.writing != super::stores::Writing::None
    }

    /// Whether it is in an object store, and not on a web server.
    pub fn is_in_bucket(&self) -> bool {
        !self.bucket.scheme.names.contains(&"http")
    }

    pub(super) fn version_now(self: &Arc<Self>, interrupt: &Interrupt) -> Result<&Version> {
        if self.pinned.get().is_none() {
            wait(self.begin_look_up()?, interrupt)?;
        }
        Ok(self.pinned.get().expect("it was looked up"))
    }

    pub(super) fn begin_look_up(self: &Arc<Self>) -> Result<Task<()>> {
        let object = self.clone();
        Task::spawn(async move { object.version().await.map(drop) })
    }

    /// Asks for one byte, since a URL that is signed for GET refuses HEAD.
    pub(super) async fn version(&self) -> Result<&Version> {
        if let Some(version) = self.pinned.get() {
            return Ok(version);
        }
        let live = self.bucket.live()?;
        // Held across retries, so that an outage is reported as soon for many shards as for one.
        let _turn = live.turns.acquire().await;
        let Some(mut reply) = self.ask_for_start(1).await? else {
            let empty = Version { size: Some(0), tag: None, has_ranges: true };
            return Ok(self.pinned.get_or_init(|| empty));
        };
        let (version, _) = Version::of(&reply);
        if version.has_ranges {
            live.transport.start_of(&mut reply).await;
        }
        Ok(self.pinned.get_or_init(|| version))
    }

    /// One try, for whatever version is there.
    pub(super) async fn request(&self, range: Option<Range<u64>>) -> Result<Response, Failure> {
        let (transport, at, range) = (&self.bucket.live()?.transport, &self.address, &range);
        let ask = |store: Arc<dyn Store>| async move {
            match range.clone() {
                Some(range) if at.is_on_hub() => {
                    self.resolver.get(transport, &*store, at, range).await
                }
                range => transport.send(store.request(at, range).await?).await,
            }
        };
        self.bucket.with(ask).await
    }

    /// The reply to a request for its first `length` bytes, or `None` if it is empty.
    async fn ask_for_start(&self, length: u64) -> Result<Option<Response>> {
        let ask = || async {
            match self.request(Some(0..length)).await {
                Err(failure) if failure.status() == Some(416) => Ok(None),
                outcome => outcome.map(Some),
            }
        };
        self.retry().until_done(ask).await
    }

    /// Pins it by asking for its first `length` bytes, which spares the request for one. Gives what
    /// came of them, and leaves any server that does not plainly send them to `version`.
    pub(super) async fn pin_with_start(&self, length: u64) -> Result<Vec<u8>> {
        let (live, mut bytes) = (self.bucket.live()?, Vec::new());
        if self.pinned.get().is_some() || self.bucket.cache.is_some() {
            return Ok(bytes);
        }
        let _turn = live.turns.acquire().await;
        if let Some(mut reply) = self.ask_for_start(length).await?
            && let (version @ Version { has_ranges: true, size: Some(size), .. }, 0) =
                Version::of(&reply)
            && self.pinned.set(version).is_ok()
        {
            while (bytes.len() as u64) <= length
                && let Ok(Some(more)) = live.transport.receive(&mut reply).await
            {
                bytes.extend_from_slice(&more);
            }
            bytes.truncate(length.min(size) as usize);
        }
        Ok(bytes)
    }

    /// One try for a reply of the pinned version, with the offset at which its body begins.
    pub(super) async fn get(&self, range: Option<Range<u64>>) -> Result<(Response, u64), Failure> {
        let (pinned, wanted) =
            (self.version().await?, range.as_ref().map_or(0, |range| range.start));
        let reply = match self.request(range).await {
            Err(failure) if failure.status() == Some(416) => return Err(Failure::changed()),
            reply => reply?,
        };
        let (version, start) = Version::of(&reply);
        let differs_in_size = version.size.zip(pinned.size).is_some_and(|(now, then)| now != then);
        if version.tag != pinned.tag || differs_in_size {
            return Err(Failure::other_version(reply.headers()));
        }
        if start > wanted {
            return Err(Failure::Lasting(
                "the server sent another range than was asked for".into(),
            ));
        }
        Ok((reply, start))
    }

    /// Its place in the disk cache, if there is one and the server names a version.
    pub(super) async fn cached(&self) -> Result<Option<Entry>> {
        let Version { size, tag, .. } = self.version().await?;
        Ok(self.bucket.cache.as_ref().zip(tag.as_ref()).map(|(cache, tag)| {
            let name = format!("{:?}", (&self.bucket.endpoint, self.whole_url(), size, tag));
            cache.entry(xxh3_128(name.as_bytes()))
        }))
    }

    /// The bytes of `parts`, which are in order, through one request. Each has memory of its own.
    pub(super) async fn read(&self, parts: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (Some(first), Some(last)) = (parts.first(), parts.last()) else {
            return Ok(Vec::new());
        };
        let lengths = parts.iter().map(|part| (part.end - part.start) as usize);
        ensure_room(lengths.clone().sum())?;
        let mut buffers: Vec<_> = lengths.map(Vec::with_capacity).collect();
        let scatter = |at: u64, bytes: &[u8]| {
            let end = at + bytes.len() as u64;
            let done = parts.partition_point(|part| part.end <= at);
            for (part, buffer) in parts.iter().zip(&mut buffers).skip(done) {
                if part.start >= end {
                    break;
                }
                let shared = (part.start.max(at) - at) as usize..(part.end.min(end) - at) as usize;
                buffer.extend_from_slice(&bytes[shared]);
            }
        };
        match self.cached().await? {
            Some(entry) => self.through(entry, first.start..last.end, scatter).await?,
            None => self.transfer(first.start..last.end, scatter).await?,
        }
        Ok(buffers.into_iter().map(Bytes::from).collect())
    }

    /// Like `transfer`, for the whole pages around `range`. Only those not in the cache are fetched.
    async fn through(
        &self,
        entry: Entry,
        range: Range<u64>,
        mut deliver: impl FnMut(u64, &[u8]),
    ) -> Result<()> {
        let start = range.start / PAGE * PAGE;
        let end = range.end.next_multiple_of(PAGE).min(self.known_size().unwrap_or(u64::MAX));
        let reader = entry.clone();
        let (mut bytes, missing) = Task::blocking(move || {
            let mut bytes = memory::zeroed(end.saturating_sub(start) as usize)?;
            let missing = reader.fill(start, &mut bytes);
            Ok((bytes, missing))
        })?
        .await?;
        let place = |at: u64| (at - start) as usize;
        if missing.is_empty() {
            deliver(start, &bytes);
            return Ok(());
        }
        let insert = |at, part: &[u8]| bytes[place(at)..][..part.len()].copy_from_slice(part);
        self.transfer(missing.clone(), insert).await?;
        deliver(start, &bytes);
        let fetched = place(missing.start)..place(missing.end);
        entry.keep(missing.start, Bytes::from(bytes).slice(fetched), false).await
    }

    /// Gives `deliver` each byte of `range` once and in order, with its offset.
    async fn transfer(
        &self,
        mut range: Range<u64>,
        mut deliver: impl FnMut(u64, &[u8]),
    ) -> Result<()> {
        let (live, mut retry) = (self.bucket.live()?, self.retry());
        while !range.is_empty() {
            let before = range.start;
            let attempt = async {
                let _turn = live.turns.acquire().await;
                let (mut reply, mut at) = self.get(Some(range.clone())).await?;
                while !range.is_empty() {
                    let bytes = live.transport.receive(&mut reply).await?;
                    // Some servers cap the length of a range, which is no failure.
                    if bytes.is_none() && range.start > before {
                        break;
                    }
                    let bytes = bytes.ok_or(Failure::Outage("the reply was truncated".into()))?;
                    let (begin, end) = (at, at + bytes.len() as u64);
                    if end > range.start {
                        let new =
                            (range.start - begin) as usize..(end.min(range.end) - begin) as usize;
                        deliver(range.start, &bytes[new]);
                        range.start = end.min(range.end);
                    }
                    at = end;
                }
                Ok::<_, Failure>(())
            };
            let outcome = attempt.await;
            if range.start > before {
                retry.note_progress();
            }
            if let Err(failure) = outcome {
                retry.after(failure).await?;
            }
        }
        Ok(())
    }
}
