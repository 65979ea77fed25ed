//! A cursor over a shard's bytes that is the same for a map, a file and a stream.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};

use super::buffered_file::BufferedFile;
use super::mapped::Mapped;
use super::stream::Stream;
use super::{LocalFile, Seekable};
use crate::error::Place;
use crate::limits::{self, Exceeded};
use crate::runtime::memory::ensure_room;
use crate::{Error, Interrupt, Result};

/// What is asked of a stream at a time. It stays in the L2 cache.
const STREAM_AHEAD: usize = 256 << 10;

pub struct Input {
    url: Arc<str>,
    offset: u64,
    window: Window,
    is_decompressed: bool,
    interrupt: Option<Interrupt>,
    /// The shard, if it can seek.
    file: Option<Arc<dyn Seekable>>,
}

enum Window {
    /// `at` bytes of `whole` are consumed.
    Memory {
        whole: Bytes,
        at: usize,
    },
    Mapped(Mapped),
    File(BufferedFile),
    Stream(BufferedStream),
}

struct BufferedStream {
    /// `None` once it has failed.
    stream: Option<Stream>,
    /// Begins at the cursor. The first `filled` bytes are data, and the rest is room.
    buffer: BytesMut,
    filled: usize,
}

impl Input {
    fn new(url: Arc<str>, window: Window) -> Input {
        Input { is_decompressed: false, interrupt: None, file: None, url, offset: 0, window }
    }

    /// Over `bytes`, which lie at offset `base` of their shard.
    pub fn from_memory(url: Arc<str>, bytes: Bytes, base: u64) -> Input {
        Input { offset: base, ..Input::new(url, Window::Memory { whole: bytes, at: 0 }) }
    }

    /// `map` is all of `file`.
    pub fn from_map(file: Arc<LocalFile>, map: Bytes) -> Input {
        let window = Window::Mapped(Mapped::new(file.clone(), map));
        Input::new(file.url.clone(), window).of_file(Some(file))
    }

    /// No byte that was read after the file changed is given out.
    pub fn from_file(file: Arc<dyn Seekable>) -> Input {
        Input::over_file(file, false)
    }

    /// For a pass over all headers. It notices a change of the file only at its end, which spares a
    /// system call for each.
    pub fn for_scan(file: Arc<dyn Seekable>) -> Result<Input> {
        Ok(match file.stream_for_scan()? {
            Some(stream) => Input::from_stream(file.url().clone(), stream).of_file(Some(file)),
            None => Input::over_file(file, true),
        })
    }

    fn over_file(file: Arc<dyn Seekable>, is_scan: bool) -> Input {
        let window = Window::File(BufferedFile::new(file.clone(), is_scan));
        Input::new(file.url().clone(), window).of_file(Some(file))
    }

    pub fn from_stream(url: Arc<str>, stream: Stream) -> Input {
        let buffered = BufferedStream { stream: Some(stream), buffer: BytesMut::new(), filled: 0 };
        Input::new(url, Window::Stream(buffered))
    }

    /// Notes that these are the bytes of `file`.
    pub fn of_file(self, file: Option<Arc<dyn Seekable>>) -> Input {
        Input { file, ..self }
    }

    /// Lets a thread read a local file ahead, for a caller that has only this one open.
    pub fn with_read_ahead(mut self) -> Input {
        if let Window::File(file) = &mut self.window {
            file.may_use_thread = true;
        }
        self
    }

