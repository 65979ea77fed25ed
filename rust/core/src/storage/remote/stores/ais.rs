//! AIStore: objects through its HTTP interface, and listings through its S3 interface.

use std::sync::Arc;

use super::web::{self, Web};
use super::{Address, Connected, Scheme, Settings, Transport, s3};
use crate::storage::remote::address::encoded;
use crate::storage::remote::settings::variable;
use crate::{Error, Result};

pub static SCHEME: Scheme = Scheme {
    names: &["ais"],
    example: "ais://bucket/key",
    writing: super::Writing::Whole,
    version_header: "etag",
    root_depth: |_| 1,
    credentials: &["token"],
    access: "set AIS_AUTHN_TOKEN or storage_options={\"token\": ...}",
    complete,
    connect,
};

fn complete(settings: &mut Settings) -> Result<()> {
    settings.allow_only("ais", &["token", "endpoint"])?;
    settings.fall_back("endpoint", variable("AIS_ENDPOINT"));
    if settings.lacks_credentials(&["token"]) {
        settings.fall_back("token", variable("AIS_AUTHN_TOKEN"));
    }
    settings.get("endpoint").map(drop).ok_or_else(|| {
        Error::invalid("ais:// needs AIS_ENDPOINT, or storage_options={\"endpoint\": ...}")
    })
}

fn connect(bucket: &str, settings: &Settings, transport: &Transport) -> Connected {
    let endpoint = web::endpoint(settings.get("endpoint").unwrap_or_default())?;
    let mut as_s3 = Settings { headers: settings.headers.clone(), ..Settings::default() };
    as_s3.fall_back("aws_endpoint", Some(format!("{endpoint}/s3")));
    let token = settings.get("token").filter(|_| !settings.anonymous);
    as_s3.headers.extend(token.map(|token| ("authorization".into(), format!("Bearer {token}"))));
    let objects = format!("{endpoint}/v1/objects/{}", encoded(bucket));
    let url_of = move |at: &Address| format!("{objects}/{}?provider=ais", encoded(&at.key));
    let mut web = Web::new(settings, transport, url_of)?;
    web.listings = Some((s3::SCHEME.connect)(bucket, &as_s3, transport)?);
    Ok(Arc::new(web))
}
