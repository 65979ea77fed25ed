//! Amazon S3, and servers that speak its protocol.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use reqwest::Url;

use super::{Connected, Failure, Scheme, Settings, Transport, aws_profile, cloud, cloud_options};
use crate::Result;
use crate::storage::remote::settings::{is_off, variable};

pub static SCHEME: Scheme = Scheme {
    names: &["s3"],
    example: "s3://bucket/key",
    writing: super::Writing::InParts { max_whole_if_new: 0 },
    version_header: "etag",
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
    cloud_options::canonicalize::<Key>(settings, "s3", &usual)?;
    let mut found = cloud_options::environment::<Key>("AWS_");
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
    // What a credentials function returns has the user's names, not `object_store`'s.
    if settings.has_any(&["token"])
        && !settings.has_any(&["access_key_id"])
        && !settings.has_any(&CREDENTIALS)
    {
        return Err(Failure::Lasting(
            "S3 needs access_key_id and secret_access_key, not a token alone".into(),
        ));
    }
    let pairs =
        cloud_options::configuration::<Key>(settings, &CREDENTIALS, &CREDENTIALS[..2])?.into_iter();
    let builder = pairs.fold(AmazonS3Builder::new(), |b, (key, value)| b.with_config(key, value));
    let builder = addressed(builder.with_bucket_name(bucket), bucket, settings);
    // Not every store that speaks S3 has the bulk request.
    let builder = builder.with_disable_bulk_delete(true);
    cloud::connect!(builder, settings, transport, signs_queries: true)
}

/// For virtual-hosted requests, `object_store` wants an endpoint that has the bucket in it.
fn addressed(builder: AmazonS3Builder, bucket: &str, settings: &Settings) -> AmazonS3Builder {
    let is_virtual = builder.get_config_value(&Key::VirtualHostedStyleRequest);
    let endpoint = [Key::S3Endpoint, Key::Endpoint]
        .iter()
        .find_map(|key| builder.get_config_value(key)?.parse::<Url>().ok());
    let Some(mut url) = endpoint.filter(|_| is_virtual.is_some_and(|flag| !is_off(&flag))) else {
        return builder;
    };
    let host = url.domain().map(|host| match host.strip_prefix(bucket) {
        Some(rest) if rest.starts_with('.') && !settings.endpoint_lacks_bucket => host.to_owned(),
        _ => format!("{bucket}.{host}"),
    });
    match host.filter(|host| url.set_host(Some(host)).is_ok()) {
        Some(_) => builder.with_config(Key::S3Endpoint, url.as_str().trim_end_matches('/')),
        // An IP address has no subdomains.
        None => builder.with_virtual_hosted_style_request(false),
    }
}
