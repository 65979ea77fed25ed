//! What is wrong with an option. It reads on from the option's name.

use serde::de::{self, Expected, Unexpected};

use crate::error::Quoted;
use crate::suggest::hint;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("must be {wanted}, not {given}")]
    Type { wanted: String, given: String },
    #[error("must be {wanted}, not {given}{advice}")]
    Value { wanted: String, given: String, advice: String },
    #[error("{0}")]
    Other(String),
}

pub fn one_of(choices: &[&str]) -> String {
    let quoted = Vec::from_iter(choices.iter().map(|choice| format!("\"{choice}\"")));
    match &quoted[..] {
        [rest @ .., last] if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => quoted.concat(),
    }
}

fn wanted(expected: &dyn Expected) -> String {
    let name = expected.to_string();
    match &name[..] {
        "u8" => "an integer from 0 to 255",
        "u16" => "an integer from 0 to 65535",
        "u32" | "u64" | "usize" => "an integer, 0 or more",
        "i32" | "i64" | "isize" => "an integer",
        "f32" | "f64" => "a number",
        "a boolean" => "True or False",
        "a sequence" => "a list",
        "a character" => "one character",
        _ => match name.rsplit_once(' ') {
            Some(("an array of length" | "a tuple of size", count)) => {
                return format!("a list of {count}");
            }
            Some(("a nonzero", _)) => "an integer, 1 or more",
            _ if name.starts_with("struct") || name == "a map" => "a dict",
            _ => return name,
        },
    }
    .into()
}

pub fn given(value: Unexpected) -> String {
    match value {
        Unexpected::Bool(flag) => if flag { "True" } else { "False" }.into(),
        Unexpected::Unsigned(number) => number.to_string(),
        Unexpected::Signed(number) => number.to_string(),
        Unexpected::Float(number) => format!("{number:?}"),
        Unexpected::Str(text) => Quoted(text.as_bytes()).to_string(),
        Unexpected::Unit | Unexpected::Option => "None".into(),
        Unexpected::Seq => "a list".into(),
        Unexpected::Map => "a dict".into(),
        other => other.to_string(),
    }
}

impl de::Error for Fault {
    fn custom<T: std::fmt::Display>(message: T) -> Fault {
        Fault::Other(message.to_string())
    }

    fn invalid_type(value: Unexpected, expected: &dyn Expected) -> Fault {
        Fault::Type { wanted: wanted(expected), given: given(value) }
    }

    fn invalid_value(value: Unexpected, expected: &dyn Expected) -> Fault {
        let is_large = matches!(value, Unexpected::Unsigned(large) if large > u32::MAX.into());
        let advice = if is_large { ", which is too large" } else { "" }.into();
        Fault::Value { wanted: wanted(expected), given: given(value), advice }
    }

    fn invalid_length(count: usize, expected: &dyn Expected) -> Fault {
        let given = format!("one of {count}");
        Fault::Value { wanted: wanted(expected), given, advice: String::new() }
    }

    fn missing_field(name: &'static str) -> Fault {
        Fault::Other(format!("it lacks \"{name}\""))
    }

    fn unknown_field(name: &str, _: &'static [&'static str]) -> Fault {
        Fault::Other(format!("it cannot have {}", Quoted(name.as_bytes())))
    }

    fn unknown_variant(name: &str, choices: &'static [&'static str]) -> Fault {
        let advice = hint(name, choices.iter().copied()).unwrap_or_default();
        Fault::Value { wanted: one_of(choices), given: given(Unexpected::Str(name)), advice }
    }
}
