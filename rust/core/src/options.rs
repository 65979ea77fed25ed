//! Reads options from JSON, with errors that name the option.

use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub fn parse<T: DeserializeOwned>(options: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(options)).map_err(
        |error| {
            let cause = error.inner().to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&cause[..], |(cause, _)| cause);
            let shown = cause
                .replace("expected value", "expected a string")
                .replace("expected u64", "expected an integer, 0 or more")
                .replace("expected u32", "expected an integer, 0 or more")
                .replace("expected usize", "expected an integer, 0 or more")
                .replace("expected f64", "expected a number")
                .replace("variant", "choice")
                .replace('`', "\"");
            let message =
                format!("{}: {shown}{}", error.path(), suggestion(cause).unwrap_or_default());
            // Serde asks for a "value" where an enum's name should stand.
            let is_mistyped = cause.starts_with("invalid type") || cause == "expected value";
            if is_mistyped { Error::Mistyped(message) } else { Error::Invalid(message) }
        },
    )
}

/// Serde's complaint about a choice quotes what was given, then each that there is.
fn suggestion(cause: &str) -> Option<String> {
    let mut quoted = cause.strip_prefix("unknown variant ")?.split('`').skip(1).step_by(2);
    crate::suggest::hint(quoted.next()?, quoted)
}

/// The choice that `value` names, for the option `name`.
pub fn choice<T: DeserializeOwned>(name: &str, value: &str) -> Result<T> {
    let options = serde_json::json!({ name: value }).to_string();
    let mut parsed: std::collections::HashMap<String, T> = parse(&options)?;
    Ok(parsed.remove(name).expect("it was put there"))
}
