//! One window. Its place and its key are those of its first row.

use std::sync::{Arc, OnceLock};

use super::Geometry;
use super::tile::{Column, Tile};
use crate::error::{DataError, Place};
use crate::source::{Fetched, Names, Sample, Value, not_skippable};
use crate::{Error, Interrupt, Result};

pub struct Window {
    first_row: u64,
    pub geometry: Geometry,
    tile: Arc<Tile>,
    /// They are fetched only for what the tile cannot give.
    rows: OnceLock<Vec<Fetched>>,
}

impl Window {
    pub(super) fn new(tile: Arc<Tile>, first_row: u64, geometry: Geometry) -> Window {
        Window { first_row, geometry, tile, rows: OnceLock::new() }
    }

    pub(super) fn fetch_rows(&self, interrupt: &Interrupt) -> Result<Vec<Fetched>> {
        let Geometry { size, dilation, .. } = self.geometry;
        let ids = Vec::from_iter((0..size).map(|step| self.first_row + step * dilation));
        self.tile.source.fetch(&ids, &self.tile.names, interrupt).map_err(not_skippable)
    }

    /// The array of the name of this number, with the place of the window's first row in it.
    #[inline]
    pub fn column(&self, name: usize) -> Option<(&Column, u64)> {
        Some((self.tile.columns.get(name)?.as_ref()?, self.first_row - self.tile.first_row))
    }

    fn with_first_row<T: Default>(&self, ask: impl FnOnce(&Fetched) -> T) -> T {
        let fetched =
            self.tile.source.fetch(&[self.first_row], &self.tile.names, &Interrupt::never());
        fetched.map(|rows| ask(&rows[0])).unwrap_or_default()
    }

    pub fn row(&self, step: usize) -> Result<&dyn Sample> {
        if self.rows.get().is_none() {
            _ = self.rows.set(self.fetch_rows(&Interrupt::never())?);
        }
        let row = &self.rows.get().expect("they have been fetched")[step];
        row.as_deref().map_err(|loss| Error::Data(loss.clone()))
    }
}

impl Sample for Window {
    fn place(&self) -> Place {
        self.with_first_row(|row| {
            row.as_ref().map_or_else(|loss| loss.place.clone(), |own| own.place())
        })
    }

    fn key(&self) -> Vec<u8> {
        let of_loss = |loss: &DataError| loss.place.key.clone().unwrap_or_default();
        self.with_first_row(|row| row.as_ref().map_or_else(|loss| of_loss(loss), |own| own.key()))
    }

    fn stored_bytes(&self) -> u64 {
        self.tile.row_bytes.saturating_mul(self.geometry.step)
    }

    /// It has none of its own.
    fn values<'a>(&'a self, _: &Names, _: &mut [Option<Value<'a>>]) -> Result<(), DataError> {
        Ok(())
    }
}
