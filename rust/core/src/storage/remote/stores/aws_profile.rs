//! A profile in `~/.aws/credentials` and `~/.aws/config`. What is not plain is left to botocore.

use std::collections::HashMap;

use ini::{Ini, ParseOption};

use super::Settings;
use crate::storage::paths;
use crate::storage::remote::settings::variable;
use crate::{Error, Result};

/// Ways to credentials that need AWS's own tools.
const INDIRECT: [&str; 5] =
    ["role_arn", "sso_session", "sso_start_url", "login_session", "credential_process"];

/// Adds the profile's region, endpoint and addressing, and its keys if they are needed.
pub fn add(settings: &mut Settings, given: Option<String>, needs_keys: bool) -> Result<()> {
    let must_exist = given.is_some() || needs_keys;
    let named = given.or_else(|| variable("AWS_PROFILE"));
    let name = named.as_deref().unwrap_or("default");
    let in_config = [format!("profile {name}"), name.into()];
    let sections = [
        section("AWS_CONFIG_FILE", "config", &in_config[..1 + usize::from(name == "default")]),
        section("AWS_SHARED_CREDENTIALS_FILE", "credentials", &in_config[1..]),
    ];
    let has_endpoint = settings.has_any(&["aws_endpoint", "aws_endpoint_url_s3"]);
    let sections = match sections.into_iter().collect::<Result<Vec<_>>>() {
        Err(_) if has_endpoint && !needs_keys => return Ok(()),
        sections => sections?,
    };
    if named.is_some() && must_exist && sections.iter().all(Option::is_none) {
        return Err(Error::invalid(format!(
            "there is no AWS profile {name:?} in ~/.aws/credentials or ~/.aws/config"
        )));
    }
    let mut profile: HashMap<_, _> = sections.into_iter().flatten().flatten().collect();
    settings.fall_back("aws_default_region", profile.remove("region"));
    let is_virtual = profile.remove("addressing_style").map(|style| style == "virtual");
    settings.fall_back("aws_virtual_hosted_style_request", is_virtual.map(|flag| flag.to_string()));
    let way = INDIRECT.into_iter().find(|&way| needs_keys && profile.contains_key(way));
    let needs_sdk = way.filter(|_| !settings.instance_role);
    let services = Some("services").filter(|&key| profile.contains_key(key) && !has_endpoint);
    if let Some(key) = needs_sdk.or(services) {
        let (found, callback) = settings.ask_sdk("s3", name)?.ok_or_else(|| {
            let instead = if needs_sdk.is_some() { "keys" } else { "an \"endpoint\"" };
            Error::invalid(format!(
                "the AWS profile {name:?} uses {key}, which needs botocore; run `pip install \
                 botocore`, or pass {instead} in storage_options"
            ))
        })?;
        settings.fall_back("aws_endpoint", found["endpoint"].as_str().map(Into::into));
        settings.callback = settings.callback.take().or(needs_sdk.map(|_| callback));
    }
    settings.fall_back("aws_endpoint", profile.remove("endpoint_url"));
    if needs_keys && way.is_none() {
        for key in ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"] {
            settings.fall_back(key, profile.remove(key));
        }
    }
    Ok(())
}

type Section = Vec<(String, String)>;

fn section(path_variable: &str, file: &str, names: &[String]) -> Result<Option<Section>> {
    let usual = || Some(std::env::home_dir()?.join(".aws").join(file));
    let path = variable(path_variable).map(|text| paths::local(&text)).or_else(usual);
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(None) };
    let wrong =
        |cause: String| Error::invalid(format!("the AWS file {path:?} cannot be read: {cause}"));
    let plain = ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
    let file = Ini::load_from_file_opt(&path, plain).map_err(|error| wrong(error.to_string()))?;
    // The parser reads on into the next line for a missing `=` or `]`. Either line may be a secret.
    for (name, section) in &file {
        let mut words = name.into_iter().chain(section.iter().map(|(key, _)| key));
        if words.any(|word| word.contains('\n')) || name.is_none() && !section.is_empty() {
            return Err(wrong("a line is neither a [section] nor a `name = value` in one".into()));
        }
    }
    let section = names.iter().find_map(|name| file.section(Some(name)));
    Ok(section.map(|section| {
        let set = section.iter().filter(|(_, value)| !value.is_empty());
        set.map(|(key, value)| (key.to_lowercase(), value.into())).collect()
    }))
}
