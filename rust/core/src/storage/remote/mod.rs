//! Shards behind URLs: HTTP servers and object stores.
//!
//! Requests run on a runtime of their own. Callers wait for them, and stay free of `async`.

use stores::address;
mod bucket;
mod cache;
mod client;
mod download;
mod failure;
mod file;
pub mod in_use;
mod object;
mod patterns;
mod retry;
mod runtime;
mod settings;
mod shortcut;
mod stores;
mod transport;
mod upload;
mod whole;

pub use address::is_url;
pub use client::{Client, ClientOptions};
pub use download::{Download, MAX_REQUESTS};
pub use file::RemoteFile;
pub use object::{Object, look_up};
pub use patterns::expand;
pub use settings::Credentials;
