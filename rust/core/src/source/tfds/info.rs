//! dataset_info.json: the splits, and the names and lengths of their shards.

use std::sync::Arc;

use serde_json::Value as Json;

use super::folder::{self, INFO, corrupt};
use crate::error::{Printable, Quoted};
use crate::format::without_bom;
use crate::storage::Location;
use crate::{Error, Interrupt, Result};

const DEFAULT_TEMPLATE: &str = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}";
const MIN_DIGITS: usize = 5;

pub struct Info {
    /// The folder's.
    url: Arc<str>,
    json: Json,
    pub splits: Vec<Split>,
}

pub struct Split {
    pub name: String,
    /// The number of each shard's first sample, and then the count.
    pub bounds: Vec<u64>,
    template: String,
}

impl Info {
    pub fn read(folder: &Location, interrupt: &Interrupt) -> Result<Info> {
        let file = folder.join(INFO);
        let missing = || Error::NotFound(format!("{}: no such file", file.shown()));
        let json = read_json(&file, interrupt)?.ok_or_else(missing)?;
        let splits = json["splits"].as_array().filter(|splits| !splits.is_empty());
        let splits = splits.ok_or_else(|| corrupt(&file, "it lists no splits"))?;
        let splits = splits.iter().map(Split::parse).collect::<Result<_, _>>();
        let splits = splits.map_err(|cause| corrupt(&file, cause))?;
        let info = Info { url: folder.shown(), json, splits };
        info.check_format().map(|()| info)
    }

    /// An error of the caller's, about this folder.
    pub fn invalid(&self, cause: String) -> Error {
        Error::invalid(format!("{}: {cause}", Printable(self.url.as_bytes())))
    }

    fn check_format(&self) -> Result<()> {
        let mut others = self.json["alternativeFileFormats"].as_array().into_iter().flatten();
        let format = match text(&self.json["fileFormat"]) {
            None | Some("tfrecord") => return Ok(()),
            _ if others.any(|other| other == "tfrecord") => return Ok(()),
            Some("array_record") => "ArrayRecord".into(),
            Some("parquet") => "Parquet with serialized Examples in one column".into(),
            Some(other) => Quoted(other.as_bytes()).to_string(),
        };
        Err(self.invalid(format!(
            "its file format is {format}, and Tfds reads only TFRecord; prepare it with \
             file_format=\"tfrecord\", or convert it with `tfds convert_format`"
        )))
    }

    /// The versions of TFDS that note the file format also write features.json.
    pub fn promises_features(&self) -> bool {
        text(&self.json["fileFormat"]).is_some()
    }

    /// The name of the feature that `as_supervised=True` gives as the target.
    pub fn supervised_target(&self) -> Option<&str> {
        let keys = &self.json["supervisedKeys"];
        text(&keys["tuple"]["items"][1]["featureKey"]).or(text(&keys["output"]))
    }

    pub fn shard(&self, folder: &Location, split: &Split, number: usize) -> Result<Location> {
        let count = split.bounds.len() - 1;
        let digits = count.to_string().len().max(MIN_DIGITS);
        let (index, total) = (format!("{number:0digits$}"), format!("{count:0digits$}"));
        let wrong = |cause| {
            let template = Quoted(split.template.as_bytes());
            corrupt(&folder.join(INFO), format!("its filepathTemplate {template} {cause}"))
        };
        let (mut path, mut rest, mut is_numbered) = (String::new(), &split.template[..], false);
        while let Some((before, after)) = rest.split_once('{') {
            let (variable, after) = after.split_once('}').ok_or_else(|| wrong("lacks a brace"))?;
            is_numbered |= variable.starts_with("SHARD_");
            path += before;
            match variable {
                "DATASET" => path += text(&self.json["name"]).unwrap_or_default(),
                "SPLIT" => path += &split.name,
                "FILEFORMAT" => path += "tfrecord",
                "SHARD_INDEX" => path += &index,
                "NUM_SHARDS" => path += &total,
                "SHARD_X_OF_Y" => path += &format!("{index}-of-{total}"),
                _ => return Err(wrong("has an unknown variable")),
            }
            rest = after;
        }
        if count > 1 && !is_numbered {
            return Err(wrong("gives all shards the same name"));
        }
        folder::within(folder, &(path + rest), INFO)
    }
}

impl Split {
    fn parse(json: &Json) -> Result<Split, String> {
        let name = text(&json["name"]).ok_or("a split has no name")?;
        let (shown, mut bounds) = (Quoted(name.as_bytes()), vec![0u64]);
        let wrong = || format!("the shardLengths of the split {shown} are not counts of samples");
        match &json["shardLengths"] {
            Json::Array(lengths) => {
                for length in lengths {
                    let length = integer(length).and_then(|length| u64::try_from(length).ok());
                    let end =
                        length.and_then(|length| length.checked_add(bounds[bounds.len() - 1]));
                    bounds.push(end.ok_or_else(wrong)?);
                }
            }
            Json::Null if integer(&json["numShards"]).unwrap_or(0) == 0 => {}
            Json::Null => {
                return Err(format!(
                    "the split {shown} has no shardLengths, as in folders of TFDS 1; prepare it \
                     again, or read its shards with Dataset"
                ));
            }
            _ => return Err(wrong()),
        }
        let template = text(&json["filepathTemplate"]).unwrap_or(DEFAULT_TEMPLATE).into();
        Ok(Split { name: name.into(), bounds, template })
    }

    pub fn count(&self) -> u64 {
        self.bounds[self.bounds.len() - 1]
    }
}

pub fn read_json(file: &Location, interrupt: &Interrupt) -> Result<Option<Json>> {
    let json =
        folder::read(file, interrupt)?.map(|text| serde_json::from_slice(without_bom(&text)));
    json.transpose().map_err(|error| corrupt(file, format!("it is not valid JSON: {error}")))
}

/// Protobuf's JSON has 64-bit integers as strings.
pub fn integer(json: &Json) -> Option<i64> {
    json.as_i64().or_else(|| json.as_str()?.parse().ok())
}

/// To protobuf, an empty string is one that is not set.
pub fn text(json: &Json) -> Option<&str> {
    json.as_str().filter(|text| !text.is_empty())
}
