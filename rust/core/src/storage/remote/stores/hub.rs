//! Repositories on the Hugging Face Hub.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use reqwest::Request;

use super::web::{self, Web};
use super::{Address, Connected, Failure, Listing, Scheme, Settings, Store, Transport};
use crate::Result;
use crate::storage::remote::address::encoded;
use crate::storage::remote::settings::variable;
use crate::storage::remote::transport::text;

pub static SCHEME: Scheme = Scheme {
    names: &["hf"],
    example: "hf://datasets/owner/name/path",
    writing: super::Writing::None,
    remembers_redirects: true,
    root_depth: |path| if split_kind(path).0.is_some() { 3 } else { 2 },
    credentials: &["token"],
    access: "check the repository's name, accept its terms if it is gated, and set HF_TOKEN or \
             storage_options={\"token\": ...}",
    complete,
    connect,
};

fn split_kind(path: &str) -> (Option<&str>, &str) {
    match path.split_once('/') {
        Some((kind @ ("datasets" | "spaces" | "models"), rest)) => (Some(kind), rest),
        _ => (None, path),
    }
}

fn complete(settings: &mut Settings) -> Result<()> {
    settings.allow_only("hf", &["token", "endpoint"])?;
    settings
        .fall_back("endpoint", variable("HF_ENDPOINT").or(Some("https://huggingface.co".into())));
    if settings.lacks_credentials(&["token"]) {
        settings.fall_back("token", variable("HF_TOKEN").or_else(saved_token));
    }
    Ok(())
}

fn saved_token() -> Option<String> {
    let path = |name| variable(name).map(PathBuf::from);
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let home = || path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
    let file = path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?;
    Some(std::fs::read_to_string(file).ok()?.trim().to_owned()).filter(|token| !token.is_empty())
}

fn connect(bucket: &str, settings: &Settings, transport: &Transport) -> Connected {
    let endpoint = web::endpoint(settings.get("endpoint").unwrap_or_default())?;
    let (kind, repository) = split_kind(bucket);
    let (name, revision) = repository.split_once('@').unwrap_or((repository, "main"));
    let kind = kind.unwrap_or("models");
    let folder = if kind == "models" { String::new() } else { format!("/{kind}") };
    let files = format!("{endpoint}{folder}/{name}/resolve/{revision}");
    let web = Web::new(settings, transport, move |at| format!("{files}/{}", encoded(&at.key)))?;
    Ok(Arc::new(Hub { web, tree: format!("{endpoint}/api/{kind}/{name}/tree/{revision}") }))
}

struct Hub {
    web: Web,
    tree: String,
}

#[async_trait::async_trait]
impl Store for Hub {
    async fn request(&self, at: &Address, range: Option<Range<u64>>) -> Result<Request, Failure> {
        self.web.request(at, range).await
    }

    async fn list(
        &self,
        prefix: &str,
        is_deep: bool,
        from: Option<String>,
    ) -> Result<Listing, Failure> {
        #[derive(serde::Deserialize)]
        struct Entry {
            r#type: String,
            path: String,
        }
        let folder = prefix.rsplit_once('/').map(|(folder, _)| format!("/{}", encoded(folder)));
        let query = from.unwrap_or_else(|| format!("recursive={is_deep}"));
        let url = format!("{}{}?{query}", self.tree, folder.unwrap_or_default());
        let reply = self.web.transport.send(self.web.get(&url, None)?).await?;
        // Only the link's query is taken, so that the token cannot be led elsewhere.
        let mut links = text(reply.headers(), "link").unwrap_or_default().split('<');
        let next = links.find(|link| link.contains("rel=\"next\""));
        let next =
            next.and_then(|link| Some(link.split_once('>')?.0.split_once('?')?.1.to_owned()));
        let entries: Vec<Entry> = serde_json::from_slice(&self.web.transport.body(reply).await?)
            .map_err(|_| Failure::Lasting("the server's listing cannot be read".into()))?;
        let files = entries.into_iter().filter(|entry| entry.r#type == "file");
        Ok(Listing { keys: files.map(|entry| entry.path).collect(), next })
    }
}
