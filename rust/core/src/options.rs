//! Reads options from JSON, with errors that name the option.

use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub fn parse<T: DeserializeOwned>(options: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(options)).map_err(
        |error| {
            let cause = error.inner().to_string().replace("variant", "choice").replace('`', "\"");
            let cause = cause.rsplit_once(" at line ").map_or(&cause[..], |(cause, _)| cause);
            let message = format!("{}: {cause}", error.path());
            if cause.starts_with("invalid type") {
                Error::Mistyped(message)
            } else {
                Error::Invalid(message)
            }
        },
    )
}

/// The choice that `value` names, for the option `name`.
pub fn choice<T: DeserializeOwned>(name: &str, value: &str) -> Result<T> {
    let options = serde_json::json!({ name: value }).to_string();
    let mut parsed: std::collections::HashMap<String, T> = parse(&options)?;
    Ok(parsed.remove(name).expect("it was put there"))
}
