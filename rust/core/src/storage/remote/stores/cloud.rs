//! The three clouds through `object_store`, which finds tokens, signs, lists and writes.
//!
//! Its requests go through our transport, and it never retries. A signed GET is handed back unsent,
//! so that every scheme's replies meet the same handling of ranges, versions and failures.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use http::HeaderMap;
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{
    ClientConfigKey, ClientOptions, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutOptions,
    RetryConfig,
};
use reqwest::Request;

use super::{Address, Failure, Listing, Settings, Store, Transport, Upload, web};
use crate::Result;
use crate::runtime::process::lock;
use crate::storage::remote::settings::{unknown, variable};

pub struct Cloud<S>(pub S);

pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// `object_store`'s own name for an option, unless that is one of the HTTP client that we replace.
fn canonical<K: FromStr + AsRef<str>>(name: &str) -> Option<String> {
    let name = name.parse::<K>().ok()?.as_ref().to_owned();
    name.parse::<ClientConfigKey>().is_err().then_some(name)
}

/// Gives every value its canonical name. `usual` are the names to suggest.
pub fn canonicalize<K: FromStr + AsRef<str>>(
    settings: &mut Settings,
    scheme: &str,
    usual: &[&str],
) -> Result<()> {
    // An http:// endpoint is permission enough.
    settings.values.retain(|name, _| !name.ends_with("allow_http"));
    let renamed = std::mem::take(&mut settings.values).into_iter().map(|(name, value)| {
        Ok((canonical::<K>(&name).ok_or_else(|| unknown(scheme, &name, usual))?, value))
    });
    settings.values = renamed.collect::<Result<_>>()?;
    Ok(())
}

/// The options among the variables that begin with `prefix`.
pub fn environment<K: FromStr + AsRef<str>>(prefix: &str) -> BTreeMap<String, String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let own = names.filter(|name| name.starts_with(prefix));
    own.filter_map(|name| Some((canonical::<K>(&name.to_lowercase())?, variable(&name)?))).collect()
}

/// The settings as a builder takes them. Without credentials they turn signing off, and give
/// `placeholders`, since a builder that has none would ask the instance's metadata address.
pub fn configuration<K: FromStr + AsRef<str>>(
    settings: &Settings,
    credentials: &[&str],
    placeholders: &[&str],
) -> Result<Vec<(K, String)>, Failure> {
    let parse = |(name, value): (&str, &str)| Some((name.parse::<K>().ok()?, value.to_owned()));
    let (own, fresh): (Vec<_>, Vec<_>) = (settings.values.iter())
        .map(|(name, value)| (&name[..], &value[..]))
        .partition(|(name, _)| canonical::<K>(name).as_deref() == Some(name));
    // What came after `canonicalize`, such as a callback's keys, has the last word.
    let mut pairs: Vec<_> = own.into_iter().chain(fresh).filter_map(parse).collect();
    for (key, value) in &pairs {
        let name = key.as_ref();
        if name.ends_with("_endpoint") && !name.contains("use_") || name.ends_with("_url") {
            web::endpoint(value)?;
        } else if !name.contains("account") && http::HeaderValue::try_from(value).is_err() {
            return Err(Failure::Lasting(format!("{name} has characters that HTTP forbids")));
        }
    }
    let has_some = pairs.iter().any(|(key, _)| credentials.contains(&key.as_ref()));
    if settings.anonymous || !(has_some || settings.instance_role) {
        pairs.retain(|(key, _)| !credentials.contains(&key.as_ref()));
        let unsigned = placeholders.iter().map(|&name| (name, "none"));
        pairs.extend(unsigned.chain([("skip_signature", "true")]).filter_map(parse));
    }
    Ok(pairs)
}

/// Marks a request that is to be handed back, and receives it.
#[derive(Clone, Default)]
struct Unsent(Arc<Mutex<Option<Request>>>);

/// Marks a request to the store itself. The caller's headers are not for a token service.
#[derive(Clone)]
struct ToStore;

fn to_store() -> http::Extensions {
    let mut extensions = http::Extensions::new();
    extensions.insert(ToStore);
    extensions
}

tokio::task_local! {
    /// Whether the parts being joined must make a new object. `object_store` has no argument for it.
    static IF_NEW: bool;
}