    /// Lets `interrupt` end a long pass over the bytes.
    pub fn interruptible(self, interrupt: &Interrupt) -> Input {
        Input { interrupt: Some(interrupt.clone()), ..self }
    }

    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone().unwrap_or_else(Interrupt::never)
    }

    pub fn check_interrupt(&self) -> Result<()> {
        self.interrupt.as_ref().map_or(Ok(()), Interrupt::check)
    }

    /// The output of the decompressor that `decompress` puts over this input.
    pub fn decompressed(self, decompress: fn(Input) -> io::Result<Stream>) -> Result<Input> {
        let (url, interrupt) = (self.url.clone(), self.interrupt.clone());
        let stream = decompress(self).map_err(|error| Error::read(&url, &error))?;
        Ok(Input { is_decompressed: true, interrupt, ..Input::from_stream(url, stream) })
    }

    /// Whether `take` may hold `count` bytes. More than the shard has is left for it to report.
    #[inline]
    pub fn may_take(&self, count: u64) -> Result<(), Exceeded> {
        if self.is_mapped() || self.remaining().is_some_and(|left| left < count) {
            return Ok(());
        }
        limits::RECORD_BYTES.check(count)?;
        if self.is_decompressed { limits::DECOMPRESSED_BYTES.check(count) } else { Ok(()) }
    }

    pub fn url(&self) -> &Arc<str> {
        &self.url
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn is_mapped(&self) -> bool {
        matches!(self.window, Window::Mapped(_))
    }

    /// The bytes left, where that is known.
    #[inline]
    pub fn remaining(&self) -> Option<u64> {
        match &self.window {
            Window::Memory { whole, at, .. } => Some((whole.len() - at) as u64),
            Window::Mapped(mapped) => Some(mapped.map.len() as u64 - self.offset),
            Window::File(file) => Some(file.remaining(self.offset)),
            Window::Stream(_) => None,
        }
    }

    pub fn file(&self) -> Option<&Arc<dyn Seekable>> {
        self.file.as_ref()
    }

    /// A second cursor at the start of the shard, if it can seek.
    pub fn reopen(&self) -> Option<Input> {
        match &self.window {
            Window::Mapped(mapped) => {
                Some(Input::from_map(mapped.file.clone(), mapped.map.clone()))
            }
            _ => self.file.clone().map(Input::from_file),
        }
    }

    /// All bytes at hand: at least `count`, unless the shard ends first.
    #[inline(always)]
    pub fn peek(&mut self, count: usize) -> Result<&[u8]> {
        match &mut self.window {
            Window::Memory { whole, at, .. } => Ok(&whole[*at..]),
            Window::Mapped(mapped) => mapped.peek(self.offset as usize, count),
            Window::File(file) => {
                if file.buffer.len() - file.at < count {
                    self.interrupt.as_ref().map_or(Ok(()), Interrupt::check)?;
                    file.fill(self.offset, count)?;
                }
                Ok(&file.buffer[file.at..])
            }
            Window::Stream(buffered) => {
                if buffered.filled < count {
                    buffered.fill(count, &self.url, self.offset, self.interrupt.as_ref())?;
                }
                Ok(&buffered.buffer[..buffered.filled])
            }
        }
    }

    /// Consumes `count` bytes that `peek` has shown.
    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        self.offset += count as u64;
        match &mut self.window {
            Window::Memory { at, .. } | Window::File(BufferedFile { at, .. }) => *at += count,
            Window::Mapped(mapped) => mapped.pass(self.offset as usize, count),
            Window::Stream(buffered) => {
                buffered.buffer.advance(count);
                buffered.filled -= count;
            }
        }
    }

    /// The next `count` bytes, without a copy. `None`, with nothing consumed, if there are fewer.
    #[inline(always)]
    pub fn take(&mut self, count: u64) -> Result<Option<Bytes>> {
        let Ok(count) = usize::try_from(count) else { return Ok(None) };
        let is_buffered = matches!(self.window, Window::File(_) | Window::Stream(_));
        if self.remaining().is_some_and(|left| left < count as u64)
            || is_buffered && self.peek(count)?.len() < count
        {
            return Ok(None);
        }
        self.offset += count as u64;
        Ok(Some(match &mut self.window {
            Window::Memory { whole, at } | Window::File(BufferedFile { buffer: whole, at, .. }) => {
                *at += count;
                whole.slice(*at - count..*at)
            }
            Window::Mapped(mapped) => {
                let end = self.offset as usize;
                mapped.pass(end, count);
                mapped.map.slice(end - count..end)
            }
            Window::Stream(buffered) => {
                buffered.filled -= count;
                buffered.buffer.split_to(count).freeze()
            }
        }))
    }

    /// Skips `count` bytes, unread where possible. `false` if the shard ends first.
    pub fn skip(&mut self, count: u64) -> Result<bool> {
        if let (Some(remaining), Window::Mapped(_)) = (self.remaining(), &self.window) {
            self.advance(count.min(remaining) as usize);
            return Ok(count <= remaining);
        }
        let mut left = count;
        loop {
            let step = left.min(self.peek(0)?.len() as u64);
            self.advance(step as usize);
            left -= step;
            if left == 0 {
                return Ok(true);
            }
            if let Some(remaining) = self.remaining() {
                if let Window::File(file) = &mut self.window {
                    file.jump(count);
                }
                self.offset += left.min(remaining);
                return Ok(left <= remaining);
            }
            if self.peek(1)?.is_empty() {
                return Ok(false);
            }
        }
    }
}

impl BufferedStream {
    #[inline(never)]
    fn fill(
        &mut self,
        count: usize,
        url: &Arc<str>,
        offset: u64,
        interrupt: Option<&Interrupt>,
    ) -> Result<()> {
        while self.filled < count {
            interrupt.map_or(Ok(()), Interrupt::check)?;
            let Some(stream) = &mut self.stream else { break };
            if self.buffer.len() == self.filled {
                // `count` is untrusted, so room grows only as fast as data arrives.
                let room = (count - self.filled).min(self.filled).max(STREAM_AHEAD);
                let length = self.filled + room;
                if length > self.buffer.capacity() {
                    // It may double its capacity.
                    ensure_room(length.max(2 * self.buffer.capacity()))?;
                }
                self.buffer.resize(length, 0);
            }
            match stream.read(&mut self.buffer[self.filled..]) {
                Ok(0) => break,
                Ok(got) => self.filled += got,
                Err(error) => {
                    let end = offset + self.filled as u64;
                    (self.stream, self.filled) = (None, 0);
                    return Err(stream_error(error, url, end));
                }
            }
        }
        Ok(())
    }
}

/// A failure of the source comes wrapped. Any other is a decompressor's complaint.
fn stream_error(error: io::Error, url: &Arc<str>, offset: u64) -> Error {
    error.downcast::<Error>().unwrap_or_else(|error| {
        let cause = match error.kind() {
            io::ErrorKind::UnexpectedEof => "the compressed data is truncated".to_owned(),
            _ => format!("the compressed data is corrupt ({error})"),
        };
        Place::at(url, offset).blame(format!("{cause}; fetch the shard again")).into()
    })
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = io::BufRead::fill_buf(self)?.read(buffer)?;
        self.advance(count);
        Ok(count)
    }
}

impl io::BufRead for Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1).map_err(io::Error::other)
    }

    fn consume(&mut self, count: usize) {
        self.advance(count);
    }
}
