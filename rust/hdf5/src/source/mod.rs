//! HDF5 files, local or remote: their tables, selections of their datasets, and rows as samples.

mod allowed;
mod array;
mod check;
mod column;
mod detect;
mod file;
mod heap;
mod pages;
mod read;
mod rechunk;
mod rows;
mod scatter;
mod staleness;
mod store;

pub use array::{Array, ChunkCache};
pub use column::Variable;
pub use detect::is_hdf5;
pub use file::{File, Hdf5Options, Origin, TableMode};
pub use read::Reading;
pub use rows::Rows;
