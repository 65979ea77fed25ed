//! From DMR++ to a table: groups, links and attributes.

use std::collections::HashMap;

use super::checksum::RangeHash;
use super::variable::{self, Scope};
use super::xml::{self, Element, XmlError};
use crate::format::table::{Attribute, Kind, Node};

pub struct Document {
    pub nodes: Vec<Node>,
    /// Where it says that its file is.
    pub href: Option<String>,
    /// The file's metadata beyond what the checksum covers.
    pub metadata: Vec<RangeHash>,
}

/// Whether `text` begins as DMR++ does.
pub fn is_dmrpp(text: &[u8]) -> bool {
    xml::root(text).is_some_and(|(root, _)| *root.name == *"Dataset" && root.get("dmrpp").is_some())
}

pub fn parse(text: &[u8]) -> Result<Document, XmlError> {
    let root = xml::parse(text)?;
    let mut scope = Scope {
        href: root.get("href"),
        is_early: root.get("version").is_none(),
        dimensions: HashMap::new(),
        enumerations: HashMap::new(),
    };
    declare(&root, "", &mut scope)?;
    let mut nodes = Vec::new();
    group(&root, "", &scope, &mut nodes)?;
    let metadata = root.all("Metadata").map(RangeHash::parse).collect::<Result<_, _>>()?;
    Ok(Document { nodes, metadata, href: scope.href.map(String::from) })
}

fn path_of(element: &Element, parent: &str) -> Result<String, XmlError> {
    match element.require("name")? {
        name if name.contains('/') || matches!(name, "" | ".") => {
            Err(element.fault("has a bad name"))
        }
        name => Ok(format!("{parent}/{name}")),
    }
}

/// Notes what variables can refer to by path.
fn declare<'a>(group: &'a Element, path: &str, scope: &mut Scope<'a>) -> Result<(), XmlError> {
    for child in &group.children {
        match &*child.name {
            "Dimension" => {
                _ = scope.dimensions.insert(path_of(child, path)?, child.number("size")?)
            }
            "Enumeration" => _ = scope.enumerations.insert(path_of(child, path)?, child),
            "Group" => declare(child, &path_of(child, path)?, scope)?,
            _ => {}
        }
    }
    Ok(())
}

fn group(
    element: &Element,
    path: &str,
    scope: &Scope,
    nodes: &mut Vec<Node>,
) -> Result<(), XmlError> {
    let own = if path.is_empty() { "/" } else { path }.into();
    nodes.push(Node { path: own, kind: Kind::Group {}, attributes: attributes(element, "")? });
    for child in &element.children {
        let kind = match &*child.name {
            "Attribute" | "Dimension" | "Enumeration" | "Metadata" => continue,
            "Group" => {
                group(child, &path_of(child, path)?, scope, nodes)?;
                continue;
            }
            "Type" => Kind::Type {},
            "Link" => Kind::Link {
                target: child.require("target")?.into(),
                file: child.get("file").map(String::from),
                is_hard: child.get("hard").is_some(),
            },
            _ => Kind::Dataset(Box::new(variable::parse(child, path, scope)?)),
        };
        nodes.push(Node { path: path_of(child, path)?, kind, attributes: attributes(child, "")? });
    }
    Ok(())
}

/// Those in a container get its name and a dot before their own.
fn attributes(owner: &Element, prefix: &str) -> Result<Vec<Attribute>, XmlError> {
    let mut all = Vec::new();
    for element in owner.all("Attribute") {
        let name = format!("{prefix}{}", element.require("name")?);
        match element.require("type")? {
            // It tells of the table's maker, not of the file.
            "Container" if name == "build_dmrpp_metadata" => {}
            "Container" => all.extend(attributes(element, &format!("{name}."))?),
            kind => all.push(Attribute {
                name,
                kind: kind.into(),
                values: xml::values(element).map(String::from).collect(),
                hint: element.get("hint").map(String::from),
            }),
        }
    }
    Ok(all)
}
