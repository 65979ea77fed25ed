//! `shardline._native`: conversions between Python and the core, and nothing else.

mod arrays;
mod batch;
mod buffers;
mod contents;
mod dataset;
mod decode_images;
mod destination;
mod error;
mod exclusive;
mod field;
mod file_object;
mod files;
mod folder;
mod hdf5;
mod hdf5_optimize;
mod ids;
mod interpreter;
mod iterable;
mod limits;
mod loader;
mod objects;
mod pack;
mod parse_example;
mod pillow;
mod read_any;
mod read_tar;
mod read_tfrecord;
mod reader;
mod remote;
mod samples;
mod scheduler;
mod sources;
mod storable;
mod strings;
mod table;
mod terminal;
mod text;
mod tfds;
mod transform;
mod values;
mod verify;
mod warm_up;
mod webdataset;
mod writer;

use pyo3::prelude::*;

// Every class is frozen, and keeps what changes behind a lock of its own.
#[pymodule(gil_used = false)]
mod _native {
    use pyo3::prelude::*;
    use pyo3::types::PyDict;
    use shardline_core::format::signature::Signature;
    use shardline_core::{image, suggest};

    #[pymodule_export]
    use crate::{
        arrays::open_arrays,
        buffers::{Memory, View},
        contents::{
            array_layout, audio_info, audio_suffixes, encode_wav, is_example, saved_arrays,
            unpacked,
        },
        dataset::{Data, hash_keys, held_out, held_out_by_key, write_dali_index, write_index},
        decode_images::{ImageDecoder, crop_boxes, decode_images},
        destination::{read_file, upload_file, write_file},
        field::{Field, check_augmentation, check_crop},
        files::with_files,
        folder::{is_remote_folder, open_files, open_folder, open_paths},
        hdf5::{Hdf5Array, Hdf5File, is_hdf5, open_hdf5_rows},
        hdf5_optimize::{Hdf5Plan, merged_reads, metadata_ranges, write_dmrpp},
        ids::Ids,
        interpreter::prepare_exit,
        iterable::open_iterables,
        limits::swap_limits,
        loader::{Loader, Loop},
        pack::Pack,
        parse_example::{parse_example, parse_sequence_example},
        read_any::AnyReader,
        read_tar::TarReader,
        read_tfrecord::TFRecordReader,
        remote::Remote,
        scheduler::in_order,
        sources::Sources,
        table::{RowReader, open_arrow, table_format},
        terminal::{ProgressBar, printable, set_command_line, set_progress_lines, term},
        text::open_text,
        tfds::{find_tfds, open_tfds},
        transform::{Parts, Transform, format_in, marked_upright},
        verify::{Checksums, KeySet, accept_shards, check_npy, list_shards, shard_names},
        webdataset::{ByteStream, RunReader},
        writer::Writer,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::interpreter::follow_forks(module.py())?;
        _ = image::fallback::FALLBACK.set(crate::pillow::decode);
        crate::warm_up::warm_up(module.py())
    }

    #[pyfunction]
    fn cores() -> usize {
        shardline_core::runtime::process::cores()
    }

    /// What `head` is the start of, in lower case, or nothing.
    #[pyfunction]
    fn signature(head: &[u8]) -> String {
        Signature::of(head).map_or(String::new(), |kind| format!("{kind:?}").to_lowercase())
    }

    #[pyfunction]
    fn nearest(given: &str, choices: Vec<String>) -> Option<String> {
        suggest::nearest(given, choices.iter().map(String::as_str)).map(String::from)
    }

    #[pyfunction]
    fn build_info(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let info = PyDict::new(py);
        info.set_item("version", env!("CARGO_PKG_VERSION"))?;
        info.set_item("debug", cfg!(debug_assertions))?;
        info.set_item("jpeg_kernels", image::jpeg_kernels())?;
        info.set_item("resize_kernels", image::resize_kernels())?;
        info.set_item("crc_kernels", shardline_core::format::tfrecord::crc_kernels())?;
        info.set_item("libjpeg_turbo", image::TURBO_VERSION)?;
        info.set_item("libjpeg_turbo_simd", image::TURBO_HAS_SIMD)?;
        Ok(info)
    }
}
