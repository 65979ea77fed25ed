//! Where written bytes go: buffered, compressed, and visible only once they are whole.

mod compressor;
mod destination;
mod outlet;
mod unnamed;

use std::sync::Arc;

pub use compressor::is_compressed;
pub use destination::{CallerSink, Destination, Target};

use super::{Interrupt, LocalFile};
use crate::{Error, Result};
use compressor::Compressor;
use outlet::Outlet;

const BUFFER_BYTES: usize = 256 << 10;

/// Dropping it discards all that can still be taken back.
pub struct Sink {
    pub url: Arc<str>,
    buffer: Vec<u8>,
    compressor: Option<Box<dyn Compressor>>,
    outlet: Outlet,
    interrupt: Interrupt,
}

impl Sink {
    pub fn open(target: &Target, overwrite: bool, interrupt: &Interrupt) -> Result<Sink> {
        let (url, outlet) = (target.shown(), Outlet::open(target, overwrite, interrupt)?);
        let compressor = compressor::for_name(&target.name())
            .map(|start| start(Vec::new()))
            .transpose()
            .map_err(|error| Error::write(&url, &error))?;
        Ok(Sink { url, buffer: Vec::new(), compressor, outlet, interrupt: interrupt.clone() })
    }

    /// Whether writing so many bytes would only copy them.
    pub fn has_room(&self, bytes: usize) -> bool {
        !self.buffer.is_empty() && self.buffer.len() + bytes <= BUFFER_BYTES
    }

    /// Whenever bytes are passed on, the first time included, they end within `bytes`. So a stream
    /// that is given up ends within a record.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        if !self.has_room(bytes.len()) && !bytes.is_empty() {
            let count = if bytes.len() > BUFFER_BYTES { bytes.len() - 1 } else { 1 };
            self.flush()?;
            self.pass_on(bytes.split_off(..count).unwrap_or_default())?;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Gives the written bytes, if they were gathered in a file.
    pub fn commit(mut self) -> Result<Option<LocalFile>> {
        self.flush()?;
        if let Some(compressor) = self.compressor.take() {
            let rest = compressor.end().map_err(|error| Error::write(&self.url, &error))?;
            self.pass_on(&rest)?;
        }
        self.outlet.commit(&self.url, &self.interrupt)
    }

    fn flush(&mut self) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        self.pass_on(&buffer)?;
        buffer.clear();
        self.buffer = buffer;
        Ok(())
    }

    fn pass_on(&mut self, bytes: &[u8]) -> Result<()> {
        let Sink { url, compressor, outlet, interrupt, .. } = self;
        let Some(compressor) = compressor else { return outlet.write(bytes, url, interrupt) };
        for part in bytes.chunks(BUFFER_BYTES) {
            interrupt.check()?;
            compressor.write_all(part).map_err(|error| Error::write(url, &error))?;
            outlet.write(&std::mem::take(compressor.output()), url, interrupt)?;
        }
        Ok(())
    }
}
