//! From DMR++ to one variable: its type, its shape and its storage.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::NUMBERS;
use super::xml::{Element, XmlError};
use crate::format::filters::Filter;
use crate::format::table::{Chunk, Variable};

/// What the whole document says.
pub struct Scope<'a> {
    pub href: Option<&'a str>,
    /// Whether it is from before DMR++ kept the order of filters.
    pub is_early: bool,
    pub dimensions: HashMap<String, u64>,
    pub enumerations: HashMap<String, &'a Element>,
}

pub fn parse(element: &Element, group: &str, scope: &Scope) -> Result<Variable, XmlError> {
    let storage = element.child("chunks");
    let get = |name| storage.and_then(|storage| storage.get(name));
    let pad = element.child("FixedLengthStringArray").and_then(|strings| strings.get("pad"));
    let sides = storage.and_then(|storage| storage.child("chunkDimensionSizes"));
    let compact = element.child("compact");
    let chunks = storage.unwrap_or(element).all("chunk").map(|one| chunk(one, scope));
    let mut variable = Variable {
        shape: element.get("null").is_none().then(|| shape(element, group, scope)).transpose()?,
        chunk_shape: sides.map(|sides| sides.numbers(&sides.text)).transpose()?,
        filters: get("compressionType").unwrap_or("").split_whitespace().map(Into::into).collect(),
        may_check_first: scope.is_early,
        padding: serde_json::from_value(json!(pad)).unwrap_or_default(),
        inline: compact.map(|compact| compact.text.split_whitespace().collect()),
        chunks: chunks.collect::<Result<_, _>>()?,
        ..Variable::default()
    };
    if let Some(dtype) = element.get("dtype") {
        variable.dtype =
            serde_json::from_str(dtype).map_err(|_| element.fault("has a bad dtype"))?;
        variable.element_bytes = element.number("elementBytes")?;
        variable.fill = element.get("fill").map(String::from);
        variable.obstacle = element.get("obstacle").map(String::from);
        return Ok(variable);
    }
    if scope.is_early {
        let usual = ["shuffle", "deflate", "fletcher32"];
        variable.filters.sort_by_key(|name| usual.iter().position(|own| own == name));
    }
    // Compact data is in the order of the machine that made the table.
    let order = if get("byteOrder") == Some("BE") && compact.is_none() { '>' } else { '<' };
    if let Some(found) = type_of(element, order, &variable, group, scope)? {
        (variable.dtype, variable.element_bytes) = found;
    }
    let fill = get("fillValue").and_then(|text| fill(text, element, &variable));
    variable.fill = fill.map(|bytes| BASE64_STANDARD.encode(bytes));
    let unknown = variable.filters.iter().find(|name| Filter::named(name).is_none());
    let is_linked = get("LBChunk").is_some() || storage.is_some_and(|s| s.child("block").is_some());
    let is_inline = ["missingdata", "vlsa", "specialstructuredata"].map(|name| element.child(name));
    variable.obstacle = match unknown {
        Some(name) => Some(format!("the filter {name}")),
        None if variable.dtype.is_null() => Some(match &*element.name {
            "String" | "URL" => "variable-length strings".into(),
            "Structure" => "a compound type with strings or structures in it".into(),
            kind => format!("the type {kind}"),
        }),
        None if is_linked || is_inline.iter().any(Option::is_some) => {
            Some("a kind of storage in its table that is not read".into())
        }
        None => None,
    };
    Ok(variable)
}

fn shape(element: &Element, group: &str, scope: &Scope) -> Result<Vec<u64>, XmlError> {
    let length = |dim: &Element| match dim.get("name") {
        Some(name) if dim.get("size").is_none() => {
            let found = [name, &format!("{group}/{name}")].map(|path| scope.dimensions.get(path));
            found[0].or(found[1]).copied().ok_or_else(|| dim.fault("names no dimension"))
        }
        _ => dim.number("size"),
    };
    element.all("Dim").map(length).collect()
}

fn chunk(element: &Element, scope: &Scope) -> Result<Chunk, XmlError> {
    Ok(Chunk {
        offset: element.number("offset")?,
        bytes: element.number("nBytes")?,
        mask: element.get("fm").map_or(Ok(0), |_| element.number("fm"))?,
        position: element.numbers(element.get("chunkPositionInArray").unwrap_or(""))?,
        href: element.get("href").filter(|&href| Some(href) != scope.href).map(Into::into),
    })
}

/// NumPy's name for a number of DAP4's, and its size.
fn number(kind: &str, order: char) -> Option<(String, u64)> {
    let (_, code) = NUMBERS.iter().find(|(name, _)| *name == kind)?;
    Some((format!("{order}{code}"), code[1..].parse().ok()?))
}

