//! From a table to DMR++ that is sealed to its file.

use std::fmt::{Result, Write};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::checksum::RangeHash;
use super::xml::escaped;
use super::{Checksum, NUMBERS};
use crate::format::table::{Attribute, Kind, Node, Padding, Variable};

/// `metadata` has each byte range of it with its offset, beginning with the superblock's.
pub fn write(nodes: &[Node], name: &str, file_bytes: u64, metadata: &[(u64, Vec<u8>)]) -> String {
    let (offset, first) = metadata.first().map_or((0, &[][..]), |(offset, bytes)| (*offset, bytes));
    let mut body = String::from("\n");
    body.extend(metadata.iter().skip(1).map(|(start, bytes)| RangeHash::element(*start, bytes)));
    contents(nodes, &mut body).expect("a string takes anything");
    // Servers put the file's own address in place of this href.
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <Dataset xmlns=\"http://xml.opendap.org/ns/DAP/4.0#\" \
         xmlns:dmrpp=\"http://xml.opendap.org/dap/dmrpp/1.0.0#\" xmlns:sl=\"urn:shardline:dmrpp\" \
         dapVersion=\"4.0\" dmrVersion=\"1.0\" name=\"{}\" \
         dmrpp:href=\"OPeNDAP_DMRpp_DATA_ACCESS_URL\" dmrpp:version=\"1.0.0\" {}>{body}",
        escaped(name),
        Checksum::attributes(file_bytes, &body, offset, first),
    )
}

fn contents(nodes: &[Node], out: &mut String) -> Result {
    let mut open_groups = 0;
    for node in nodes {
        let depth = node.path.matches('/').count() - 1;
        *out += &"</Group>\n".repeat(open_groups - depth);
        open_groups = depth;
        let name = escaped(node.path.rsplit('/').next().unwrap_or_default());
        let tag = match &node.kind {
            Kind::Group {} if node.path == "/" => None,
            Kind::Group {} => {
                writeln!(out, r#"<Group name="{name}">"#)?;
                open_groups += 1;
                None
            }
            Kind::Type {} => {
                writeln!(out, r#"<sl:Type name="{name}">"#).map(|()| Some("sl:Type"))?
            }
            Kind::Link { target, file, is_hard } => {
                let (target, file) = (escaped(target), optional("file", file.as_deref()));
                let hard = optional("hard", is_hard.then_some("true"));
                writeln!(out, r#"<sl:Link name="{name}" target="{target}"{file}{hard}/>"#)?;
                None
            }
            Kind::Dataset(own) => Some(begin(own, &name, out)?),
        };
        node.attributes.iter().try_for_each(|own| attribute(own, out))?;
        if let Kind::Dataset(own) = &node.kind {
            storage(own, out)?;
        }
        tag.into_iter().try_for_each(|tag| writeln!(out, "</{tag}>"))?;
    }
    writeln!(out, "{}</Dataset>", "</Group>\n".repeat(open_groups))
}

fn optional(name: &str, value: Option<&str>) -> String {
    value.map_or(String::new(), |value| format!(r#" {name}="{}""#, escaped(value)))
}

fn attribute(Attribute { name, kind, values, hint }: &Attribute, out: &mut String) -> Result {
    let (name, hint) = (escaped(name), optional("sl:hint", hint.as_deref()));
    write!(out, r#"<Attribute name="{name}" type="{kind}"{hint}>"#)?;
    values.iter().try_for_each(|value| write!(out, "<Value>{}</Value>", escaped(value)))?;
    writeln!(out, "</Attribute>")
}

fn code(variable: &Variable) -> &str {
    variable.descr().and_then(|descr| descr.get(1..)).unwrap_or_default()
}

/// Gives the element's name. What other readers would get wrong has ours, which they skip.
fn begin(
    variable: &Variable,
    name: &str,
    out: &mut String,
) -> std::result::Result<&'static str, std::fmt::Error> {
    let is_usual = variable.obstacle.is_none()
        && variable.filters.iter().all(|name| !matches!(&name[..], "lzf" | "zstd"))
        && !(variable.inline.is_some() && variable.descr().is_some_and(|own| own.starts_with('>')));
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
    writeln!(out, r#"<{tag} name="{name}"{}>"#, own.concat())?;
    variable
        .shape
        .iter()
        .flatten()
        .try_for_each(|size| writeln!(out, r#"<Dim size="{size}"/>"#))?;
    Ok(tag)
}

fn storage(variable: &Variable, out: &mut String) -> Result {
    let joined =
        |numbers: &[u64], with| numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(with);
    let is_big = variable.descr().is_some_and(|descr| descr.starts_with('>'));
    let filters = Some(variable.filters.join(" ")).filter(|names| !names.is_empty());
    writeln!(
        out,
        r#"<dmrpp:chunks{}{} byteOrder="{}">"#,
        optional("compressionType", filters.as_deref()),
        optional("fillValue", fill_text(variable, is_big).as_deref()),
        if is_big { "BE" } else { "LE" },
    )?;
    if let Some(sides) = &variable.chunk_shape {
        let tag = "dmrpp:chunkDimensionSizes";
        writeln!(out, "<{tag}>{}</{tag}>", joined(sides, " "))?;
    }
    for chunk in &variable.chunks {
        write!(out, r#"<dmrpp:chunk offset="{}" nBytes="{}""#, chunk.offset, chunk.bytes)?;
        if variable.chunk_shape.is_some() {
            write!(out, r#" chunkPositionInArray="[{}]""#, joined(&chunk.position, ","))?;
        }
        let mask = (chunk.mask != 0).then(|| chunk.mask.to_string());
        writeln!(out, "{}/>", optional("fm", mask.as_deref()))?;
    }
    writeln!(out, "</dmrpp:chunks>")?;
    if let Some(inline) = &variable.inline {
        writeln!(out, "<dmrpp:compact>{inline}</dmrpp:compact>")?;
    }
    if code(variable).starts_with('S') {
        let (length, pad) = (variable.element_bytes, pad(variable.padding));
        writeln!(out, r#"<dmrpp:FixedLengthStringArray string_length="{length}" pad="{pad}"/>"#)?;
    }
    Ok(())
}

fn pad(padding: Padding) -> &'static str {
    ["null_pad", "null_term", "space_pad"][padding as usize]
}

/// The fill value for other readers, if it is a number that they know.
fn fill_text(variable: &Variable, is_big: bool) -> Option<String> {
    let mut bytes = BASE64_STANDARD.decode(variable.fill.as_ref()?).ok()?;
    if !is_big {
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
