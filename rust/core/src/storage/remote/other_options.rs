//! Answers an option of s3fs, gcsfs or adlfs that we lack with ours.

use serde_json::Value;

use crate::{Error, Result};

const ADVICE: [(&[&str], &str); 13] = [
    (
        &["requester_pays"],
        r#"pass "request_payer": True for S3, or "headers": {"x-goog-user-project": ...} for GCS"#,
    ),
    (&["session", "credential"], r#"pass "credentials", with a boto3 session or a function"#),
    (&["username"], r#"pass "access_key_id""#),
    (&["password"], r#"pass "secret_access_key""#),
    (&["profile_name"], r#"pass "profile""#),
    (&["use_ssl", "account_host"], r#"pass "endpoint", as a URL with http:// or https://"#),
    (&["verify"], r#"pass "ca_bundle" for a private authority; certificates are always checked"#),
    (
        &["config_kwargs", "config", "addressing_style"],
        r#"pass "virtual_hosted_style_request": True for virtual addressing, "region", or "anonymous": True, and timeout= and retries= beside storage_options"#,
    ),
    (&["s3_additional_kwargs"], r#"pass "aws_server_side_encryption" and "aws_sse_kms_key_id""#),
    (
        &["timeout", "requests_timeout", "socket_timeout", "connection_timeout", "read_timeout"],
        "pass timeout= beside storage_options",
    ),
    (&["retries"], "pass retries= beside storage_options"),
    (
        &[
            "block_size",
            "blocksize",
            "default_block_size",
            "cache_type",
            "default_cache_type",
            "default_fill_cache",
            "max_concurrency",
        ],
        "a loader has read_ahead= and cache_dir=",
    ),
    (
        &[
            "project",
            "access",
            "consistency",
            "cache_timeout",
            "check_connection",
            "default_location",
            "cache_regions",
            "version_aware",
            "asynchronous",
            "loop",
            "session_kwargs",
            "skip_instance_cache",
            "use_listings_cache",
            "listings_expiry_time",
        ],
        "it is not needed, so leave it out",
    ),
];

pub fn refuse(name: &str, value: &Value) -> Result<()> {
    let refusal = |cause: String| Err(Error::invalid(format!("storage_options: {cause}")));
    let for_token = match value {
        Value::Null => return Ok(()),
        Value::Object(_) => Some(r#"save it as a JSON file, and pass its path"#),
        Value::Array(_) => Some(r#"pass an object of google-auth as "credentials""#),
        _ if value == "cloud" => Some(r#"pass "instance_role": True"#),
        _ if value == "cache" || value == "browser" => {
            Some("leave it out, and run `gcloud auth application-default login`")
        }
        _ => None,
    };
    match (for_token, ADVICE.iter().find(|(names, _)| names.contains(&name))) {
        (Some(advice), _) if name == "token" => {
            refusal(format!("this value of \"token\" is not supported; {advice}"))
        }
        (_, Some((_, advice))) => refusal(format!("there is no option {name:?}; {advice}")),
        _ => Ok(()),
    }
}
