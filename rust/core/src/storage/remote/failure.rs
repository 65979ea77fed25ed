//! Why one request failed, in words that hold no secret.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use crate::Error;
use crate::error::{ENOENT, REFUSALS};
use crate::storage::redact;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// Another try may work.
    #[error("{0}")]
    Outage(String),
    #[error("the server answered {status}{}", code.as_ref().map_or(String::new(), |code| format!(" ({code})")))]
    Status {
        status: StatusCode,
        /// The store's name for the error. The rest of its reply could repeat credentials.
        code: Option<String>,
        retry_after: Option<Duration>,
        /// Where S3 says that the bucket is.
        region: Option<String>,
    },
    #[error("{0}")]
    Lasting(String),
    /// Not a failure of a request, but of what had to come before.
    #[error("{0}")]
    Other(Arc<Error>),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Other(Arc::new(error))
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Failure {
        let (is_ours, cause) = (error.is_builder(), root_cause(&error.without_url()));
        if cause.contains("certificate") {
            Failure::Lasting(format!("{cause}; for a private authority, set the option ca_bundle"))
        } else if is_ours {
            Failure::Lasting(cause)
        } else {
            Failure::Outage(cause)
        }
    }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Failure {
        let own = causes(&error).find_map(|cause| cause.downcast_ref::<Failure>());
        own.cloned().unwrap_or_else(|| Failure::Lasting(redact::message(&error.to_string())))
    }
}

type Cause = dyn std::error::Error + 'static;

fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |error| error.source())
}

fn root_cause(error: &Cause) -> String {
    redact::message(&causes(error).last().unwrap_or(error).to_string())
}

impl Failure {
    pub fn changed() -> Failure {
        Failure::Lasting(
            "the shard was changed or replaced while it was being read; open it again once it is \
             stable"
                .into(),
        )
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Failure::Status { status, .. } => Some(status.as_u16()),
            _ => None,
        }
    }

    pub fn is_passing(&self) -> bool {
        let is_late =
            matches!(self, Failure::Status { code: Some(code), .. } if code == "RequestTimeout");
        is_late
            || matches!(self, Failure::Outage(_))
            || matches!(self.status(), Some(408 | 429 | 500 | 502..))
    }

    /// Whether a conditional write has met an object. Azure answers 409, and some stores 304.
    pub fn is_conflict(&self) -> bool {
        match self {
            Failure::Status { status, code, .. } if *status == 409 => {
                matches!(code.as_deref(), Some("BlobAlreadyExists" | "ConditionalRequestConflict"))
            }
            _ => matches!(self.status(), Some(304 | 412)),
        }
    }

    /// S3 answers 400 to a session token that has run out.
    pub fn is_denial(&self) -> bool {
        matches!(self.status(), Some(401 | 403))
            || matches!(self, Failure::Status { code: Some(code), .. } if code.contains("Token"))
    }

    /// `access` says what to check after a denial.
    pub fn into_error(self, url: &Arc<str>, tries: u32, access: &str) -> Error {
        let [denied, refused] = REFUSALS;
        let (advice, errno) = match self {
            Failure::Other(error) => {
                return Arc::try_unwrap(error)
                    .unwrap_or_else(|shared| Error::Internal(shared.to_string()));
            }
            _ if self.is_passing() => {
                let tries = if tries == 1 { "1 try".into() } else { format!("{tries} tries") };
                (format!("; gave up after {tries} (see retries= and timeout=)"), None)
            }
            _ if self.is_denial() => (format!("; {access}"), Some(denied)),
            _ if matches!(self.status(), Some(404 | 410)) => (
                "; check the URL's spelling, any brace range, and the endpoint".into(),
                Some(ENOENT),
            ),
            _ if matches!(self.status(), Some(301..=303)) => (
                "; an upload is not sent on after such a redirect, so check the URL and the \
                 credentials"
                    .into(),
                Some(refused),
            ),
            Failure::Status { .. } => ("; check the URL and the endpoint".into(), Some(refused)),
            _ => (String::new(), None),
        };
        Error::Read { url: url.clone(), cause: format!("{self}{advice}"), errno }
    }
}
