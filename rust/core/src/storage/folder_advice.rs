//! For a folder that was given as a source: what is in it, and how to load that.

use std::collections::BTreeMap;

use crate::error::Printable;
use crate::format::signature::{AUDIO_SUFFIXES, IMAGE_SUFFIXES};
use crate::wording::Term;

/// So many of its files tell enough.
pub const FILES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Lines,
    Csv,
    Audio,
    Images,
    Shards,
}

/// `files` are paths within `folder`.
pub fn advice(folder: &str, files: impl Iterator<Item = String>) -> String {
    let (folder, mut found, mut is_tfds) = (folder.trim_end_matches('/'), BTreeMap::new(), false);
    for path in files {
        let name = path.rsplit('/').next().unwrap_or_default();
        is_tfds |= name == "features.json";
        if let Some((kind, pattern)) = kind_of(name).filter(|_| !name.starts_with('.')) {
            let pattern = "*/".repeat(path.matches('/').count()) + &pattern;
            *found.entry((kind, pattern)).or_insert(0) += 1;
        }
    }
    let Some(((kind, pattern), _)) = found.iter().max_by_key(|&((kind, _), count)| (kind, count))
    else {
        return format!(
            "{} is a folder, and has no shards, tables or images",
            Printable(folder.as_bytes())
        );
    };
    let (all, pack) = (format!("\"{folder}/{pattern}\""), "pack them with shardline pack");
    let name_them = format!("name them, as in {all}");
    let (what, python, command) = match kind {
        Kind::Shards if is_tfds => {
            ("TFDS's shards", format!("read it with sl.Tfds(\"{folder}\")"), &*name_them)
        }
        Kind::Shards => ("shards", name_them.clone(), &*name_them),
        Kind::Images => ("images", format!("read it with sl.Folder(\"{folder}\")"), pack),
        Kind::Audio => ("audio files", format!("read it with sl.Folder(\"{folder}\")"), pack),
        Kind::Csv => {
            ("CSV files", format!("read them with sl.Csv({all})"), "read them with sl.Csv")
        }
        Kind::Lines => {
            ("text files", format!("read them with sl.Lines({all})"), "read them with sl.Lines")
        }
    };
    let message = format!("{folder} is a folder of {what}; {}", Term(&python, command));
    Printable(message.as_bytes()).to_string()
}

/// With a pattern for files like it.
fn kind_of(name: &str) -> Option<(Kind, String)> {
    const PACKINGS: [&str; 4] = [".gz", ".zst", ".bz2", ".xz"];
    let plain = PACKINGS.iter().find_map(|own| name.strip_suffix(own)).unwrap_or(name);
    let (stem, suffix) = plain.rsplit_once('.').unwrap_or((plain, ""));
    let kind = match &*suffix.to_ascii_lowercase() {
        "tar" | "tgz" | "parquet" | "arrow" | "feather" | "h5" | "hdf5" | "nc" => Kind::Shards,
        "tfrecord" | "tfrecords" | "tfrec" | "record" => Kind::Shards,
        own if own.starts_with("tfrecord") => return Some((Kind::Shards, "*.tfrecord*".into())),
        "" if stem.contains("-of-") => return Some((Kind::Shards, "*-of-*".into())),
        "csv" | "tsv" => Kind::Csv,
        "jsonl" | "ndjson" | "txt" => Kind::Lines,
        own if IMAGE_SUFFIXES.contains(&own) => Kind::Images,
        own if AUDIO_SUFFIXES.contains(&own) => Kind::Audio,
        _ => return None,
    };
    Some((kind, format!("*{}", &name[stem.len()..])))
}
