//! Plain HTTP. `object_store` would drop a query, and refuse a server without ranges or lengths.

use std::ops::Range;
use std::sync::Arc;

use http::header::{
    AUTHORIZATION, CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue, IF_MATCH, IF_NONE_MATCH,
};
use reqwest::{Request, Url};

use super::{
    Address, Condition, Failure, Page, Scheme, Settings, Store, Transport, Upload, hub_api,
};
use crate::storage::remote::transport::with_range;

pub static SCHEME: Scheme = Scheme {
    names: &["http", "https"],
    example: "https://host/path",
    writing: super::Writing::Whole,
    version_header: "etag",
    root_depth: |_| 1,
    credentials: &["token"],
    access: "check that a signed URL is whole and has not expired, or pass credentials in \
             storage_options as \"token\" or \"headers\"",
    complete: |settings| settings.allow_only("http", &["token"]),
    connect: |_, settings, transport| Ok(Arc::new(Web::new(settings, transport, Address::whole)?)),
};

pub struct Web {
    pub transport: Transport,
    /// Another store that lists the same objects.
    pub listings: Option<Arc<dyn Store>>,
    pub headers: HeaderMap,
    url_of: Box<dyn Fn(&Address) -> String + Send + Sync>,
}

impl Web {
    pub fn new(
        settings: &Settings,
        transport: &Transport,
        url_of: impl Fn(&Address) -> String + Send + Sync + 'static,
    ) -> Result<Web, Failure> {
        let headers = headers(settings, settings.get("token"))?;
        Ok(Web { transport: transport.clone(), listings: None, headers, url_of: Box::new(url_of) })
    }
}

/// The caller's headers, and `token` as a bearer's.
pub fn headers(settings: &Settings, token: Option<&str>) -> Result<HeaderMap, Failure> {
    let token = token.filter(|_| !settings.anonymous);
    let token = token.map(|token| (AUTHORIZATION.to_string(), format!("Bearer {token}")));
    let pairs = token.iter().chain(&settings.headers).map(|(name, value)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    });
    let wrong = || Failure::Lasting("a header or token has characters that HTTP forbids".into());
    pairs.collect::<Option<_>>().ok_or_else(wrong)
}

/// `text` as the start of URLs, without a last slash.
pub fn endpoint(text: &str) -> Result<&str, Failure> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(text.trim_end_matches('/')),
        _ => Err(Failure::Lasting("the endpoint must be an http:// or https:// URL".into())),
    }
}

#[async_trait::async_trait]
impl Store for Web {
    async fn request(&self, at: &Address, range: Option<Range<u64>>) -> Result<Request, Failure> {
        with_range(
            self.transport.client.get((self.url_of)(at)).headers(self.headers.clone()),
            range,
        )
    }

    async fn list(
        &self,
        prefix: &Address,
        is_deep: bool,
        from: Option<String>,
    ) -> Result<Page, Failure> {
        match &self.listings {
            Some(other) => other.list(prefix, true, from).await,
            None => {
                hub_api::list_by_url(&self.transport, &self.headers, prefix, is_deep, from).await
            }
        }
    }

    async fn upload(&self, at: &Address, step: Upload) -> Result<String, Failure> {
        let (client, url) = (&self.transport.client, (self.url_of)(at));
        let request = match step {
            Upload::Whole { bytes, condition } => {
                let request = client.put(url).header(CONTENT_LENGTH, bytes.len()).body(bytes);
                match condition {
                    Condition::None => request,
                    Condition::New => request.header(IF_NONE_MATCH, "*"),
                    Condition::Unchanged(tag) => request.header(IF_MATCH, tag),
                }
            }
            Upload::Delete => client.delete(url),
            _ => unreachable!("it is written whole"),
        };
        let request = request.headers(self.headers.clone()).build()?;
        self.transport.send(request).await.map(|_| String::new())
    }
}
