//! Why one request failed, in words that hold no secret.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};

use super::headers::text;
use crate::Error;
use crate::error::{ENOENT, REFUSALS};
use crate::storage::redact;

/// Errors that S3 and AWS's token service send with status 400 or 409, and that are worth a retry.
const TRANSIENT_CODES: [&str; 10] = [
    "BadDigest",
    "ConditionalRequestConflict",
    "IDPCommunicationError",
    "IncompleteBody",
    "OperationAborted",
    "RequestLimitExceeded",
    "RequestTimeout",
    "SlowDown",
    "Throttling",
    "ThrottlingException",
];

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
        if let object_store::Error::NotImplemented { .. } = error {
            return Failure::of_reply(StatusCode::NOT_IMPLEMENTED, &HeaderMap::new(), b"");
        }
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
    pub fn of_reply(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Failure {
        let body = String::from_utf8_lossy(body);
        let in_body = |tag| Some(body.split_once(tag)?.1.split_once('<')?.0);
        let word = |text: &str| {
            let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
            (is_plain && text.len() < 64).then(|| text.to_owned())
        };
        let retry_after = text(headers, "retry-after").and_then(|after| {
            let date =
                || httpdate::parse_http_date(after).ok()?.duration_since(SystemTime::now()).ok();
            after.parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok()).or_else(date)
        });
        // The Hugging Face Hub gives the seconds until its window ends.
        let window = text(headers, "ratelimit").filter(|_| status == 429);
        let window = window.and_then(|limit| limit.rsplit_once("t=")?.1.trim().parse().ok());
        let retry_after = retry_after.or(window.map(Duration::from_secs));
        let in_header = text(headers, "x-error-code").or(text(headers, "x-ms-error-code"));
        let code = in_body("<Code>").or(in_header);
        let region = text(headers, "x-amz-bucket-region").or(in_body("<Region>")).and_then(word);
        Failure::Status { status, code: code.and_then(word), retry_after, region }
    }

    /// For a failure of a token service, whose status says nothing about the object.
    pub fn of_credentials(self) -> Failure {
        let cause = format!("cannot get credentials: {self}");
        if self.is_transient() { Failure::Outage(cause) } else { Failure::Lasting(cause) }
    }

    pub fn changed() -> Failure {
        Failure::Lasting(
            "the shard was changed or replaced while it was being read; open it again once it is \
             stable"
                .into(),
        )
    }

    /// For a reply that names another version than the first did.
    pub fn other_version(headers: &HeaderMap) -> Failure {
        match headers.contains_key("ais-checksum-value") {
            true => Failure::Lasting(format!(
                "{}, and check that the bucket's checksum.enable_read_range is false",
                Failure::changed()
            )),
            false => Failure::changed(),
        }
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Failure::Status { status, .. } => Some(status.as_u16()),
            _ => None,
        }
    }

    fn code(&self) -> &str {
        match self {
            Failure::Status { code: Some(code), .. } => code,
            _ => "",
        }
    }

    /// A status of 200 is that of an error in the body, as S3 may send when it joins parts.
    pub fn is_transient(&self) -> bool {
        matches!(self, Failure::Outage(_))
            || matches!(self.status(), Some(200 | 408 | 429 | 500 | 502..)) && !self.is_conflict()
            || TRANSIENT_CODES.contains(&self.code())
    }

    /// Whether the condition of a write does not hold. Azure answers 409, and some stores 304.
    pub fn is_conflict(&self) -> bool {
        matches!(self.status(), Some(304 | 412))
            || matches!(self.code(), "BlobAlreadyExists" | "PreconditionFailed")
    }

    /// S3 answers 400 to a session token that has run out.
    pub fn is_denial(&self) -> bool {
        matches!(self.status(), Some(401 | 403)) || self.code().contains("Token")
    }

    /// Whether it is a denial of valid credentials, as for a missing key that may not be listed.
    pub fn accepts_credentials(&self) -> bool {
        matches!(self.code(), "AccessDenied" | "AuthorizationPermissionMismatch")
    }

    /// For the errors whose status would point to the wrong cause.
    fn own_advice(&self) -> Option<&'static str> {
        Some(match self.code() {
            "RequestTimeTooSkewed" => "set this machine's clock",
            "InvalidObjectState" | "BlobArchived" | "BlobBeingRehydrated" => {
                "the object is archived, so restore it first"
            }
            "UserProjectMissing" => {
                "the requester pays for this bucket, so pass storage_options={\"headers\": \
                 {\"x-goog-user-project\": ...}}"
            }
            "PathStyleRequestNotAllowed" | "SecondLevelDomainForbidden" => {
                "pass storage_options={\"virtual_hosted_style_request\": True}"
            }
            "RevisionNotFound" => "check the revision; in a branch's name, write / as %2F",
            _ => return None,
        })
    }

    /// `access` says what to check after a denial.
    pub fn into_error(self, url: &Arc<str>, tries: u32, access: &str) -> Error {
        let [denied, refused] = REFUSALS;
        let own_advice = self.own_advice().map(|advice| format!("; {advice}"));
        let (advice, errno) = match self {
            Failure::Other(error) => {
                return Arc::try_unwrap(error)
                    .unwrap_or_else(|shared| Error::Internal(shared.to_string()));
            }
            _ if self.is_transient() => {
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
        let cause = format!("{self}{}", own_advice.unwrap_or(advice));
        Error::Read { url: url.clone(), cause, errno }
    }
}

/// Stores refuse a missing key in several ways, as they do another key's signature.
pub fn may_mean_absence(error: &Error) -> bool {
    matches!(error, Error::Read { errno: Some(errno), .. } if *errno == ENOENT || REFUSALS.contains(errno))
}

/// Whether one object is missing, and not the whole bucket or repository that should hold it.
pub fn is_missing_object(error: &Error) -> bool {
    const OF_BUCKETS: [&str; 4] =
        ["(NoSuchBucket)", "(ContainerNotFound)", "(RepoNotFound)", "(RevisionNotFound)"];
    matches!(error, Error::Read { errno: Some(ENOENT), cause, .. }
        if !OF_BUCKETS.iter().any(|code| cause.contains(code)))
}
