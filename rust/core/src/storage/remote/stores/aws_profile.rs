//! A profile in `~/.aws/credentials` and `~/.aws/config`. What is not plain is left to botocore.

use std::collections::HashMap;

use super::Settings;
use crate::storage::paths;
use crate::storage::remote::settings::variable;
use crate::{Error, Result};

/// Ways to credentials that need AWS's own tools.
const INDIRECT: [&str; 5] =
    ["role_arn", "sso_session", "sso_start_url", "login_session", "credential_process"];

const VIRTUAL: &str = "aws_virtual_hosted_style_request";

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
    match profile.get("addressing_style").map(String::as_str) {
        Some("virtual") if !settings.has_any(&[VIRTUAL]) => {
            settings.fall_back(VIRTUAL, Some("true".into()));
            settings.endpoint_lacks_bucket = !has_endpoint;
        }
        Some("virtual" | "path" | "auto") | None => {}
        Some(_) => {
            let cause = "has an addressing_style other than virtual, path or auto";
            return Err(Error::invalid(format!("the AWS profile {name:?} {cause}")));
        }
    }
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
    let wrong = |cause| Error::invalid(format!("the AWS file {path:?} cannot be read: {cause}"));
    let text = std::fs::read_to_string(&path).map_err(|error| wrong(error.to_string()))?;
    // The line itself may be a secret.
    let mut sections = parse(text.trim_start_matches('\u{feff}')).map_err(|line| {
        wrong(format!("line {line} is neither a [section] nor a `name = value` in one"))
    })?;
    Ok(names.iter().find_map(|name| sections.remove(&name[..])))
}

/// By the rules of Python's configparser, which the INI crates do not follow. What is nested under
/// `s3` counts as the section's own. The error is a line's number.
fn parse(text: &str) -> Result<HashMap<&str, Section>, usize> {
    let (mut sections, mut section, mut parent) = (HashMap::<_, Section>::new(), None, None);
    for (number, whole) in (1usize..).zip(text.lines()) {
        let (line, indent) = (whole.trim(), whole.len() - whole.trim_start().len());
        let pair = line.split_once(['=', ':']).map(|(key, value)| (key.trim(), value.trim()));
        match parent.filter(|&(_, outer)| indent > outer) {
            _ if line.is_empty() || line.starts_with(['#', ';']) => continue,
            Some(("s3", _)) if pair.is_some() => {}
            Some(_) => continue,
            None if line.starts_with('[') => {
                let (name, _) = line[1..].rsplit_once(']').ok_or(number)?;
                (section, parent) = (Some(name), None);
                sections.entry(name).or_default();
                continue;
            }
            None => parent = pair.map(|(key, _)| (key, indent)),
        }
        let ((key, value), name) = pair.zip(section).ok_or(number)?;
        let set = (!value.is_empty()).then(|| (key.to_lowercase(), value.into()));
        sections.entry(name).or_default().extend(set);
    }
    Ok(sections)
}
