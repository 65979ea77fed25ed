//! The three clouds through `object_store`, which finds tokens, signs, lists and writes.
//!
//! Its requests go through our transport, and it never retries. A signed GET is handed back unsent,
//! so that every scheme's replies meet the same handling of ranges, versions and failures.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, Method};
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer};
use object_store::{
    ClientOptions, GetOptions, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion,
};
use reqwest::Request;

use super::last_keys::Renewal;
use super::{Address, Condition, Failure, Page, Settings, Store, Transport, Upload, web, xml};
use crate::Result;
use crate::runtime::process::lock;

pub struct Cloud<S> {
    pub store: S,
    pub connector: Connector,
    pub renewal: Renewal,
    /// Whether a request's signature covers its query, as that of S3 does.
    pub signs_queries: bool,
}

/// A [`Cloud`] from a builder that has its options. The three builders share no trait.
macro_rules! connect {
    ($builder:expr, $settings:expr, $transport:expr, signs_queries: $signs:expr) => {{
        use super::{cloud::*, cloud_options::no_retries, last_keys::Renewal};
        let (connector, renewal) = (Connector::new($settings, $transport)?, Renewal::default());
        let builder = $builder.with_retry(no_retries());
        let for_tokens = builder.clone().with_http_connector(connector.for_tokens()).build()?;
        let builder = builder.with_credentials(renewal.keep_last(for_tokens.credentials()));
        let store = builder.with_http_connector(connector.clone()).build()?;
        Ok(std::sync::Arc::new(Cloud { store, connector, renewal, signs_queries: $signs }))
    }};
}
pub(super) use connect;

/// Marks a request that is to be handed back, and receives it.
#[derive(Clone, Default)]
struct Unsent(Arc<Mutex<Option<Request>>>);

impl Unsent {
    /// The request that `call` makes with the extensions that it is given.
    async fn of<T, F>(call: impl FnOnce(http::Extensions) -> F) -> Result<Request, Failure>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let (unsent, mut extensions) = (Unsent::default(), http::Extensions::new());
        extensions.insert(unsent.clone());
        let failure = call(extensions).await.err();
        lock(&unsent.0).take().ok_or_else(|| failure.expect("nothing was sent").into())
    }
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

    /// The caller's headers are not for a token service.
    pub fn for_tokens(&self) -> Connector {
        Connector { transport: self.transport.clone(), headers: HeaderMap::new() }
    }

    async fn body_of(&self, request: Request) -> Result<Vec<u8>, Failure> {
        self.transport.body(self.transport.send(request).await?).await
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let (parts, body) = request.into_parts();
        let body = body.collect().await.map_err(|error| Failure::Lasting(error.to_string()))?;
        let request = self.transport.client.request(parts.method, parts.uri.to_string());
        let mut request = request.headers(self.headers.clone());
        let joins_parts = parts.uri.query().is_some_and(|query| query.contains("uploadId="));
        let if_new = IF_NEW.try_with(|&if_new| if_new).ok().filter(|_| joins_parts);
        if if_new == Some(true) {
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
        let body = self.transport.body(reply).await?;
        // Joining takes long, so S3 sends its status before it knows the outcome.
        if if_new.is_some()
            && memchr::memmem::find(&body, b"</CompleteMultipartUploadResult>").is_none()
        {
            return Err(Failure::of_reply(status, &headers, &body));
        }
        let mut response = HttpResponse::new(body.into());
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

impl<S: PaginatedListStore> Cloud<S> {
    async fn list_request(
        &self,
        prefix: &str,
        options: PaginatedListOptions,
    ) -> Result<Request, Failure> {
        let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
        Unsent::of(|extensions| {
            self.store.list_paginated(prefix, PaginatedListOptions { extensions, ..options })
        })
        .await
    }
}

#[async_trait::async_trait]
impl<S: ObjectStore + PaginatedListStore + MultipartStore + Signer> Store for Cloud<S> {
    async fn request(&self, at: &Address, range: Option<Range<u64>>) -> Result<Request, Failure> {
        let (path, options) = (path(at)?, GetOptions::new().with_range(range));
        Unsent::of(|marked| self.store.get_opts(&path, options.with_extensions(marked))).await
    }

    async fn list(
        &self,
        prefix: &Address,
        is_deep: bool,
        page_token: Option<String>,
    ) -> Result<Page, Failure> {
        let delimiter = (!is_deep).then_some("/".into());
        let options = PaginatedListOptions { delimiter, page_token, ..Default::default() };
        xml::page(&self.connector.body_of(self.list_request(&prefix.key, options).await?).await?)
    }

    async fn earlier_uploads(
        &self,
        at: &Address,
        own: &str,
        within: Duration,
    ) -> Result<Vec<String>, Failure> {
        let query = [("uploads", ""), ("prefix", &at.key[..])];
        let request = if self.signs_queries {
            let (root, options) = (Path::default(), SignedUrlOptions::new().with_query(query));
            let lifetime = Duration::from_secs(900);
            let url = self.store.signed_url_opts(Method::GET, &root, lifetime, &options).await?;
            self.connector
                .transport
                .client
                .get(url)
                .headers(self.connector.headers.clone())
                .build()?
        } else {
            let mut request = self.list_request("", Default::default()).await?;
            request.url_mut().query_pairs_mut().clear().extend_pairs(query);
            request
        };
        xml::earlier_uploads(&self.connector.body_of(request).await?, &at.key, own, within)
    }

    fn explain(&self, failure: Failure) -> Failure {
        (failure.is_denial() && !failure.accepts_credentials())
            .then(|| self.renewal.failure())
            .flatten()
            .unwrap_or(failure)
    }

    async fn upload(&self, at: &Address, step: Upload) -> Result<String, Failure> {
        let (store, path) = (&self.store, &path(at)?);
        match step {
            Upload::Begin => return Ok(store.create_multipart(path).await?),
            Upload::Part { id, number, bytes } => {
                return Ok(store.put_part(path, &id, number, bytes.into()).await?.content_id);
            }
            Upload::Whole { bytes, condition } => {
                let mode = match condition {
                    Condition::None => PutMode::Overwrite,
                    Condition::New => PutMode::Create,
                    Condition::Unchanged(version) => PutMode::Update(UpdateVersion {
                        e_tag: Some(version.clone()),
                        version: Some(version),
                    }),
                };
                store.put_opts(path, bytes.into(), mode.into()).await?;
            }
            Upload::Complete { id, parts, if_new } => {
                let parts = parts.into_iter().map(|content_id| PartId { content_id });
                IF_NEW.scope(if_new, store.complete_multipart(path, &id, parts.collect())).await?;
            }
            Upload::Abort { id } => store.abort_multipart(path, &id).await?,
            Upload::Delete => match store.delete(path).await {
                // Azure reports it within a reply that succeeds.
                Err(object_store::Error::NotFound { .. }) => {}
                outcome => outcome?,
            },
        }
        Ok(String::new())
    }
}
