//! Google Cloud Storage.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::cloud::{self, Cloud, Connector};
use super::{Connected, Scheme, Settings, Transport};
use crate::Result;
use crate::storage::remote::settings::variable;

pub static SCHEME: Scheme = Scheme {
    names: &["gs"],
    example: "gs://bucket/key",
    // Its multipart uploads take no preconditions.
    writing: super::Writing::InParts { max_whole_if_new: 5 << 40 },
    remembers_redirects: false,
    root_depth: |_| 1,
    credentials: &CREDENTIALS,
    access: "give them through GOOGLE_APPLICATION_CREDENTIALS, `gcloud auth application-default \
             login` or storage_options, or for this machine's own account pass \
             storage_options={\"instance_role\": True}",
    complete,
    connect,
};

const CREDENTIALS: [&str; 4] = [
    "google_bearer_token",
    "google_service_account",
    "google_service_account_key",
    "google_application_credentials",
];

fn complete(settings: &mut Settings) -> Result<()> {
    settings.rename("token", "bearer_token");
    settings.rename("endpoint", "base_url");
    let usual = ["service_account", "service_account_key", "token", "endpoint"];
    cloud::canonicalize::<Key>(settings, "gs", &usual)?;
    settings.fall_back_on(cloud::environment::<Key>("GOOGLE_"), &CREDENTIALS);
    if settings.lacks_credentials(&CREDENTIALS) {
        settings.fall_back("google_application_credentials", saved_by_gcloud());
    }
    let emulator = variable("STORAGE_EMULATOR_HOST");
    let with_scheme =
        |host: String| if host.contains("://") { host } else { format!("http://{host}") };
    settings.fall_back("google_base_url", emulator.map(with_scheme));
    Ok(())
}

fn saved_by_gcloud() -> Option<String> {
    let settings = match cfg!(windows) {
        true => PathBuf::from(variable("APPDATA")?),
        false => std::env::home_dir()?.join(".config"),
    };
    let folder = variable("CLOUDSDK_CONFIG").map_or(settings.join("gcloud"), PathBuf::from);
    let path = folder.join("application_default_credentials.json");
    path.to_str().filter(|_| path.is_file()).map(Into::into)
}

fn connect(bucket: &str, settings: &Settings, transport: &Transport) -> Connected {
    let mut settings = settings.clone();
    settings.rename("token", CREDENTIALS[0]);
    if let Some(url) = settings.values.get_mut("google_base_url") {
        url.truncate(url.trim_end_matches('/').len());
    }
    let pairs =
        cloud::configuration::<Key>(&settings, &CREDENTIALS, &CREDENTIALS[..1])?.into_iter();
    let builder =
        pairs.fold(GoogleCloudStorageBuilder::new(), |b, (key, value)| b.with_config(key, value));
    let builder = builder.with_bucket_name(bucket).with_retry(cloud::no_retries());
    Ok(Arc::new(Cloud(builder.with_http_connector(Connector::new(&settings, transport)?).build()?)))
}
