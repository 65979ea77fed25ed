//! Moves through one scan of a progressive JPEG, across its restart intervals.

use std::ops::Range;

use super::bands::Band;
use crate::bits::Cursor;
use crate::blocks::{Block, block_at};
use crate::header::{Header, ScanHeader};
use crate::kernels::{Kernels, Pair};
use crate::tables::DcTable;
use crate::unstuff::Unstuffed;
use crate::{Result, Unsupported, require};

/// One row of a channel's blocks.
#[derive(Default)]
pub struct BlockRow {
    /// For each block, the places whose coefficients are not zero.
    masks: Vec<u64>,
    /// The blocks in the region's columns.
    columns: Range<usize>,
    /// The same, or none while the row lies above the region.
    kept: Range<usize>,
    /// Their coefficients, and room for the last one's view.
    pairs: Vec<Pair>,
}

impl BlockRow {
    pub fn prepare(&mut self, blocks: usize, columns: Range<usize>) {
        self.masks.resize(blocks, 0);
        // An image that failed midway leaves coefficients behind.
        self.pairs.clear();
        self.pairs.resize(columns.len().div_ceil(2) + 1, bytemuck::Zeroable::zeroed());
        self.columns = columns;
    }

    pub fn begin(&mut self, is_kept: bool) {
        self.masks.fill(0);
        self.kept = if is_kept { self.columns.clone() } else { 0..0 };
    }

    pub fn coefficients(&mut self) -> &mut [Pair] {
        &mut self.pairs[..self.columns.len().div_ceil(2)]
    }
}

pub struct Scan {
    reader: Reader,
    /// Its units across and down: MCUs, or blocks if it has one channel.
    units: (usize, usize),
    /// For each row of units in an MCU row, the [`BlockRow`] of a unit's first block.
    rows: Range<usize>,
    kind: Kind,
}

enum Kind {
    Dc(DcScan),
    Ac { band: Box<Band>, refines: bool },
}

struct DcScan {
    /// A unit's blocks in turn.
    blocks: Vec<DcBlock>,
    /// One for each of the scan's channels, or none if it refines.
    tables: Vec<DcTable>,
    shift: u8,
}

struct DcBlock {
    /// Among the scan's channels.
    channel: usize,
    /// After the unit's first row of blocks.
    row: usize,
    /// Which of how many blocks that the unit has in this row.
    column: usize,
    across: usize,
}

#[derive(Clone, Copy)]
struct Reader {
    cursor: Cursor,
    /// The restart interval that the cursor is in, the units that each has, and those that are left.
    interval: usize,
    length: usize,
    left: usize,
    /// How many of the next blocks get no new AC coefficient.
    empty_blocks: u32,
    predictions: [i16; 3],
}

impl Scan {
    /// Its intervals are the last in `data`, from `interval` on.
    pub fn new(
        frame: &Header,
        scan: &ScanHeader,
        data: &Unstuffed,
        interval: usize,
    ) -> Result<Scan> {
        let ((across, down), [high, shift]) = (frame.sampling, scan.bits);
        let first_row = |channel: usize| if channel == 0 { 0 } else { down + channel - 1 };
        let (first, is_interleaved) = (&scan.components[0], scan.components.len() > 1);
        // Alone, luma leaves out the blocks that only fill its last MCUs.
        let (units, rows) = match first.channel {
            _ if is_interleaved => (frame.mcus(), 0..1),
            0 => ((frame.width.div_ceil(8), frame.height.div_ceil(8)), 0..down),
            channel => (frame.mcus(), first_row(channel)..first_row(channel) + 1),
        };
        let kind = if scan.band[0] > 0 {
            let band = Band::new(first.ac.ok_or(Unsupported)?, scan.band, shift, high > 0)?;
            Kind::Ac { band: Box::new(band), refines: high > 0 }
        } else {
            let blocks = scan.components.iter().enumerate().flat_map(|(channel, own)| {
                let (across, down) =
                    if is_interleaved && own.channel == 0 { (across, down) } else { (1, 1) };
                let top = if is_interleaved { first_row(own.channel) } else { 0 };
                (0..across * down).map(move |n| DcBlock {
                    channel,
                    row: top + n / across,
                    column: n % across,
                    across,
                })
            });
            let coded = scan.components.iter().filter(|_| high == 0);
            let tables = coded.map(|own| DcTable::new(own.dc.ok_or(Unsupported)?));
            Kind::Dc(DcScan {
                blocks: blocks.collect(),
                tables: tables.collect::<Result<_>>()?,
                shift,
            })
        };
        let length = scan.interval_length(units.0 * units.1);
        require(data.intervals() - interval == (units.0 * units.1).div_ceil(length))?;
        Ok(Scan { reader: Reader::at(data, interval, length), units, rows, kind })
    }

