//! Where written bytes go: buffered, compressed, and visible only once they are whole.

mod backend;
mod behind;
mod compressor;
mod destination;
mod pending;
mod unnamed;

use std::sync::Arc;

pub use compressor::{compress, is_compressed};
pub use destination::{CallerSink, Destination, Target};
pub use pending::Pending;

use crate::{Error, Interrupt, Result};
use backend::Backend;
use compressor::Compressor;

const BUFFER_BYTES: usize = 1 << 20;

/// Dropping it discards all that can still be taken back.
pub struct Sink {
    pub url: Arc<str>,
    buffer: Vec<u8>,
    compressor: Option<Box<dyn Compressor>>,
    backend: Backend,
    overwrite: bool,
    interrupt: Interrupt,
}

impl Sink {
    pub fn open(target: &Target, overwrite: bool, interrupt: &Interrupt) -> Result<Sink> {
        let (url, backend) = (target.shown(), Backend::open(target, overwrite, interrupt)?);
        let compressor = compressor::for_name(&target.name())
            .map(|start| start(Vec::new()))
            .transpose()
            .map_err(|error| Error::write(&url, &error))?;
        Ok(Sink {
            url,
            buffer: Vec::new(),
            compressor,
            backend,
            overwrite,
            interrupt: interrupt.clone(),
        })
    }

    /// Whether writing so many bytes would only copy them.
    pub fn has_room(&self, bytes: usize) -> bool {
        !self.buffer.is_empty() && self.buffer.len() + bytes <= BUFFER_BYTES
    }

    /// Whenever bytes are passed on to a stream, the first time included, they end within `bytes`.
    /// So a stream that is given up ends within a record.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        if !self.has_room(bytes.len()) && !bytes.is_empty() {
            let count = match bytes.len() {
                length if length > BUFFER_BYTES => length - 1,
                _ => usize::from(!matches!(self.backend, Backend::Local(_))),
            };
            self.flush()?;
            self.pass_on(bytes.split_off(..count).unwrap_or_default())?;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    pub fn commit(self) -> Result<()> {
        let interrupt = self.interrupt.clone();
        self.finish()?.map_or(Ok(()), |pending| pending.commit(&interrupt).map(drop))
    }

    /// Ends a stream, or gives the file that has yet to be committed.
    pub fn finish(mut self) -> Result<Option<Pending>> {
        self.flush()?;
        if let Some(compressor) = self.compressor.take() {
            let rest = compressor.end().map_err(|error| Error::write(&self.url, &error))?;
            self.pass_on(&rest)?;
        }
        let content = self.backend.finish(&self.url, &self.interrupt)?;
        Ok(content.map(|content| Pending { url: self.url, content, overwrite: self.overwrite }))
    }

    fn flush(&mut self) -> Result<()> {
        if let (Backend::Local(file), None) = (&mut self.backend, &self.compressor)
            && self.buffer.len() >= BUFFER_BYTES / 2
        {
            return file.write_behind(&mut self.buffer).map_err(|e| Error::write(&self.url, &e));
        }
        let mut buffer = std::mem::take(&mut self.buffer);
        self.pass_on(&buffer)?;
        buffer.clear();
        self.buffer = buffer;
        Ok(())
    }

    fn pass_on(&mut self, bytes: &[u8]) -> Result<()> {
        let Sink { url, compressor, backend, interrupt, .. } = self;
        let Some(compressor) = compressor else { return backend.write(bytes, url, interrupt) };
        for part in bytes.chunks(BUFFER_BYTES) {
            interrupt.check()?;
            compressor.write_all(part).map_err(|error| Error::write(url, &error))?;
            backend.write(&std::mem::take(compressor.output()), url, interrupt)?;
        }
        Ok(())
    }
}
