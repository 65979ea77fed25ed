//! Repositories and buckets on the Hugging Face Hub.

use std::ops::Range;
use std::sync::Arc;

use reqwest::Request;

use super::hub_api::{Repository, root_depth};
use super::web::{self, Web};
use super::{Address, Connected, Failure, Page, Scheme, Settings, Store, Transport, hub_token};
use crate::Result;
use crate::storage::remote::address::encoded;
use crate::storage::remote::settings::variable;

pub static SCHEME: Scheme = Scheme {
    names: &["hf"],
    example: "hf://datasets/owner/name/path",
    writing: super::Writing::None,
    version_header: "etag",
    root_depth,
    credentials: &["token"],
    access: "check the repository's name, accept its terms if it is gated, and set HF_TOKEN or \
             storage_options={\"token\": ...}",
    complete,
    connect,
};

fn complete(settings: &mut Settings) -> Result<()> {
    settings.allow_only("hf", &["token", "endpoint"])?;
    settings
        .fall_back("endpoint", variable("HF_ENDPOINT").or(Some("https://huggingface.co".into())));
    if settings.lacks_credentials(&["token"]) { hub_token::add(settings) } else { Ok(()) }
}

fn connect(bucket: &str, settings: &Settings, transport: &Transport) -> Connected {
    let endpoint = web::endpoint(settings.get("endpoint").unwrap_or_default())?;
    let (name, revision) = bucket.split_once('@').unwrap_or((bucket, "main"));
    let repository = Repository::new(endpoint, name, revision);
    if repository.is_bucket && name != bucket {
        return Err(Failure::Lasting("a bucket has no revisions; leave out the @".into()));
    }
    let files = repository.files.clone();
    let web = Web::new(settings, transport, move |at| format!("{files}/{}", encoded(&at.key)))?;
    Ok(Arc::new(Hub { web, repository }))
}

struct Hub {
    web: Web,
    repository: Repository,
}

#[async_trait::async_trait]
impl Store for Hub {
    async fn request(&self, at: &Address, range: Option<Range<u64>>) -> Result<Request, Failure> {
        self.web.request(at, range).await
    }

    async fn list(
        &self,
        prefix: &Address,
        is_deep: bool,
        from: Option<String>,
    ) -> Result<Page, Failure> {
        self.repository
            .list(&self.web.transport, &self.web.headers, &prefix.key, is_deep, from)
            .await
    }
}
