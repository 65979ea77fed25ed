//! Tells what bytes are by their start. Shards are told by their headers' checksums instead.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signature {
    Jpeg,
    Png,
    Webp,
    Gif,
    Bmp,
    Tiff,
    /// PBM, PGM or PPM.
    Pnm,
    Avif,
    Heif,
    Jxl,
    Jpeg2000,
    Wav,
    Flac,
    /// Or anything else behind an ID3 tag.
    Mp3,
    Ogg,
    /// MP4 and the like.
    Video,
    Npy,
    Hdf5,
    Dmrpp,
    Parquet,
    /// Arrow's IPC format.
    Arrow,
    /// Or any other Riegeli file.
    ArrayRecord,
    Zip,
    Gzip,
    Zlib,
    Zstd,
    Bzip2,
    Xz,
    Json,
    Html,
    Xml,
    GitLfs,
}

impl Signature {
    pub fn of(head: &[u8]) -> Option<Signature> {
        Some(match *head {
            [0xff, 0xd8, ..] => Signature::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Signature::Png,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Signature::Webp,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..]
            | [b'R', b'F', b'6', b'4', _, _, _, _, b'W', b'A', b'V', b'E', ..] => Signature::Wav,
            [b'f', b'L', b'a', b'C', ..] => Signature::Flac,
            [b'I', b'D', b'3', 2..=4, 0, ..]
            | [0xff, 0xe2 | 0xe3 | 0xf2 | 0xf3 | 0xfa | 0xfb, 0x10..0xf0, ..] => Signature::Mp3,
            [b'O', b'g', b'g', b'S', 0, ..] => Signature::Ogg,
            [b'G', b'I', b'F', b'8', ..] => Signature::Gif,
            [b'B', b'M', ..] => Signature::Bmp,
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Signature::Tiff,
            [b'P', b'1'..=b'6', b' ' | b'\t' | b'\n' | b'\r' | b'#', ..] => Signature::Pnm,
            [0xff, 0x0a, ..] | [0, 0, 0, 12, b'J', b'X', b'L', b' ', ..] => Signature::Jxl,
            [0xff, 0x4f, 0xff, 0x51, ..] | [0, 0, 0, 12, b'j', b'P', b' ', b' ', ..] => {
                Signature::Jpeg2000
            }
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Signature::Npy,
            [0x89, b'H', b'D', b'F', b'\r', b'\n', ..] => Signature::Hdf5,
            [b'P', b'A', b'R', b'1', 0x15, ..] => Signature::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', ..]
            | [0xff, 0xff, 0xff, 0xff, _, _, _, 0, 4..=32, 0, 0, 0, ..] => Signature::Arrow,
            [0x83, 0xaf, 0x70, 0xd1, 0x0d, 0x88, 0x4a, 0x3f, ..] => Signature::ArrayRecord,
            [b'P', b'K', 3, 4, ..] => Signature::Zip,
            [0x1f, 0x8b, 8, ..] => Signature::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Signature::Zstd,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Signature::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Signature::Xz,
            [method, flags, ..]
                if method & 0x8f == 8
                    && flags & 0x20 == 0
                    && u16::from_be_bytes([method, flags]).is_multiple_of(31) =>
            {
                Signature::Zlib
            }
            [0, 0, 0, length, b'f', b't', b'y', b'p', ..] => {
                Signature::of_brands(&head[..head.len().min(length.into())])
            }
            _ => return Signature::of_text(super::without_bom(&head[..head.len().min(1024)])),
        })
    }

    pub fn is_image(self) -> bool {
        use Signature::*;
        matches!(self, Jpeg | Png | Webp | Gif | Bmp | Tiff | Pnm | Avif | Heif | Jxl | Jpeg2000)
    }

    pub fn is_audio(self) -> bool {
        matches!(self, Signature::Wav | Signature::Flac | Signature::Mp3 | Signature::Ogg)
    }

    /// By the first box of an ISO media file.
    fn of_brands(first: &[u8]) -> Signature {
        let has =
            |brands: &[&[u8; 4]]| first.as_chunks().0.iter().any(|brand| brands.contains(&brand));
        match (has(&[b"avif", b"avis"]), has(&[b"heic", b"heix", b"mif1"])) {
            (true, _) => Signature::Avif,
            (_, true) => Signature::Heif,
            _ => Signature::Video,
        }
    }

    fn of_text(head: &[u8]) -> Option<Signature> {
        let text = head.trim_ascii_start().to_ascii_lowercase();
        Some(match text.first()? {
            // The high bytes of a TFRecord's length are zero.
            _ if text.iter().take(64).any(|&byte| byte == 0) => return None,
            b'{' | b'[' => Signature::Json,
            _ if text.starts_with(b"<!doctype html") || text.starts_with(b"<html") => {
                Signature::Html
            }
            b'<' if memchr::memmem::find(&text, b"xmlns:dmrpp").is_some() => Signature::Dmrpp,
            b'<' => Signature::Xml,
            _ if text.starts_with(b"version https://git-lfs") => Signature::GitLfs,
            _ => return None,
        })
    }
}

/// The suffixes of JPEGs, which all make the field `jpg`.
pub const JPEG_SUFFIXES: [&str; 4] = ["jpg", "jpeg", "jpe", "jfif"];
/// Those of all images that can be decoded.
pub const IMAGE_SUFFIXES: [&str; 20] = [
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pbm",
    "pnm", "avif", "heic", "heif", "jxl", "jp2", "j2k",
];

/// Those of audio files, whether or not they can be decoded.
pub const AUDIO_SUFFIXES: [&str; 11] =
    ["wav", "wave", "flac", "mp3", "ogg", "oga", "opus", "m4a", "aac", "aif", "aiff"];

/// The format of a file whose suffix is one of Parquet's or Arrow's.
pub fn table_named(name: impl AsRef<std::path::Path>) -> Option<Signature> {
    match name.as_ref().extension()?.to_ascii_lowercase().to_str()? {
        "parquet" | "parq" | "pq" => Some(Signature::Parquet),
        "arrow" | "arrows" | "feather" | "ipc" => Some(Signature::Arrow),
        _ => None,
    }
}
