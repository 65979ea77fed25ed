//! Whole objects that are read once, such as images: one request for each, and many at a time.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::Object;
use super::failure::{Failure, is_missing_object};
use super::runtime::{Task, wait};
use crate::runtime::memory::reserve;
use crate::storage::ranges::{TAIL_BYTES, WORTH_A_REQUEST};
use crate::{Error, Interrupt, Result, limits};

/// Why a file gives no bytes, although its storage works.
pub enum Unreadable {
    /// With the error for a caller that knows it should be there.
    Missing(Error),
    /// It has at least so many bytes, which is beyond [`limits::RECORD_BYTES`].
    TooLarge(u64),
}

pub type Contents = Result<Bytes, Unreadable>;

/// A request that is under way until this is dropped.
pub struct Pending<T>(Task<T>);

impl<T> Pending<T> {
    pub fn wait(self, interrupt: &Interrupt) -> Result<T> {
        wait(self.0, interrupt)
    }
}

impl Object {
    /// One of more than `max_bytes` may lose its middle, as a local file does.
    pub fn begin_read(self: &Arc<Self>, max_bytes: Option<u64>) -> Result<Pending<Contents>> {
        let object = self.clone();
        let read = async move {
            let contents = match max_bytes {
                Some(max_bytes) => object.ends(max_bytes).await,
                None => object.contents().await,
            };
            match contents {
                Err(error) if is_missing_object(&error) => Ok(Err(Unreadable::Missing(error))),
                outcome => outcome,
            }
        };
        Task::spawn(read).map(Pending)
    }

    /// Asks for its size, which is `None` if it is missing or the server does not tell.
    pub fn begin_size(self: &Arc<Self>) -> Result<Pending<Option<u64>>> {
        let object = self.clone();
        let ask = async move {
            if let Some(size) = object.known_size() {
                return Ok(Some(size));
            }
            match object.version().await {
                Err(error) if is_missing_object(&error) => Ok(None),
                version => Ok(version?.size),
            }
        };
        Task::spawn(ask).map(Pending)
    }

    async fn ends(&self, max_bytes: u64) -> Result<Contents> {
        let head = self.pin_with_start(max_bytes).await?;
        let version = self.version().await?;
        let Some(size) = version.size.filter(|&size| version.has_ranges && !is_too_large(size))
        else {
            return self.contents().await;
        };
        let middle = if size > max_bytes + WORTH_A_REQUEST {
            max_bytes - TAIL_BYTES..size - TAIL_BYTES
        } else {
            size..size
        };
        let known = head.len().min(middle.start as usize);
        let rest = [known as u64..middle.start, middle.end..size]
            .into_iter()
            .filter(|own| !own.is_empty());
        let rest = try_join_all(rest.map(|own| async move { self.read(&[own]).await })).await?;
        let parts = [&head[..known]].into_iter().chain(rest.iter().flatten().map(|own| &own[..]));
        Ok(Ok(Vec::from_iter(parts).concat().into()))
    }

    async fn contents(&self) -> Result<Contents> {
        // The disk cache holds versions, so it takes a look-up to find an object there.
        if self.bucket.cache.is_some() {
            let version = self.version().await?;
            match version.size.filter(|_| version.has_ranges) {
                Some(0) => return Ok(Ok(Bytes::new())),
                Some(size) if is_too_large(size) => return Ok(Err(Unreadable::TooLarge(size))),
                Some(size) => {
                    return Ok(Ok(self.read(std::slice::from_ref(&(0..size))).await?.remove(0)));
                }
                None => {}
            }
        }
        self.retry().until_done(|| self.download()).await
    }

    /// One try. Each starts at the first byte, so two versions are never joined.
    async fn download(&self) -> Result<Contents, Failure> {
        let live = self.bucket.live()?;
        let _turn = live.turns.acquire().await;
        let (mut reply, mut body) = (self.request(None).await?, Vec::new());
        if reply.status() == http::StatusCode::PARTIAL_CONTENT {
            return Err(Failure::Lasting("the server sent a range, and not the whole file".into()));
        }
        let announced = reply.content_length().unwrap_or(0);
        if is_too_large(announced) {
            return Ok(Err(Unreadable::TooLarge(announced)));
        }
        reserve(&mut body, announced as usize).map_err(Error::from)?;
        while let Some(bytes) = live.transport.receive(&mut reply).await? {
            let size = (body.len() + bytes.len()) as u64;
            if is_too_large(size) {
                return Ok(Err(Unreadable::TooLarge(size)));
            }
            reserve(&mut body, bytes.len()).map_err(Error::from)?;
            body.extend_from_slice(&bytes);
        }
        Ok(Ok(body.into()))
    }
}

fn is_too_large(size: u64) -> bool {
    limits::RECORD_BYTES.check(size).is_err()
}