#[derive(Clone, Debug)]
pub struct Connector {
    transport: Transport,
    headers: HeaderMap,
}

impl Connector {
    pub fn new(settings: &Settings, transport: &Transport) -> Result<Connector, Failure> {
        Ok(Connector { transport: transport.clone(), headers: web::headers(settings, None)? })
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let (parts, body) = request.into_parts();
        let body = body.collect().await.map_err(|error| Failure::Lasting(error.to_string()))?;
        let mut request = self.transport.client.request(parts.method, parts.uri.to_string());
        if parts.extensions.get::<ToStore>().is_some() {
            request = request.headers(self.headers.clone());
        }
        if IF_NEW.try_with(|&if_new| if_new) == Ok(true)
            && parts.uri.query().is_some_and(|query| query.contains("uploadId="))
        {
            request = request.header(http::header::IF_NONE_MATCH, "*");
        }
        let body = body.to_bytes();
        let request = if body.is_empty() { request } else { request.body(body) };
        let request = request.headers(parts.headers).build()?;
        if let Some(Unsent(slot)) = parts.extensions.get() {
            *lock(slot) = Some(request);
            return Err(Failure::Lasting("it is handed back".into()));
        }
        let reply = self.transport.send(request).await?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let mut response = HttpResponse::new(self.transport.body(reply).await?.into());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.send(request).await.map_err(|failure| HttpError::new(HttpErrorKind::Unknown, failure))
    }
}

fn path(at: &Address) -> Result<Path, Failure> {
    Path::parse(&at.key).map_err(|_| {
        Failure::Lasting("a key cannot have control codes, or an empty, . or .. part".into())
    })
}

#[async_trait::async_trait]
impl<S: ObjectStore + PaginatedListStore + MultipartStore> Store for Cloud<S> {
    async fn request(&self, at: &Address, range: Option<Range<u64>>) -> Result<Request, Failure> {
        let (unsent, mut options) =
            (Unsent::default(), GetOptions::new().with_range(range).with_extensions(to_store()));
        options.extensions.insert(unsent.clone());
        let outcome = self.0.get_opts(&path(at)?, options).await;
        let request = lock(&unsent.0).take();
        request.ok_or_else(|| {
            let failure = outcome.map_or_else(Failure::from, |_| Failure::changed());
            let cause = format!("cannot get credentials: {failure}");
            if failure.is_passing() { Failure::Outage(cause) } else { Failure::Lasting(cause) }
        })
    }

    async fn list(
        &self,
        prefix: &str,
        is_deep: bool,
        from: Option<String>,
    ) -> Result<Listing, Failure> {
        let delimiter = (!is_deep).then_some("/".into());
        let options = PaginatedListOptions {
            delimiter,
            page_token: from,
            extensions: to_store(),
            ..Default::default()
        };
        let page = self.0.list_paginated(Some(prefix).filter(|p| !p.is_empty()), options).await?;
        let keys = page.result.objects.into_iter().map(|object| object.location.into());
        Ok(Listing { keys: keys.collect(), next: page.page_token.filter(|next| !next.is_empty()) })
    }

    async fn upload(&self, at: &Address, step: Upload) -> Result<String, Failure> {
        let (store, path) = (&self.0, &path(at)?);
        match step {
            Upload::Begin => return Ok(store.create_multipart(path).await?),
            Upload::Part { id, number, bytes } => {
                return Ok(store.put_part(path, &id, number, bytes.into()).await?.content_id);
            }
            Upload::Whole { bytes, if_new } => {
                let mode = if if_new { PutMode::Create } else { PutMode::Overwrite };
                let options = PutOptions { mode, extensions: to_store(), ..Default::default() };
                store.put_opts(path, bytes.into(), options).await?;
            }
            Upload::Complete { id, parts, if_new } => {
                let parts = parts.into_iter().map(|content_id| PartId { content_id });
                IF_NEW.scope(if_new, store.complete_multipart(path, &id, parts.collect())).await?;
            }
            Upload::Abort { id } => store.abort_multipart(path, &id).await?,
            Upload::Delete => store.delete(path).await?,
        }
        Ok(String::new())
    }
}