    /// Reads its part of MCU row `row`.
    pub fn read(
        &mut self,
        kernels: impl Kernels,
        data: &Unstuffed,
        row: usize,
        blocks: &mut [BlockRow],
    ) -> Result<()> {
        let (reader, (across, down)) = (&mut self.reader, self.units);
        for first in self.rows.clone().take(down - row * self.rows.len()) {
            let blocks = &mut blocks[first..];
            match &self.kind {
                Kind::Dc(scan) => kernels.run(
                    #[inline(always)]
                    || reader.dc_row(data, scan, across, blocks),
                ),
                Kind::Ac { band, refines: false } => {
                    reader.ac_row::<false>(kernels, data, band, across, &mut blocks[0])
                }
                Kind::Ac { band, refines: true } => {
                    reader.ac_row::<true>(kernels, data, band, across, &mut blocks[0])
                }
            }?;
        }
        data.check(reader.interval, reader.cursor)
    }
}

impl Reader {
    fn at(data: &Unstuffed, interval: usize, length: usize) -> Reader {
        let cursor = data.start_of(interval);
        Reader { cursor, interval, length, left: length, empty_blocks: 0, predictions: [0; 3] }
    }

    #[inline(always)]
    fn begin_unit(&mut self, data: &Unstuffed) -> Result<()> {
        if self.left == 0 {
            data.check(self.interval, self.cursor)?;
            *self = Reader::at(data, self.interval + 1, self.length);
        }
        self.left -= 1;
        Ok(())
    }

    #[inline(always)]
    fn dc_row(
        &mut self,
        data: &Unstuffed,
        scan: &DcScan,
        units: usize,
        rows: &mut [BlockRow],
    ) -> Result<()> {
        let mut own = *self;
        for unit in 0..units {
            own.begin_unit(data)?;
            for &DcBlock { channel, row, column, across } in &scan.blocks {
                let prediction = &mut own.predictions[channel];
                let value = own.cursor.block(
                    data.bytes(),
                    #[inline(always)]
                    |bits| match scan.tables.get(channel) {
                        Some(table) => {
                            // libjpeg's sum is wider, and it is an error if that overflows.
                            *prediction =
                                prediction.checked_add(bits.dc(table)?).ok_or(Unsupported)?;
                            Ok(*prediction)
                        }
                        None => {
                            bits.refill();
                            Ok(bits.take(1) as i16)
                        }
                    },
                )?;
                let (BlockRow { kept, pairs, .. }, column) =
                    (&mut rows[row], unit * across + column);
                if kept.contains(&column) {
                    block_at(pairs, column - kept.start)?[0] |= value << scan.shift;
                }
            }
        }
        *self = own;
        Ok(())
    }

    fn ac_row<const REFINES: bool>(
        &mut self,
        kernels: impl Kernels,
        data: &Unstuffed,
        band: &Band,
        blocks: usize,
        BlockRow { masks, kept, pairs, .. }: &mut BlockRow,
    ) -> Result<()> {
        let (before, rest) = masks[..blocks].split_at_mut(kept.start.min(blocks));
        let (within, after) = rest.split_at_mut(kept.len().min(rest.len()));
        self.ac_blocks::<REFINES, false>(kernels, data, band, before, pairs)?;
        self.ac_blocks::<REFINES, true>(kernels, data, band, within, pairs)?;
        self.ac_blocks::<REFINES, false>(kernels, data, band, after, pairs)
    }

    fn ac_blocks<const REFINES: bool, const KEEP: bool>(
        &mut self,
        kernels: impl Kernels,
        data: &Unstuffed,
        band: &Band,
        masks: &mut [u64],
        pairs: &mut [Pair],
    ) -> Result<()> {
        kernels.run(
            #[inline(always)]
            || {
                let (mut own, bytes) = (*self, data.bytes());
                for (number, mask) in masks.iter_mut().enumerate() {
                    own.begin_unit(data)?;
                    let block: &mut Block = block_at(pairs, if KEEP { number } else { 0 })?;
                    let empty = own.empty_blocks;
                    own.empty_blocks = own.cursor.block(
                        bytes,
                        #[inline(always)]
                        |bits| match (empty, REFINES) {
                            (0, false) => band.read::<KEEP>(bits, mask, block),
                            (0, true) => band.refine::<KEEP>(bits, mask, block),
                            (_, false) => Ok(empty - 1),
                            (_, true) => {
                                band.refine_known::<KEEP>(bits, *mask, block);
                                Ok(empty - 1)
                            }
                        },
                    )?;
                }
                *self = own;
                Ok(())
            },
        )
    }
}
