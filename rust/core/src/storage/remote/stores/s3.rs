//! Amazon S3, and servers that speak its protocol.

use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::cloud::{self, Cloud, Connector};
use super::{Connected, Scheme, Settings, Transport, aws_profile};
use crate::Result;
use crate::storage::remote::settings::variable;

pub static SCHEME: Scheme = Scheme {
    names: &["s3"],
    example: "s3://bucket/key",
    writing: super::Writing::InParts { max_whole_if_new: 0 },
    remembers_redirects: false,
    root_depth: |_| 1,
    credentials: &CREDENTIALS,
    access: "give them through AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE or \
             storage_options, or for this machine's own role pass \
             storage_options={\"instance_role\": True}. S3 also answers so for a missing key",
    complete,
    connect,
};

const CREDENTIALS: [&str; 3] =
    ["aws_access_key_id", "aws_secret_access_key", "aws_web_identity_token_file"];

fn complete(settings: &mut Settings) -> Result<()> {
    let usual = ["access_key_id", "secret_access_key", "token", "region", "profile", "endpoint"];
    let profile = settings.values.remove("profile");
    cloud::canonicalize::<Key>(settings, "s3", &usual)?;
    let mut found = cloud::environment::<Key>("AWS_");
    // Keys from one place must not meet a token from another.
    if profile.is_some() || !settings.lacks_credentials(&CREDENTIALS) {
        found.retain(|name, _| !CREDENTIALS.contains(&&name[..]) && name != "aws_session_token");
    }
    if !found.contains_key("aws_role_arn") {
        found.remove("aws_web_identity_token_file");
    }
    if let Some(endpoint) = found.remove(Key::S3Endpoint.as_ref()) {
        found.insert("aws_endpoint".into(), endpoint);
    }
    settings.fall_back_on(found, &[]);
    settings.fall_back("aws_metadata_endpoint", variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"));
    let bundle = variable("AWS_CA_BUNDLE").filter(|path| std::path::Path::new(path).is_file());
    settings.ca_bundle = settings.ca_bundle.take().or(bundle);
    let needs_keys = settings.lacks_credentials(&CREDENTIALS);
    aws_profile::add(settings, profile, needs_keys)?;
    if settings.has_any(&["aws_web_identity_token_file"]) && !settings.has_any(&["aws_role_arn"]) {
        return Err(crate::Error::invalid(
            "storage_options: web_identity_token_file needs role_arn",
        ));
    }
    Ok(())
}

fn connect(bucket: &str, settings: &Settings, transport: &Transport) -> Connected {
    let pairs = cloud::configuration::<Key>(settings, &CREDENTIALS, &CREDENTIALS[..2])?.into_iter();
    let builder = pairs.fold(AmazonS3Builder::new(), |b, (key, value)| b.with_config(key, value));
    let builder = builder.with_bucket_name(bucket).with_retry(cloud::no_retries());
    // Not every store that speaks S3 has the bulk request.
    let builder = builder.with_disable_bulk_delete(true);
    Ok(Arc::new(Cloud(builder.with_http_connector(Connector::new(settings, transport)?).build()?)))
}
