//! What `shardline.hdf5.optimize` has the core decide and encode.

use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shardline_core::options;
use shardline_hdf5::format::dmrpp;
use shardline_hdf5::format::optimize::tiling::Shape;
use shardline_hdf5::format::optimize::{GOOD_CHUNK_BYTES, Plan, paging};
use shardline_hdf5::format::table::Node;

use crate::buffers::copy_of;
use crate::error::OrRaise;
use crate::hdf5::Hdf5Array;
use crate::interpreter::{in_python, signals};

/// Each has its start and end.
type Spans = Vec<(u64, u64)>;

fn ranges(spans: Spans) -> Vec<Range<u64>> {
    spans.into_iter().map(|(start, end)| start..end).collect()
}

fn spans(ranges: Vec<Range<u64>>) -> Spans {
    ranges.into_iter().map(|range| (range.start, range.end)).collect()
}

#[pyclass(frozen, module = "shardline._native")]
pub struct Hdf5Plan(Plan);

#[pymethods]
impl Hdf5Plan {
    #[new]
    fn new(facts: &str, written: &Bound<PyAny>) -> PyResult<Self> {
        let list = || in_python(|_| written.call0()?.extract());
        let plan = || Plan::new(options::parse(facts)?, list);
        plan().map(Hdf5Plan).or_raise(written.py())
    }

    #[getter]
    fn route(&self) -> String {
        serde_json::json!(self.0.route).as_str().unwrap_or_default().into()
    }

    /// Those of its chunks, if they change.
    #[getter]
    fn new_sides(&self) -> Option<&Shape> {
        self.0.sides.as_ref().filter(|_| self.0.is_rechunked())
    }

    fn blocks(&self) -> Vec<Spans> {
        self.0.blocks().into_iter().map(spans).collect()
    }

    /// The position, bytes and mask of each new chunk in `block`.
    fn encode<'py>(
        &self,
        py: Python<'py>,
        source: &Hdf5Array,
        block: Spans,
        levels: Vec<i32>,
        threads: usize,
    ) -> PyResult<Vec<(Shape, Bound<'py, PyBytes>, u32)>> {
        let chunks = py.detach(|| {
            let interrupt = signals();
            let how = source.reading(threads, &interrupt);
            source.array.rechunk(&self.0, ranges(block), &levels, &how)
        });
        let chunks = chunks.or_raise(py)?.into_iter();
        chunks.map(|(position, bytes, mask)| Ok((position, copy_of(py, &bytes)?, mask))).collect()
    }

    /// The sizes of a page, which is `page` if that is given, and of the user block.
    #[staticmethod]
    fn file_layout(
        plans: Vec<PyRef<Hdf5Plan>>,
        metadata_bytes: u64,
        table_bytes: u64,
        page: Option<u64>,
    ) -> (u64, u64) {
        let plans: Vec<_> = plans.iter().map(|plan| &plan.0).collect();
        let page = page.unwrap_or_else(|| paging::page_bytes(metadata_bytes, &plans));
        (page, paging::user_block_bytes(table_bytes, metadata_bytes, &plans, page))
    }

    /// The least and the most.
    #[staticmethod]
    fn good_chunk_bytes() -> (u64, u64) {
        GOOD_CHUNK_BYTES.into_inner()
    }
}

#[pyfunction]
pub fn metadata_ranges(reads: Spans, page: u64) -> Spans {
    spans(paging::metadata_ranges(ranges(reads), page))
}

#[pyfunction]
pub fn merged_reads(reads: Spans, gap: u64) -> Spans {
    spans(shardline_core::storage::ranges::cover(ranges(reads), |end| end + gap))
}

#[pyfunction]
pub fn write_dmrpp(
    py: Python,
    nodes: &str,
    name: &str,
    file_bytes: u64,
    metadata: Vec<(u64, Vec<u8>)>,
) -> PyResult<String> {
    let nodes: Vec<Node> = options::parse(nodes).or_raise(py)?;
    Ok(dmrpp::write(&nodes, name, file_bytes, &metadata))
}
