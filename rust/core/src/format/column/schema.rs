//! The names and nesting of a table's columns, and which of them a field's name means.

use std::sync::Arc;

use crate::format::json::{self, JsonValue};

/// A column's name, and then a field's name for each struct on the way into it.
pub type Path = Vec<Arc<str>>;

/// For each column of class numbers, its name and those of the classes.
pub type Classes = Vec<(String, Vec<String>)>;

#[derive(Clone)]
pub enum Type {
    Plain,
    /// With the name of the type, or of the codec.
    Unsupported(String),
    List(Box<Type>),
    Struct(Vec<(Arc<str>, Type)>),
}

#[derive(Clone, Default)]
pub struct Schema {
    pub columns: Vec<(Arc<str>, Type)>,
    pub classes: Classes,
}

impl Schema {
    /// `features` is the metadata that Hugging Face's `datasets` keeps under the key `huggingface`.
    pub fn new(columns: Vec<(Arc<str>, Type)>, features: Option<&str>) -> Schema {
        let (mut classes, path) = (Classes::new(), ["info".into(), "features".into()]);
        if let Some(Ok(Some(features))) = features.map(|text| json::find(text.as_bytes(), &path)) {
            find_classes("", &features, &mut classes);
        }
        let mut schema = Schema { columns, classes: Classes::new() };
        classes.retain(|(name, _)| schema.find(name.as_bytes()).is_some());
        schema.classes = classes;
        schema
    }

    /// Dots lead into structs, and `*`, which may be left out, into lists.
    pub fn find(&self, name: &[u8]) -> Option<(Path, &Type)> {
        among(&self.columns, std::str::from_utf8(name).ok()?)
    }

    /// Every column, and every field within one.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.columns.iter().for_each(|(name, own)| own.add_names(name.to_string(), &mut names));
        names
    }
}

/// A name may have dots of its own, so the longest that fits is taken.
fn among<'a>(fields: &'a [(Arc<str>, Type)], name: &str) -> Option<(Path, &'a Type)> {
    let found = fields.iter().rev().filter_map(|(own, kind)| {
        let (inner, found) = kind.find(name.strip_prefix(&**own)?)?;
        Some(([vec![own.clone()], inner].concat(), found))
    });
    found.max_by_key(|(path, _)| path[0].len())
}

impl Type {
    fn find(&self, rest: &str) -> Option<(Path, &Type)> {
        match self {
            _ if rest.is_empty() => Some((Path::new(), self)),
            Type::List(items) => items.find(rest.strip_prefix(".*").unwrap_or(rest)),
            Type::Struct(fields) => among(fields, rest.strip_prefix('.')?),
            _ => None,
        }
    }

    fn add_names(&self, name: String, names: &mut Vec<String>) {
        let (mut inner, mut prefix) = (self, name.clone());
        names.push(name);
        while let Type::List(items) = inner {
            (inner, prefix) = (items, prefix + ".*");
        }
        if let Type::Struct(fields) = inner {
            fields.iter().for_each(|(own, kind)| kind.add_names(format!("{prefix}.{own}"), names));
        }
    }

    /// What keeps it from being read.
    pub fn unsupported(&self) -> Option<&str> {
        match self {
            Type::Plain => None,
            Type::Unsupported(what) => Some(what),
            Type::List(items) => items.unsupported(),
            Type::Struct(fields) => fields.iter().find_map(|(_, field)| field.unsupported()),
        }
    }
}

fn find_classes(name: &str, feature: &JsonValue, classes: &mut Classes) {
    let entries = match feature {
        JsonValue::Array(items) => {
            return items.iter().for_each(|item| find_classes(name, item, classes));
        }
        JsonValue::Object(entries) => entries,
        _ => return,
    };
    let entry = |key: &str| entries.iter().find(|(own, _)| own == key).map(|(_, value)| value);
    match (entry("_type"), entry("names"), entry("feature")) {
        (Some(JsonValue::Str(kind)), Some(JsonValue::Array(names)), _) if kind == "ClassLabel" => {
            let text = |name: &JsonValue| match name {
                JsonValue::Str(name) => Some(name.to_string()),
                _ => None,
            };
            let names = names.iter().map(text).collect::<Option<_>>();
            classes.extend(names.map(|names| (name.into(), names)));
        }
        (Some(JsonValue::Str(_)), _, items) => {
            items.into_iter().for_each(|items| find_classes(name, items, classes))
        }
        _ => entries.iter().for_each(|(own, field)| {
            let dot = if name.is_empty() { "" } else { "." };
            find_classes(&format!("{name}{dot}{own}"), field, classes)
        }),
    }
}
