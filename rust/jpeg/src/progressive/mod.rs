//! Decodes all the scans of a progressive JPEG side by side, one row of MCUs at a time.
//!
//! Each scan has a cursor of its own, so no more than one row's coefficients is ever held, and every
//! scan stops after the region's last row.

mod bands;
mod scan;

use std::ops::Range;

use crate::header::{Header, ScanHeader};
use crate::kernels::{Kernels, Pair};
use crate::unstuff::Unstuffed;
use crate::{Result, require};
use scan::{BlockRow, Scan};

#[derive(Default)]
pub struct Progressive {
    scans: Vec<Scan>,
    /// Those of an MCU row: luma's from the top, then each chroma's.
    rows: [BlockRow; 4],
    next_row: usize,
}

impl Progressive {
    /// For the MCUs in `columns`. With `only_dc`, the AC scans are left unread.
    pub fn prepare(
        &mut self,
        kernels: impl Kernels,
        header: &Header,
        data: &mut Unstuffed,
        columns: &Range<usize>,
        only_dc: bool,
    ) -> Result<()> {
        (self.next_row, self.scans) = (0, Vec::new());
        // For each channel and place, the lowest bit that has been given.
        let mut lowest = [[None; 64]; 3];
        let (mut scans, mut scan) = (header.later_scans(), Some(header.first_scan.clone()));
        for _ in 0..header.max_scans {
            let Some(own) = scan else { break };
            follow(&own, &mut lowest)?;
            let (first_interval, is_read) = (data.intervals(), own.band[0] == 0 || !only_dc);
            let rest = data.append(kernels, own.data, |_| is_read)?;
            if is_read {
                self.scans.push(Scan::new(header, &own, data, first_interval)?);
            }
            scan = scans.next(rest)?;
        }
        // libjpeg guesses at coefficients that are incomplete.
        let is_complete =
            lowest[..header.channels].as_flattened().iter().all(|&bit| bit == Some(0));
        let (across, down) = header.sampling;
        for (number, row) in self.rows.iter_mut().enumerate().take(down + header.channels - 1) {
            let blocks = if number < down { across } else { 1 };
            row.prepare(header.mcus().0 * blocks, columns.start * blocks..columns.end * blocks);
        }
        require(scan.is_none() && is_complete)
    }

    /// Decodes MCU row `row`, which must lie after the last. The coefficients of that must be zero again.
    pub fn read(&mut self, kernels: impl Kernels, data: &Unstuffed, row: usize) -> Result<()> {
        for passed in self.next_row..=row {
            self.rows.iter_mut().for_each(|blocks| blocks.begin(passed == row));
            for scan in &mut self.scans {
                scan.read(kernels, data, passed, &mut self.rows)?;
            }
        }
        self.next_row = row + 1;
        Ok(())
    }

    /// Those of one row of blocks.
    pub fn coefficients(&mut self, number: usize) -> &mut [Pair] {
        self.rows[number].coefficients()
    }
}

/// Fails unless the scan gives the next bits of its coefficients, DC before AC.
fn follow(scan: &ScanHeader, lowest: &mut [[Option<u8>; 64]; 3]) -> Result<()> {
    let ([first, last], [high, low]) = (scan.band.map(usize::from), scan.bits);
    let is_band = if first == 0 {
        last == 0
    } else {
        first <= last && last < 64 && scan.components.len() == 1
    };
    require(is_band && low <= 13 && (high == 0 || high == low + 1))?;
    for component in &scan.components {
        let own = &mut lowest[component.channel];
        require(first == 0 || own[0].is_some())?;
        for bit in &mut own[first..=last] {
            require(bit.replace(low) == (high > 0).then_some(high))?;
        }
    }
    Ok(())
}
