//! The token for the Hugging Face Hub, from the environment or from `hf auth login`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Settings;
use crate::storage::remote::settings::{Options, is_off, variable};
use crate::{Error, Result};

pub fn add(settings: &mut Settings) -> Result<()> {
    let is_disabled = variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(|flag| !is_off(&flag));
    if is_disabled && !settings.needs_credentials {
        return Ok(());
    }
    let given = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN"));
    let file = token_file().filter(|file| given.is_none() && read(file).is_some());
    // A login through the browser gives a token that expires, and huggingface_hub renews it.
    let logins = file.as_ref().and_then(|file| read(&file.with_file_name("stored_tokens")));
    let needs_sdk = logins.is_some_and(|logins| logins.contains("refresh_token"))
        || variable("HF_PROFILE").or_else(|| variable("HF_OIDC_RESOURCE")).is_some();
    if needs_sdk && let Some((_, callback)) = settings.ask_sdk("hf", "")? {
        settings.callback = Some(callback);
    } else if let Some(file) = file {
        // Another process may renew it.
        settings.callback = Some(Arc::new(move || {
            let token = read(&file).ok_or_else(|| {
                Error::invalid(format!("{file:?} holds no token any more; run `hf auth login`"))
            })?;
            Ok(Options::from_iter([("token".into(), token.into())]))
        }));
    } else {
        settings.fall_back("token", given);
    }
    Ok(())
}

fn token_file() -> Option<PathBuf> {
    let path = |name| variable(name).map(|text| crate::storage::paths::local(&text));
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let home = || path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
    std::path::absolute(path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?).ok()
}

fn read(file: &Path) -> Option<String> {
    Some(std::fs::read_to_string(file).ok()?.trim().to_owned()).filter(|text| !text.is_empty())
}
