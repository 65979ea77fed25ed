//! Arrow's record batches as a table: in memory, or in an IPC file.

mod batches;
mod ipc;

pub use arrow_array::ffi_stream::RecordBatchStreamReader;
pub use batches::Batches;
pub use ipc::IpcFile;

use std::ops::Range;

use arrow_array::RecordBatch;

use crate::format::column::{Column, Path};

/// `rows` count within `batch`, which has the columns that `paths` begin with.
fn columns(batch: &RecordBatch, rows: Range<u64>, paths: &[Path]) -> Vec<Column> {
    let column = |path: &Path| {
        let array = batch.column_by_name(&path[0]).expect("the schema has it");
        let array = array.slice(rows.start as usize, (rows.end - rows.start) as usize);
        Column::of_arrow(&array).within(&path[1..])
    };
    paths.iter().map(column).collect()
}
