//! HDF5 files, local or remote: their tables, selections of their datasets, and rows as samples.

mod allowed;
mod array;
mod evidence;
mod file;
mod pages;
mod read;
mod rechunk;
mod rows;
mod scatter;
mod signs;
mod store;

pub use array::{Array, ChunkCache};
pub use file::{File, Options, Origin, TableMode};
pub use read::Reading;
pub use rows::Rows;
pub use signs::is_hdf5;
