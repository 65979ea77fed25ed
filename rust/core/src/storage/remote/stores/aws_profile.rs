//! A profile in `~/.aws/credentials` and `~/.aws/config`.

use std::collections::HashMap;
use std::path::PathBuf;

use ini::{Ini, ParseOption};

use super::Settings;
use crate::storage::remote::settings::variable;
use crate::{Error, Result};

/// Ways to credentials that need AWS's own tools.
const INDIRECT: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "credential_process"];

/// Adds the profile's region and endpoint, and its keys if they are needed.
pub fn add(settings: &mut Settings, given: Option<String>, needs_keys: bool) -> Result<()> {
    let must_exist = given.is_some() || needs_keys;
    let named = given.or_else(|| variable("AWS_PROFILE"));
    let name = named.as_deref().unwrap_or("default");
    let in_config = [format!("profile {name}"), name.into()];
    let sections = [
        section("AWS_CONFIG_FILE", "config", &in_config[..1 + usize::from(name == "default")]),
        section("AWS_SHARED_CREDENTIALS_FILE", "credentials", &in_config[1..]),
    ];
    if named.is_some() && must_exist && sections.iter().all(Option::is_none) {
        return Err(Error::invalid(format!(
            "there is no AWS profile {name:?} in ~/.aws/credentials or ~/.aws/config"
        )));
    }
    let mut profile: HashMap<_, _> = sections.into_iter().flatten().flatten().collect();
    settings.fall_back("aws_default_region", profile.remove("region"));
    settings.fall_back("aws_endpoint", profile.remove("endpoint_url"));
    if !needs_keys {
        return Ok(());
    }
    if let Some(way) = INDIRECT.iter().find(|&&way| profile.contains_key(way)) {
        if settings.instance_role {
            return Ok(());
        }
        return Err(Error::invalid(format!(
            "the AWS profile {name:?} uses {way}; pass storage_options={{\"credentials\": \
             boto3.Session()}}, or {{\"anonymous\": True}} for public data"
        )));
    }
    for key in ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"] {
        settings.fall_back(key, profile.remove(key));
    }
    Ok(())
}

fn section(path_variable: &str, file: &str, names: &[String]) -> Option<Vec<(String, String)>> {
    let usual = || Some(std::env::home_dir()?.join(".aws").join(file));
    let path = variable(path_variable).map(PathBuf::from).or_else(usual)?;
    let plain = ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
    let file = Ini::load_from_file_opt(path, plain).ok()?;
    let section = names.iter().find_map(|name| file.section(Some(name)))?.iter();
    let set = section.filter(|(_, value)| !value.is_empty());
    Some(set.map(|(key, value)| (key.to_lowercase(), value.into())).collect())
}
