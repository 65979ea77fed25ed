//! Azure Blob Storage.

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::{Connected, Failure, Scheme, Settings, Transport, cloud, cloud_options};
use crate::storage::remote::settings::{is_off, variable};
use crate::{Error, Result};

pub static SCHEME: Scheme = Scheme {
    names: &["az"],
    example: "az://container/key",
    // A Shared Key signs the condition, and `object_store` sets one only on a single request.
    writing: super::Writing::InParts { max_whole_if_new: 5000 << 20 },
    version_header: "etag",
    root_depth: |_| 1,
    credentials: &CREDENTIALS,
    access: "give them through AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_TOKEN or \
             storage_options, or for this machine's managed identity pass \
             storage_options={\"instance_role\": True}",
    complete,
    connect,
};

const ACCOUNT: &str = "azure_storage_account_name";
const CREDENTIALS: [&str; 7] = [
    "azure_storage_token",
    "azure_storage_account_key",
    "azure_storage_sas_key",
    "azure_storage_client_secret",
    "azure_federated_token_file",
    "azure_use_azure_cli",
    "azure_storage_use_emulator",
];

fn complete(settings: &mut Settings) -> Result<()> {
    let given = settings.values.remove("connection_string");
    let usual =
        ["account_name", "account_key", "sas_token", "token", "connection_string", "endpoint"];
    cloud_options::canonicalize::<Key>(settings, "az", &usual)?;
    settings.fall_back_on(parse_connection(given), &[]);
    let short = [(ACCOUNT, "AZURE_STORAGE_ACCOUNT"), (CREDENTIALS[1], "AZURE_STORAGE_KEY")];
    let short = short.into_iter().filter_map(|(name, own)| Some((name.into(), variable(own)?)));
    let connection = parse_connection(variable("AZURE_STORAGE_CONNECTION_STRING"));
    let found =
        cloud_options::environment::<Key>("AZURE_").into_iter().chain(short).chain(connection);
    settings.fall_back_on(found, &CREDENTIALS);
    let is_asked_for = settings.instance_role;
    settings.values.retain(|_, value| is_asked_for || value != "managed_identity");
    settings.values.retain(|name, value| !(name.contains("_use_") && is_off(value)));
    if !settings.has_any(&[ACCOUNT, "azure_storage_use_emulator"]) {
        return Err(Error::invalid(
            "az:// needs AZURE_STORAGE_ACCOUNT_NAME, or storage_options={\"account_name\": ...}",
        ));
    }
    Ok(())
}

fn parse_connection(text: Option<String>) -> Vec<(String, String)> {
    let parts = text.iter().flat_map(|text| text.split(';')).filter_map(|part| {
        let (name, value) = part.trim().split_once('=')?;
        let name = match name {
            "AccountName" => ACCOUNT,
            "AccountKey" => CREDENTIALS[1],
            "SharedAccessSignature" => CREDENTIALS[2],
            "BlobEndpoint" => "azure_storage_endpoint",
            "UseDevelopmentStorage" => "azure_storage_use_emulator",
            _ => return None,
        };
        Some((name.into(), value.into()))
    });
    parts.collect()
}

fn connect(container: &str, settings: &Settings, transport: &Transport) -> Connected {
    // With half an identity, the builder would go on to the instance's metadata address.
    let identity = ["azure_storage_client_id", "azure_storage_tenant_id"];
    if settings.has_any(&CREDENTIALS[3..5])
        && identity.iter().any(|name| settings.get(name).is_none())
    {
        return Err(Failure::Lasting(
            "an application's identity needs client_id and tenant_id".into(),
        ));
    }
    let pairs =
        cloud_options::configuration::<Key>(settings, &CREDENTIALS, &CREDENTIALS[..1])?.into_iter();
    let builder =
        pairs.fold(MicrosoftAzureBuilder::new(), |b, (key, value)| b.with_config(key, value));
    let builder = builder.with_container_name(container);
    cloud::connect!(builder, settings, transport, signs_queries: false)
}
