//! The kinds of URL: where each finds its credentials, and how it asks for bytes and listings.

pub mod address;
mod ais;
mod aws_profile;
mod azure;
mod cloud;
mod cloud_options;
mod gcs;
mod hub;
mod hub_api;
mod hub_token;
mod last_keys;
mod s3;
mod web;
mod xml;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::failure::Failure;
use super::settings::Settings;
use super::transport::Transport;
use crate::{Error, Result};
use address::Address;

pub static SCHEMES: [&Scheme; 6] =
    [&web::SCHEME, &s3::SCHEME, &gcs::SCHEME, &azure::SCHEME, &hub::SCHEME, &ais::SCHEME];

type Connected = Result<Arc<dyn Store>, Failure>;

pub struct Scheme {
    pub names: &'static [&'static str],
    pub example: &'static str,
    pub writing: Writing,
    /// The header of a reply that has what [`Condition::Unchanged`] takes.
    pub version_header: &'static str,
    /// How many parts at the start of a path name its bucket.
    pub root_depth: fn(&str) -> usize,
    /// The settings of which any one means that there are credentials.
    pub credentials: &'static [&'static str],
    /// How to give credentials.
    pub access: &'static str,
    /// Checks the caller's settings, and adds the environment's.
    pub complete: fn(&mut Settings) -> Result<()>,
    /// Takes the bucket's name. It makes no request.
    pub connect: fn(&str, &Settings, &Transport) -> Connected,
}

impl Scheme {
    pub fn of(url: &str) -> Option<&'static Scheme> {
        let name = url.split_once("://")?.0.to_ascii_lowercase();
        SCHEMES.into_iter().find(|scheme| scheme.names.contains(&&name[..]))
    }

    pub fn is_web(&self) -> bool {
        self.names == web::SCHEME.names
    }
}

#[derive(PartialEq, Eq)]
pub enum Writing {
    None,
    Whole,
    /// Where the request that joins the parts cannot be made conditional, an object that must be
    /// new goes in one request, up to so many bytes.
    InParts {
        max_whole_if_new: u64,
    },
}

/// What must hold of an object for a write to take place.
#[derive(Clone, PartialEq, Eq)]
pub enum Condition {
    None,
    New,
    Unchanged(String),
}

#[derive(Clone)]
pub enum Upload {
    Whole { bytes: Bytes, condition: Condition },
    Begin,
    Part { id: String, number: usize, bytes: Bytes },
    Complete { id: String, parts: Vec<String>, if_new: bool },
    Abort { id: String },
    Delete,
}

/// One page of a listing.
pub struct Page {
    /// Keys without percent-encoding, and sizes.
    pub objects: Vec<(String, u64)>,
    /// The wrapping sum of a hash of each key, size and ETag, if all have one.
    pub version: Option<u64>,
    /// The folders that the store names as such, each with a last slash. Keys imply others.
    pub folders: Vec<String>,
    /// Where the next page begins.
    pub next: Option<String>,
}

/// Each call is one try.
#[async_trait::async_trait]
pub trait Store: Send + Sync {
    /// A GET with its credentials, ready to be sent.
    async fn request(
        &self,
        at: &Address,
        range: Option<Range<u64>>,
    ) -> Result<reqwest::Request, Failure>;

    /// At least the keys that begin with `prefix`, and unless `is_deep` have no further slash.
    async fn list(
        &self,
        prefix: &Address,
        is_deep: bool,
        from: Option<String>,
    ) -> Result<Page, Failure>;

    /// Gives the id of an upload that was begun, or of a part.
    async fn upload(&self, _at: &Address, _step: Upload) -> Result<String, Failure> {
        Err(Error::invalid("this kind of URL cannot be written").into())
    }

    /// The other open multipart uploads to `at` that began `within` that time before `own`, latest first.
    async fn earlier_uploads(
        &self,
        _at: &Address,
        _own: &str,
        _within: Duration,
    ) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }

    /// `failure`, or if it comes of credentials that could not be renewed, the cause of that.
    fn explain(&self, failure: Failure) -> Failure {
        failure
    }
}
