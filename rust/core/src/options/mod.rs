//! Reads options from JSON, with errors that name the option and speak of Python's types.

mod fault;
mod reader;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};
use fault::Fault;
use reader::Reader;

pub fn parse<T: DeserializeOwned>(options: &str) -> Result<T> {
    let unreadable = |_| Error::invalid("an option holds a number or text that cannot be read");
    from_value(&serde_json::from_str(options).map_err(unreadable)?)
}

fn from_value<T: DeserializeOwned>(options: &Value) -> Result<T> {
    serde_path_to_error::deserialize(Reader(options)).map_err(|error| {
        let is_whole = error.path().iter().next().is_none();
        let name = if is_whole { "it".into() } else { error.path().to_string() };
        match error.into_inner() {
            fault @ Fault::Type { .. } => Error::Mistyped(format!("{name} {fault}")),
            Fault::Other(cause) if is_whole => Error::Invalid(cause),
            Fault::Other(cause) => Error::Invalid(format!("{name}: {cause}")),
            fault => Error::Invalid(format!("{name} {fault}")),
        }
    })
}

/// The choice that `value` names, for the option `name`.
pub fn choice<T: DeserializeOwned>(name: &str, value: &str) -> Result<T> {
    let mut parsed: std::collections::HashMap<String, T> =
        from_value(&serde_json::json!({ name: value }))?;
    Ok(parsed.remove(name).expect("it was put there"))
}
