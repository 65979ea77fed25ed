//! Google Cloud Storage.

use std::path::{Path, PathBuf};

use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::{Connected, Scheme, Settings, Transport, cloud, cloud_options};
use crate::Result;
use crate::storage::remote::settings::variable;

pub static SCHEME: Scheme = Scheme {
    names: &["gs"],
    example: "gs://bucket/key",
    // Its multipart uploads take no preconditions.
    writing: super::Writing::InParts { max_whole_if_new: 5 << 40 },
    version_header: "x-goog-generation",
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
    // As gcsfs takes it.
    let is_file = settings
        .get("token")
        .is_some_and(|token| token.ends_with(".json") || Path::new(token).is_file());
    settings.rename("token", if is_file { "application_credentials" } else { "bearer_token" });
    settings.rename("endpoint", "base_url");
    let usual = ["service_account", "service_account_key", "token", "endpoint"];
    cloud_options::canonicalize::<Key>(settings, "gs", &usual)?;
    settings.fall_back_on(cloud_options::environment::<Key>("GOOGLE_"), &CREDENTIALS);
    if settings.lacks_credentials(&CREDENTIALS) {
        settings.fall_back("google_application_credentials", saved_by_gcloud());
    }
    let emulator = variable("STORAGE_EMULATOR_HOST");
    let with_scheme =
        |host: String| if host.contains("://") { host } else { format!("http://{host}") };
    settings.fall_back("google_base_url", emulator.map(with_scheme));
    leave_to_sdk(settings)
}

/// `object_store` knows only the files of service accounts and of users.
fn leave_to_sdk(settings: &mut Settings) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct File {
        r#type: String,
    }
    for name in [CREDENTIALS[1], CREDENTIALS[3]] {
        let Some(path) = settings.get(name).map(String::from) else { continue };
        let file = std::fs::read(&path).ok().and_then(|file| serde_json::from_slice(&file).ok());
        let is_known =
            |file: &File| ["service_account", "authorized_user"].contains(&&*file.r#type);
        let Some(File { r#type: kind }) = file.filter(|file| !is_known(file)) else { continue };
        settings.values.remove(name);
        if settings.lacks_credentials(&CREDENTIALS[..3]) {
            settings.callback = settings.ask_sdk("gs", &path)?.map(|(_, callback)| callback);
            // Public data can be read all the same.
            settings.advice = settings.callback.is_none().then(|| {
                format!(
                    "no credentials were sent, since those in {path:?} are of the type {kind:?}, \
                     which needs google-auth; run `pip install 'google-auth[requests]'`"
                )
            });
        }
    }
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
    let pairs = cloud_options::configuration::<Key>(&settings, &CREDENTIALS, &CREDENTIALS[..1])?
        .into_iter();
    let builder =
        pairs.fold(GoogleCloudStorageBuilder::new(), |b, (key, value)| b.with_config(key, value));
    let builder = builder.with_bucket_name(bucket);
    cloud::connect!(builder, &settings, transport, signs_queries: false)
}
