//! XML as a tree of elements, whose names have no prefixes. Document types are not read.

use std::borrow::Cow;
use std::str::FromStr;

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

const MAX_DEPTH: usize = 256;

/// An offset in the text, and what is wrong there.
pub type XmlError = (u64, String);

#[derive(Default)]
pub struct Element {
    pub name: Box<str>,
    attributes: Vec<(Box<str>, Box<str>)>,
    pub children: Vec<Element>,
    pub text: String,
    pub offset: u64,
}

impl Element {
    fn new(tag: &BytesStart, offset: u64) -> Result<Element, quick_xml::Error> {
        let name = |bytes| String::from_utf8_lossy(bytes).into();
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let attribute = attribute?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
            attributes.push((name(attribute.key.local_name().into_inner()), value.into()));
        }
        Ok(Element {
            name: name(tag.local_name().into_inner()),
            attributes,
            offset,
            ..Self::default()
        })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(own, _)| **own == *name).map(|(_, value)| &**value)
    }

    pub fn require(&self, name: &str) -> Result<&str, XmlError> {
        self.get(name).ok_or_else(|| self.fault(format!("has no {name}")))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<T, XmlError> {
        self.require(name)?.trim().parse().map_err(|_| self.fault(format!("has a bad {name}")))
    }

    /// Whole numbers, with spaces or commas between and perhaps brackets around.
    pub fn numbers(&self, text: &str) -> Result<Vec<u64>, XmlError> {
        let words = text.split(|c: char| c.is_whitespace() || "[,]".contains(c));
        let numbers = words.filter(|word| !word.is_empty()).map(str::parse);
        numbers.collect::<Result<_, _>>().map_err(|_| self.fault("has a bad list of numbers"))
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &Element> {
        self.children.iter().filter(move |child| *child.name == *name)
    }

    pub fn child(&self, name: &str) -> Option<&Element> {
        self.children.iter().find(|child| *child.name == *name)
    }

    pub fn fault(&self, cause: impl std::fmt::Display) -> XmlError {
        (self.offset, format!("<{}> {cause}", self.name))
    }
}

/// The first tag, and where it ends. The text may be truncated after that.
pub fn root(text: &[u8]) -> Option<(Element, usize)> {
    let text = decoded(&text[..text.len().min(16 << 10)]);
    let mut reader = Reader::from_str(&text);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) => {
                return Some((Element::new(&tag, 0).ok()?, reader.buffer_position() as usize));
            }
            Event::Decl(_) | Event::Comment(_) | Event::PI(_) => {}
            Event::Text(blank) if blank.trim_ascii().is_empty() => {}
            _ => return None,
        }
    }
}

/// The root element. What follows it is not looked at.
pub fn parse(text: &[u8]) -> Result<Element, XmlError> {
    let text = decoded(text);
    let (mut reader, mut open) = (Reader::from_str(&text), Vec::<Element>::new());
    reader.config_mut().expand_empty_elements = true;
    loop {
        let offset = reader.buffer_position();
        let fault = |cause: &dyn std::fmt::Display| (offset, cause.to_string());
        let text = match reader.read_event().map_err(|error| fault(&error))? {
            Event::Start(_) if open.len() == MAX_DEPTH => {
                return Err(fault(&"it nests too deeply"));
            }
            Event::Start(tag) => {
                open.push(Element::new(&tag, offset).map_err(|error| fault(&error))?);
                continue;
            }
            Event::End(_) => {
                let element = open.pop().ok_or_else(|| fault(&"an end tag has no start"))?;
                match open.last_mut() {
                    Some(parent) => parent.children.push(element),
                    None => return Ok(element),
                }
                continue;
            }
            Event::Text(text) => text.xml10_content().map_err(|error| fault(&error))?,
            Event::CData(text) => text.xml10_content().map_err(|error| fault(&error))?,
            Event::GeneralRef(name) => match name.resolve_char_ref().map_err(|e| fault(&e))? {
                Some(character) => character.to_string().into(),
                None => resolve_predefined_entity(&String::from_utf8_lossy(&name))
                    .ok_or_else(|| fault(&"it has an unknown entity"))?
                    .into(),
            },
            Event::Eof => return Err(fault(&"it is truncated")),
            _ => continue,
        };
        if let Some(element) = open.last_mut().filter(|element| element.children.is_empty()) {
            element.text += &text;
        }
    }
}

/// Writers declare Latin-1, and pass on the UTF-8 that they find.
fn decoded(text: &[u8]) -> Cow<'_, str> {
    let says_utf8 = text.starts_with(b"<?xml version=\"1.0\" encoding=\"UTF-8\"");
    match str::from_utf8(text) {
        Ok(text) => text.into(),
        Err(cut) if cut.error_len().is_none() || says_utf8 => String::from_utf8_lossy(text),
        Err(_) => encoding_rs::mem::decode_latin1(text),
    }
}

/// Fit for a text or a quoted value, in which white space would otherwise be changed.
pub fn escaped(text: &str) -> String {
    let text = quick_xml::escape::escape(text);
    text.replace('\r', "&#13;").replace('\n', "&#10;").replace('\t', "&#9;")
}

/// Those of an `Attribute`.
pub fn values(attribute: &Element) -> impl Iterator<Item = &str> {
    let listed = attribute.all("Value").map(|value| value.get("value").unwrap_or(&value.text));
    attribute.get("value").into_iter().chain(listed)
}
