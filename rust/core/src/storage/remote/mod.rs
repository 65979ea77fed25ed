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
mod headers;
pub mod in_use;
mod listed_side_files;
mod listing;
mod look_up;
mod object;
mod one_request;
mod other_options;
mod patterns;
mod request_body;
mod resolve;
mod retry;
mod runtime;
mod session;
mod settings;
mod side_file;
mod stores;
mod transport;
mod tree;
mod upload;
mod whole;

pub use address::is_url;
pub use client::{Client, ClientOptions};
pub use download::{Download, MAX_REQUESTS};
pub use file::RemoteFile;
pub use look_up::look_up;
pub use object::Object;
pub use one_request::{Contents, Unreadable};
pub use patterns::expand;
pub use settings::{Credentials, Options, Sdk};
pub use tree::{RemoteTree, names_folder};
