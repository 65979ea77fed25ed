//! Record batches that another library holds in memory, or has mapped.

use std::ops::Range;

use arrow_array::{RecordBatch, RecordBatchReader};
use xxhash_rust::xxh3::Xxh3;

use super::columns;
use crate::format::column::{Path, Schema};
use crate::source::table::{Part, Reader, Span, TableFile, overlapping};
use crate::{Error, Interrupt, Result};

const PROBED_ROWS: u64 = 32;

pub struct Batches {
    schema: Schema,
    /// Each with its rows. None is empty.
    batches: Vec<(Range<u64>, RecordBatch)>,
    /// Of some rows, which are all that is looked at: a hash, and the mean size.
    hash: u64,
    row_bytes: u64,
}

impl Batches {
    pub fn new(stream: impl RecordBatchReader) -> Result<Batches> {
        let (schema, mut batches, mut count) = (Schema::from(&*stream.schema()), Vec::new(), 0);
        for batch in stream {
            let batch = batch
                .map_err(|error| Error::invalid(format!("the Arrow stream failed: {error}")))?;
            let rows = count..count + batch.num_rows() as u64;
            count = rows.end;
            batches.extend((!rows.is_empty()).then_some((rows, batch)));
        }
        let (mut hash, mut bytes, probed) = (Xxh3::new(), 0, count.min(PROBED_ROWS));
        let paths: Vec<_> = schema.columns.iter().map(|(name, _)| vec![name.clone()]).collect();
        for row in (0..probed).map(|n| n * count / probed) {
            let (own, batch) = &batches[batches.partition_point(|(own, _)| own.end <= row)];
            for column in columns(batch, row - own.start..row - own.start + 1, &paths) {
                bytes += column.bytes_in(0..1) as u64;
                column.each_part(0..1, &mut |part| hash.update(part));
            }
        }
        Ok(Batches { schema, batches, hash: hash.digest(), row_bytes: bytes / probed.max(1) })
    }
}

impl TableFile for Batches {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn rows(&self) -> u64 {
        self.batches.last().map_or(0, |(rows, _)| rows.end)
    }

    fn spans(&self) -> Vec<Span> {
        self.batches.iter().map(|(rows, _)| Span::whole(rows.end - rows.start)).collect()
    }

    fn decoded_bytes(&self) -> u64 {
        self.row_bytes.saturating_mul(self.rows())
    }

    fn hash(&self) -> u64 {
        self.hash
    }

    fn memory(&self) -> u64 {
        0
    }

    fn read(
        &self,
        rows: Range<u64>,
        paths: &[Path],
        _: &mut Reader,
        _: &Interrupt,
    ) -> Result<Vec<Part>> {
        let parts = overlapping(&self.batches, |(rows, _)| rows.clone(), rows).map(
            |((own, batch), rows)| {
                let columns =
                    Ok(columns(batch, rows.start - own.start..rows.end - own.start, paths));
                Part { rows, columns }
            },
        );
        Ok(parts.collect())
    }
}
