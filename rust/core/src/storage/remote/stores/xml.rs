//! The XML replies of S3, GCS and Azure that we read ourselves.
//!
//! `object_store` fails a whole listing for one key with an empty part, takes a folder's marker for
//! a file, and takes a truncated listing without a token for whole.

use std::time::Duration;

use chrono::DateTime;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use super::{Failure, Page};

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Objects {
    contents: Vec<Entry>,
    common_prefixes: Vec<Prefix>,
    is_truncated: Option<bool>,
    next_continuation_token: String,
    /// Azure has these two.
    blobs: Option<Blobs>,
    next_marker: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    key: String,
    size: u64,
    #[serde(rename = "ETag")]
    tag: Option<String>,
}

#[derive(Deserialize)]
struct Prefix {
    #[serde(rename = "Prefix", alias = "Name", default)]
    key: String,
}

#[derive(Default, Deserialize)]
struct Blobs {
    #[serde(rename = "Blob", default)]
    blobs: Vec<Blob>,
    #[serde(rename = "BlobPrefix", default)]
    prefixes: Vec<Prefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: String,
    properties: Properties,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "Content-Length")]
    size: u64,
    #[serde(rename = "ResourceType", default)]
    kind: String,
    #[serde(rename = "Etag")]
    tag: Option<String>,
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    // All of a listing's parts are optional, so an error or a web page would pass for an empty one.
    let has = |text: &str| memchr::memmem::find(body, text.as_bytes()).is_some();
    let roots = ["<ListBucket", "<EnumerationResults", "<ListMultipartUploadsResult"];
    if !roots.into_iter().any(has) && has("<Error>") {
        return Err(Failure::of_reply(StatusCode::OK, &HeaderMap::new(), body));
    }
    let parsed = quick_xml::de::from_reader(body).ok().filter(|_| roots.into_iter().any(has));
    parsed.ok_or_else(|| Failure::Lasting("the server's listing cannot be read".into()))
}

pub fn page(body: &[u8]) -> Result<Page, Failure> {
    let Objects {
        contents,
        common_prefixes,
        is_truncated,
        next_continuation_token,
        blobs,
        next_marker,
    } = parse(body)?;
    let next = if blobs.is_some() { next_marker } else { next_continuation_token };
    if is_truncated == Some(true) && next.is_empty() {
        return Err(Failure::Lasting(
            "the server's listing is truncated and names no next page, so shards would be missed; \
             name them with braces"
                .into(),
        ));
    }
    let Blobs { blobs, prefixes } = blobs.unwrap_or_default();
    let mut tags = (contents.iter().map(|own| (&own.key, own.size, &own.tag)))
        .chain(blobs.iter().map(|own| (&own.name, own.properties.size, &own.properties.tag)));
    let version = tags.try_fold(0u64, |sum, (key, size, tag)| {
        let tag = tag.as_ref().filter(|tag| !tag.trim_matches('"').is_empty())?;
        Some(sum.wrapping_add(xxh3_64(format!("{key}\0{size}\0{tag}").as_bytes())))
    });
    let blobs = blobs.into_iter().map(|Blob { name, properties }| match &properties.kind[..] {
        "directory" => (format!("{}/", name.trim_end_matches('/')), 0),
        _ => (name, properties.size),
    });
    let (markers, objects): (Vec<_>, Vec<_>) = blobs
        .chain(contents.into_iter().map(|entry| (entry.key, entry.size)))
        .partition(|(key, _)| key.ends_with('/'));
    let prefixes = common_prefixes.into_iter().chain(prefixes).map(|prefix| prefix.key);
    let folders = prefixes.chain(markers.into_iter().map(|(key, _)| key)).collect();
    let has_more = is_truncated != Some(false) && !next.is_empty();
    Ok(Page { objects, version, folders, next: has_more.then_some(next) })
}

/// The ids of the other uploads to `key` that began `within` that time before `own`, latest first.
pub fn earlier_uploads(
    body: &[u8],
    key: &str,
    own: &str,
    within: Duration,
) -> Result<Vec<String>, Failure> {
    #[derive(Deserialize)]
    struct Uploads {
        #[serde(rename = "Upload", default)]
        open: Vec<Open>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Open {
        key: String,
        upload_id: String,
        #[serde(default)]
        initiated: String,
    }
    let mut open = parse::<Uploads>(body)?.open;
    let Some(own) = open.iter().position(|one| one.upload_id == own) else { return Ok(Vec::new()) };
    let own = open.remove(own);
    // Some stores give no times, and some only seconds.
    let time = |one: &Open| DateTime::parse_from_rfc3339(&one.initiated).unwrap_or_default();
    let is_recent = |gap: Duration| gap <= within + Duration::from_secs(1);
    open.retain(|one| one.key == key && (time(&own) - time(one)).to_std().is_ok_and(is_recent));
    open.sort_by(|a, b| b.initiated.cmp(&a.initiated));
    Ok(open.into_iter().map(|one| one.upload_id).collect())
}
