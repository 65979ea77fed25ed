//! features.json, as a flat list of what an Example holds.
//!
//! A feature is written in one of three forms. The present one is a protobuf message, whose key
//! tells the kind: `{"tensor": {...}}`. The oldest is `{"type": CLASS, "content": {...}}`. The one
//! between has `type`, and a message as its `content`, whose kind is in `proto_cls`.

use serde::Deserialize;
use serde_json::Value as Json;

use super::folder::{INFO, corrupt};
use super::info::{Info, integer, read_json, text};
use super::tensor::{Encoding, Length, Tensor};
use crate::array::DType;
use crate::error::Quoted;
use crate::storage::Location;
use crate::{Error, Interrupt, Result};

pub const FEATURES: &str = "features.json";
const MAX_DEPTH: usize = 64;

pub struct Feature {
    /// With slashes between the keys of nested dicts.
    pub name: String,
    /// Its name in the Example.
    pub stored: String,
    pub content: Content,
    pub label: Option<Label>,
}

pub enum Content {
    /// Such as text or encoded images.
    Strings,
    Tensor(Tensor),
    /// Of a class whose stored form is unknown. It may have any features below it.
    Custom,
    /// It cannot be read, for this reason.
    Refused(String),
}

/// What a ClassLabel has beyond its numbers.
pub struct Label {
    /// The start of the name of its file of class names.
    pub stem: String,
    pub classes: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Dict,
    Sequence,
    Tensor,
    ClassLabel,
    Boxes,
    Strings,
    Video,
    Translation,
}

/// Each kind's key in a message, and the names of its message type and its classes.
const KINDS: [(Kind, &str, &[&str]); 10] = [
    (Kind::Dict, "featuresDict", &["FeaturesDict"]),
    (Kind::Sequence, "sequence", &["Sequence", "Dataset"]),
    (Kind::Tensor, "tensor", &["TensorFeature", "Tensor", "Scalar"]),
    (Kind::Tensor, "audio", &["AudioFeature", "Audio"]),
    (Kind::ClassLabel, "classLabel", &["ClassLabel"]),
    (Kind::Boxes, "boundingBox", &["BoundingBoxFeature", "BBoxFeature"]),
    (Kind::Strings, "text", &["TextFeature", "Text"]),
    (Kind::Strings, "image", &["ImageFeature", "Image", "LabeledImage"]),
    (Kind::Video, "video", &["VideoFeature", "Video"]),
    (
        Kind::Translation,
        "translation",
        &["TranslationFeature", "Translation", "TranslationVariableLanguages"],
    ),
];

/// `None` for a folder from before TFDS described its features.
pub fn read(folder: &Location, info: &Info, interrupt: &Interrupt) -> Result<Option<Vec<Feature>>> {
    let file = folder.join(FEATURES);
    let Some(json) = read_json(&file, interrupt)? else {
        let cause = format!("no such file; copy it from where {INFO} came from");
        let missing = Error::NotFound(format!("{}: {cause}", file.shown()));
        return if info.promises_features() { Err(missing) } else { Ok(None) };
    };
    let mut features = Vec::new();
    flatten(&json, Parents::default(), &mut features).map_err(|cause| corrupt(&file, cause))?;
    Ok(Some(features))
}

/// The dicts and sequences that a feature lies in.
#[derive(Clone, Default)]
struct Parents {
    keys: Vec<String>,
    lengths: Vec<Length>,
}

impl Parents {
    fn with_key(&self, key: &str) -> Parents {
        Parents { keys: [&self.keys[..], &[key.into()]].concat(), ..self.clone() }
    }

    fn with_length(&self, length: Length) -> Parents {
        Parents { lengths: [&self.lengths[..], &[length]].concat(), ..self.clone() }
    }

    fn blame(&self, cause: &str) -> String {
        match self.keys.join("/") {
            name if name.is_empty() => format!("the outermost feature {cause}"),
            name => format!("the feature {} {cause}", Quoted(name.as_bytes())),
        }
    }
}

/// A feature in any of the forms.
struct Node<'a> {
    /// `None` for a class of the dataset's own.
    kind: Option<Kind>,
    class: &'a str,
    content: Json,
    is_message: bool,
}