/// The dtype and its size, unless the file does not hold such values as they are.
fn type_of(
    element: &Element,
    order: char,
    variable: &Variable,
    group: &str,
    scope: &Scope,
) -> Result<Option<(serde_json::Value, u64)>, XmlError> {
    /// What the file holds of a variable-length string, in place of its text.
    const HEAP_ADDRESS_BYTES: u64 = 16;
    let plain = |(descr, size): (String, u64)| (descr.into(), size);
    Ok(match &*element.name {
        "Structure" => return structure(element, order, group, scope),
        "Enum" => (scope.enumerations.get(element.require("enum")?))
            .and_then(|own| number(own.get("basetype").unwrap_or("Int32"), order).map(plain)),
        "String" => {
            let length = match (element.child("FixedLengthStringArray"), &variable.chunks[..]) {
                (Some(strings), _) => Some(strings.number("string_length")?),
                _ if element.child("Dim").is_some() => None,
                (None, [one]) => Some(one.bytes).filter(|&bytes| bytes != HEAP_ADDRESS_BYTES),
                _ => (variable.inline.as_ref())
                    .and_then(|text| Some(BASE64_STANDARD.decode(text).ok()?.len() as u64)),
            };
            length.filter(|&length| length > 0).map(|length| plain((format!("|S{length}"), length)))
        }
        kind => number(kind, order).map(plain),
    })
}

fn structure(
    element: &Element,
    order: char,
    group: &str,
    scope: &Scope,
) -> Result<Option<(serde_json::Value, u64)>, XmlError> {
    let (mut names, mut formats, mut bounds) = (Vec::new(), Vec::new(), vec![0u64]);
    let is_member = |child: &&Element| !matches!(&*child.name, "Dim" | "Attribute" | "Map");
    for member in element.children.iter().filter(is_member).filter(|one| one.get("name").is_some())
    {
        let Some((descr, size)) = number(&member.name, order) else { return Ok(None) };
        let shape = shape(member, group, scope)?;
        let bytes = shape.iter().fold(size, |bytes, &length| bytes.saturating_mul(length));
        bounds.push(bounds[names.len()].saturating_add(bytes));
        names.push(member.require("name")?);
        formats.push(if shape.is_empty() { json!(descr) } else { json!([descr, shape]) });
    }
    // It has the offset of every member but the first, then the size.
    if let Some(given) = element.child("chunks").and_then(|storage| storage.get("structOffset")) {
        bounds = [vec![0], element.numbers(given)?].concat();
    }
    let (size, offsets) = bounds.split_last().expect("it begins with zero");
    let dtype = json!({"names": names, "formats": formats, "offsets": offsets, "itemsize": size});
    Ok((offsets.len() == names.len()).then_some((dtype, *size)))
}

/// The bytes of the fill value that `text` stands for, if that is certain.
fn fill(text: &str, element: &Element, variable: &Variable) -> Option<Vec<u8>> {
    /// Floats are written with this many digits, and so rounded.
    const DIGITS: usize = 6;
    let size = usize::try_from(variable.element_bytes).ok().filter(|&size| size <= 1 << 20)?;
    let Some(descr) = variable.descr() else {
        return text.split_whitespace().all(|word| word == "0").then(|| vec![0; size]);
    };
    let exact = element.all("Attribute").find(|one| one.get("name") == Some("_FillValue"));
    let digits = text.split(['e', 'E']).next()?.replace(['-', '.'], "");
    let rounded =
        |text: &str| text.trim().parse::<f64>().ok().map(|x| format!("{x:.*e}", DIGITS - 1));
    let exact = exact.and_then(|exact| super::xml::values(exact).next());
    let text = match (&descr[1..2], exact.filter(|exact| rounded(exact) == rounded(text))) {
        ("f", Some(exact)) => exact,
        ("f", None) if digits.trim_matches('0').len() >= DIGITS => return None,
        _ => text,
    };
    let mut bytes = match (&descr[1..2], size) {
        ("S", _) if text.starts_with("unsupported") => return None,
        ("S", _) => return Some(text.bytes().chain(std::iter::repeat(0)).take(size).collect()),
        ("f", 4) => text.trim().parse::<f32>().ok()?.to_le_bytes().to_vec(),
        ("f", _) => text.trim().parse::<f64>().ok()?.to_le_bytes().to_vec(),
        _ => text.trim().parse::<i128>().ok()?.to_le_bytes()[..size].to_vec(),
    };
    if descr.starts_with('>') {
        bytes.reverse();
    }
    Some(bytes)
}
