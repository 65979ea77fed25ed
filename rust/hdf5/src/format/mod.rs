//! HDF5 as far as it is read here: where chunks lie, and what they hold. Its metadata is h5py's job.

pub mod cf;
pub mod dmrpp;
pub mod filters;
pub mod grid;
pub mod local_heap;
pub mod optimize;
pub mod selection;
pub mod shuffle;
pub mod superblock;
pub mod table;