impl<'a> Node<'a> {
    fn parse(json: &'a Json) -> Option<Node<'a>> {
        let last_part = |name: &'a str| name.rsplit('.').next().unwrap_or(name);
        let class = last_part(text(&json["pythonClassName"]).or(text(&json["type"]))?);
        if let Some(&(kind, key, _)) = KINDS.iter().find(|(_, key, _)| json[key].is_object()) {
            let content = json[key].clone();
            return Some(Node { kind: Some(kind), class, content, is_message: true });
        }
        let message = text(&json["proto_cls"]).map(last_part);
        let content = match json.get("content").or(json["jsonFeature"].get("json"))? {
            Json::String(text) => serde_json::from_str(text).ok()?,
            content => content.clone(),
        };
        let known = KINDS.iter().find(|(.., names)| names.contains(&message.unwrap_or(class)));
        Some(Node {
            kind: known.map(|known| known.0),
            class,
            content,
            is_message: message.is_some(),
        })
    }
}

fn flatten(json: &Json, parents: Parents, out: &mut Vec<Feature>) -> Result<(), String> {
    if parents.keys.len() + parents.lengths.len() > MAX_DEPTH {
        return Err(parents.blame("is nested too deeply"));
    }
    let malformed = || parents.blame("is not described as TFDS describes one");
    let Node { kind, class, content, is_message } = Node::parse(json).ok_or_else(malformed)?;
    match kind {
        Some(Kind::Dict) => {
            let children = if is_message { &content["features"] } else { &content };
            for (key, child) in children.as_object().into_iter().flatten() {
                flatten(child, parents.with_key(key), out)?;
            }
        }
        Some(Kind::Sequence) => {
            let length = length(&content["length"]).ok_or_else(malformed)?;
            flatten(&content["feature"], parents.with_length(length), out)?;
        }
        Some(Kind::Tensor) => add(&parents, tensor(&content).ok_or_else(malformed)?, out),
        Some(Kind::Boxes) => add(&parents, plain(DType::Float32, vec![Some(4)]), out),
        Some(Kind::ClassLabel) => {
            let first = out.len();
            add(&parents, plain(DType::Int64, Vec::new()), out);
            let classes = integer(content.get("numClasses").unwrap_or(&content["num_classes"]));
            let keys = Vec::from_iter(parents.keys.iter().map(|key| key.replace('/', ".")));
            let classes = classes.and_then(|classes| classes.try_into().ok());
            out[first].label = Some(Label { stem: keys.join("-"), classes });
        }
        Some(Kind::Strings) if content["dtype"] == "float32" => {
            let (shape, encoding) = (vec![None, None, Some(1)], Encoding::Png);
            let tensor = Tensor {
                dtype: DType::Float32,
                shape,
                encoding,
                sequence: None,
                shape_feature: None,
            };
            add(&parents, Content::Tensor(tensor), out)
        }
        Some(Kind::Strings) => add(&parents, Content::Strings, out),
        Some(Kind::Video) => add(&parents.with_length(None), Content::Strings, out),
        Some(Kind::Translation)
            if content["variableLanguagesPerExample"] == true
                || class == "TranslationVariableLanguages" =>
        {
            for key in ["language", "translation"] {
                add(&parents.with_length(None).with_key(key), Content::Strings, out);
            }
        }
        Some(Kind::Translation) => {
            for language in content["languages"].as_array().into_iter().flatten() {
                add(
                    &parents.with_key(text(language).ok_or_else(malformed)?),
                    Content::Strings,
                    out,
                );
            }
        }
        None => add(&parents, Content::Custom, out),
    }
    Ok(())
}

fn plain(dtype: DType, shape: Vec<Length>) -> Content {
    let (encoding, sequence, shape_feature) = (Encoding::None, None, None);
    Content::Tensor(Tensor { dtype, shape, encoding, sequence, shape_feature })
}

fn tensor(json: &Json) -> Option<Content> {
    let is_audio_file = json["lazyDecode"] == true || json["lazy_decode"] == true;
    let (Ok(dtype), false) = (DType::deserialize(json.get("dtype")?), is_audio_file) else {
        return Some(Content::Strings);
    };
    let lengths = json["shape"].as_array().or(json["shape"]["dimensions"].as_array());
    let shape = lengths.into_iter().flatten().map(length).collect::<Option<_>>()?;
    let encoding = match &text(&json["encoding"]).unwrap_or("none").to_lowercase()[..] {
        "none" => Encoding::None,
        "bytes" => Encoding::Bytes,
        "zlib" => Encoding::Zlib,
        other => {
            let encoding = Quoted(other.as_bytes());
            return Some(Content::Refused(format!("has the unknown encoding {encoding}")));
        }
    };
    Some(Content::Tensor(Tensor { dtype, shape, encoding, sequence: None, shape_feature: None }))
}

/// `None` if it is malformed.
fn length(json: &Json) -> Option<Length> {
    match if json.is_null() { -1 } else { integer(json)? } {
        -1 => Some(None),
        length => length.try_into().ok().map(Some),
    }
}

/// Adds a feature that has no others in it, and then the parts that TFDS stores it in.
fn add(parents: &Parents, mut content: Content, out: &mut Vec<Feature>) {
    let mut push = |name: String, stored, content| {
        out.push(Feature { name, stored, content, label: None });
    };
    let name = parents.keys.join("/");
    let (sequence, flat) = match parents.lengths[..] {
        _ if matches!(content, Content::Custom) => return push(name.clone(), name, content),
        [] => (None, ""),
        [length] => (Some(length), ""),
        _ => (Some(None), "/ragged_flat_values"),
    };
    let (mut stored, mut shapes) = (name.clone(), None);
    if let Content::Tensor(tensor) = &mut content {
        let unknown = tensor.shape.iter().filter(|length| length.is_none()).count();
        tensor.sequence = sequence;
        if tensor.encoding == Encoding::None && unknown + usize::from(sequence == Some(None)) > 1 {
            let cause = "has several axes of unknown length, and its shape is not stored; \
                         prepare it with Tensor(encoding=\"bytes\")";
            content = Content::Refused(cause.into());
        } else if unknown > 1 && tensor.encoding != Encoding::Png {
            stored += "/value";
            tensor.shape_feature = Some(format!("{name}/shape{flat}"));
            let shape = sequence.into_iter().chain([Some(tensor.shape.len())]).collect();
            shapes = Some(plain(DType::Int32, shape));
        }
    }
    if !flat.is_empty() {
        let (values, lengths) = (format!("{name}{flat}"), format!("{name}/ragged_row_lengths_0"));
        let cause = format!(
            "is a sequence of sequences, which no field can hold; read {} and {} with ragged=True",
            Quoted(values.as_bytes()),
            Quoted(lengths.as_bytes())
        );
        push(name.clone(), name.clone(), Content::Refused(cause));
    }
    push(format!("{name}{flat}"), format!("{stored}{flat}"), content);
    for level in 0..parents.lengths.len().saturating_sub(1) {
        let below = |name| format!("{name}/ragged_row_lengths_{level}");
        push(below(&name), below(&stored), plain(DType::Int64, vec![None]));
    }
    if let Some(shapes) = shapes {
        push(format!("{name}/shape{flat}"), format!("{name}/shape{flat}"), shapes);
    }
}
