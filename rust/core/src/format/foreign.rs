//! What has ended up where a shard should be, and what reads that.

use super::signature::Signature;
use super::tensors::{Container, is_pickle};
use super::without_bom;
use crate::error::Quoted;

const IMAGES: &str = "read images with sl.Folder, or pack them with `shardline pack`";

pub fn wrong_format(head: &[u8]) -> Option<String> {
    let image = |kind: &str| Some(format!("a {kind} image; {IMAGES}"));
    let what = match (Signature::of(head), head) {
        (_, [b'S', b'L', b'I', b'N', b'D', b'E', b'X', 0, ..]) => {
            "one of shardline's index files; name the shards alone"
        }
        (_, [b'C', b'D', b'F', 1 | 2 | 5, ..]) => {
            "classic netCDF; `nccopy -k nc4` converts it for shardline.hdf5"
        }
        (
            _,
            [0xff, 0xfe, 1..=255, 0, 1..=255, 0, ..] | [0xfe, 0xff, 0, 1..=255, 0, 1..=255, ..],
        ) => "UTF-16 text; read it with sl.Csv or sl.Lines",
        _ if is_pickle(head) => "a pickle; load it yourself, and pass its arrays to sl.Arrays",
        // A TFRecord's length can begin with the first two bytes alone.
        (Some(Signature::Jpeg), [_, _, 0xff, 0xdb | 0xe0..=0xef, ..]) => return image("JPEG"),
        (Some(Signature::Png), _) => return image("PNG"),
        (Some(Signature::Webp), _) => return image("WebP"),
        (Some(Signature::Gif), _) => return image("GIF"),
        (Some(Signature::Tiff), [_, _, _, _, a, b, c, d, ..]) if a | b | c | d != 0 => {
            return image("TIFF");
        }
        // A TFRecord's length can begin as an MP3 frame does.
        (Some(own), [..=0xfe, ..] | [_, _, _, 1..=255, ..]) if own.is_audio() => {
            "an audio file; read such files with sl.Folder, or pack them with `shardline pack`"
        }
        (Some(Signature::Npy), _) => {
            "a .npy array; read it with sl.Arrays(x=np.load(path, mmap_mode=\"r\"))"
        }
        (Some(Signature::Hdf5 | Signature::Dmrpp), _) => {
            "an HDF5 file; read it with shardline.hdf5"
        }
        (Some(Signature::Parquet), _) => {
            "a Parquet file, which a Loader or Dataset reads from a path or URL that ends in .parquet, among others of its kind"
        }
        (Some(Signature::Arrow), _) => {
            "an Arrow file, which a Loader or Dataset reads from a path or URL that ends in .arrow, among others of its kind"
        }
        (Some(Signature::ArrayRecord), _) => {
            "an ArrayRecord file; in TFDS, prepare the data with file_format=\"tfrecord\""
        }
        (Some(Signature::Zip), _) if has_npy_first(head) => {
            "a zip archive of arrays; read it with sl.Arrays(**np.load(path))"
        }
        (Some(Signature::Zip), _) => "a zip archive; unpack it for sl.Folder, or repack it as tar",
        (Some(Signature::Json), _) => {
            "JSON; read a document on each line with sl.Lines, pass one whole list of dicts as json.load gives it, or narrow the pattern, as in *.tar"
        }
        (Some(Signature::Html), _) => "an HTML page; the download may need a login",
        (Some(Signature::Xml), _) => "an XML document, perhaps a server's error message",
        (Some(Signature::GitLfs), _) => "a Git LFS pointer; run `git lfs pull`",
        _ if Container::of(head) == Some(Container::Safetensors) && head.get(9) == Some(&b'"') => {
            "a safetensors file; load it yourself, and pass its arrays to sl.Arrays"
        }
        _ => return text(head),
    };
    Some(what.into())
}

fn has_npy_first(zip: &[u8]) -> bool {
    memchr::memmem::find(&zip[..zip.len().min(300)], b".npy").is_some()
}

fn text(head: &[u8]) -> Option<String> {
    let start = without_bom(&head[..head.len().min(1024)]);
    let is_control = |byte: &u8| *byte < b' ' && !byte.is_ascii_whitespace() && *byte != 0x1b;
    // A tar that is cut within its first name is text too.
    if !start.contains(&b'\n') || start.iter().any(is_control) {
        return None;
    }
    let count = |line: &[u8], mark: &u8| line.iter().filter(|&byte| byte == mark).count();
    let mut lines = start.split(|&byte| byte == b'\n');
    let (first, second) = (lines.next()?, lines.next()?);
    let is_table =
        b",;\t".iter().any(|mark| (1..=count(second, mark)).contains(&count(first, mark)));
    let (what, reader) = if is_table { ("a CSV table", "sl.Csv") } else { ("text", "sl.Lines") };
    Some(format!("{what} that {}; read it with {reader}", beginning(first)))
}

pub const SHOWN_BYTES: usize = 32;

pub fn beginning(head: &[u8]) -> String {
    let start = &head[..head.len().min(SHOWN_BYTES)];
    let end = start.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 1);
    format!("begins with {}", Quoted(&start[..end.min(start.len())]))
}
