//! From a table to DMR++ that is sealed to its file.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::checksum::RangeHash;
use super::xml::escaped;
use super::{Checksum, NUMBERS};
use crate::format::table::{Attribute, Kind, Node, Variable};

/// `metadata` has each byte range of it with its offset, beginning with the superblock's. If that
/// leaves no room for a user block, the table is to follow the file's `file_bytes`.
pub fn write(nodes: &[Node], name: &str, file_bytes: u64, metadata: &[(u64, Vec<u8>)]) -> String {
    let (offset, first) = metadata.first().map_or((0, &[][..]), |(offset, bytes)| (*offset, bytes));
    let mut body = String::from("\n");
    body.extend(metadata.iter().skip(1).map(|(start, bytes)| RangeHash::element(*start, bytes)));
    body += &contents(nodes);
    let seal = Checksum::attributes(&body, offset, first);
    // Servers put the file's own address in place of this href.
    let head = |size| {
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <Dataset xmlns=\"http://xml.opendap.org/ns/DAP/4.0#\" \
         xmlns:dmrpp=\"http://xml.opendap.org/dap/dmrpp/1.0.0#\" xmlns:sl=\"urn:shardline:dmrpp\" \
         dapVersion=\"4.0\" dmrVersion=\"1.0\" name=\"{}\" \
         dmrpp:href=\"OPeNDAP_DMRpp_DATA_ACCESS_URL\" dmrpp:version=\"1.0.0\" {}>",
            escaped(name),
            seal(size),
        )
    };
    // The size counts its own digits.
    let with_table = |size| file_bytes + (head(size).len() + body.len()) as u64;
    let mut size = file_bytes;
    while offset == 0 && with_table(size) != size {
        size = with_table(size);
    }
    head(size) + &body
}

fn contents(nodes: &[Node]) -> String {
    let (mut out, mut open_groups) = (String::new(), 0);
    for node in nodes {
        let depth = node.path.matches('/').count() - 1;
        out += &"</Group>\n".repeat(open_groups - depth);
        open_groups = depth;
        let name = escaped(node.path.rsplit('/').next().unwrap_or_default());
        let attributes: String = node.attributes.iter().map(attribute).collect();
        out += &match &node.kind {
            Kind::Group {} if node.path == "/" => attributes,
            Kind::Group {} => {
                open_groups += 1;
                format!("<Group name=\"{name}\">\n{attributes}")
            }
            Kind::Type {} => format!("<sl:Type name=\"{name}\">\n{attributes}</sl:Type>\n"),
            Kind::Link { target, file, is_hard } => {
                let (target, file) = (escaped(target), optional("file", file.as_deref()));
                let hard = optional("hard", is_hard.then_some("true"));
                format!("<sl:Link name=\"{name}\" target=\"{target}\"{file}{hard}/>\n")
            }
            Kind::Dataset(variable) => dataset(variable, &name, &attributes),
        };
    }
    out + &"</Group>\n".repeat(open_groups) + "</Dataset>\n"
}

fn optional(name: &str, value: Option<&str>) -> String {
    value.map_or(String::new(), |value| format!(r#" {name}="{}""#, escaped(value)))
}

fn attribute(Attribute { name, kind, values, hint }: &Attribute) -> String {
    let (name, hint) = (escaped(name), optional("sl:hint", hint.as_deref()));
    let values: String = values.iter().map(|v| format!("<Value>{}</Value>", escaped(v))).collect();
    format!("<Attribute name=\"{name}\" type=\"{kind}\"{hint}>{values}</Attribute>\n")
}

fn code(variable: &Variable) -> &str {
    variable.descr().and_then(|descr| descr.get(1..)).unwrap_or_default()
}

fn dataset(variable: &Variable, name: &str, attributes: &str) -> String {
    // What other readers would get wrong has our own tag, which they skip.
    let is_usual = variable.obstacle.is_none()
        && variable.filters.iter().all(|name| !matches!(&name[..], "lzf" | "zstd"))
        && !(variable.inline.is_some() && variable.is_big_endian());
    let tag = match NUMBERS.iter().find(|(_, own)| *own == code(variable)) {
        _ if is_usual && code(variable).starts_with('S') => "String",
        Some((tag, _)) if is_usual => tag,
        _ => "sl:Variable",
    };
    let own = [
        optional("sl:dtype", Some(&variable.dtype.to_string())),
        optional("sl:elementBytes", Some(&variable.element_bytes.to_string())),
        optional("sl:fill", variable.fill.as_deref()),
        optional("sl:null", variable.shape.is_none().then_some("true")),
        optional("sl:obstacle", variable.obstacle.as_deref()),
    ];
    let mut out = format!("<{tag} name=\"{name}\"{}>\n", own.concat());
    out.extend(variable.shape.iter().flatten().map(|size| format!("<Dim size=\"{size}\"/>\n")));
    format!("{out}{attributes}{}</{tag}>\n", storage(variable))
}

fn storage(variable: &Variable) -> String {
    let joined =
        |numbers: &[u64], with| numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(with);
    let filters = Some(variable.filters.join(" ")).filter(|names| !names.is_empty());
    let mut out = format!(
        "<dmrpp:chunks{}{} byteOrder=\"{}\">\n",
        optional("compressionType", filters.as_deref()),
        optional("fillValue", fill_text(variable).as_deref()),
        if variable.is_big_endian() { "BE" } else { "LE" },
    );
    if let Some(sides) = &variable.chunk_shape {
        let tag = "dmrpp:chunkDimensionSizes";
        out += &format!("<{tag}>{}</{tag}>\n", joined(sides, " "));
    }
    for chunk in &variable.chunks {
        out += &format!(r#"<dmrpp:chunk offset="{}" nBytes="{}""#, chunk.offset, chunk.bytes);
        if variable.chunk_shape.is_some() {
            out += &format!(r#" chunkPositionInArray="[{}]""#, joined(&chunk.position, ","));
        }
        let mask = (chunk.mask != 0).then(|| chunk.mask.to_string());
        out += &format!("{}/>\n", optional("fm", mask.as_deref()));
    }
    out += "</dmrpp:chunks>\n";
    if let Some(inline) = &variable.inline {
        out += &format!("<dmrpp:compact>{inline}</dmrpp:compact>\n");
    }
    if code(variable).starts_with('S') {
        let length = variable.element_bytes;
        let pad = optional("pad", json!(variable.padding).as_str());
        out += &format!("<dmrpp:FixedLengthStringArray string_length=\"{length}\"{pad}/>\n");
    }
    out
}

/// The fill value for other readers, if it is a number that they know.
fn fill_text(variable: &Variable) -> Option<String> {
    let mut bytes = BASE64_STANDARD.decode(variable.fill.as_ref()?).ok()?;
    if !variable.is_big_endian() {
        bytes.reverse();
    }
    let bits = bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let spare = 64usize.checked_sub(8 * bytes.len())?;
    Some(match code(variable).as_bytes() {
        b"f4" => format!("{:e}", f32::from_bits(bits as u32)),
        b"f8" => format!("{:e}", f64::from_bits(bits)),
        [b'u', ..] => bits.to_string(),
        [b'i', ..] => ((bits << spare) as i64 >> spare).to_string(),
        _ => return None,
    })
}
