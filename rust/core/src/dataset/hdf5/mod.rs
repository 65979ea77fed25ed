//! HDF5 files, local or remote: their tables, selections of their datasets, and rows as samples.

mod allowed;
mod array;
mod evidence;
mod file;
mod pages;
mod read;
mod rows;
mod scatter;
mod store;

pub use array::{Array, ChunkCache};
pub use file::{File, Options, Origin, TableMode, is_hdf5};
pub use read::Reading;
pub use rows::Rows;
