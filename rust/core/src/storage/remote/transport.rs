//! Sends one HTTP request: TLS, timeouts, redirects, and error replies as failures.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderValue};
use reqwest::{Method, Request, RequestBuilder, Response, Url};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::failure::Failure;
use super::headers::text;
use super::request_body;
use crate::runtime::process::PerProcess;
use crate::{Error, Result};

const MAX_REDIRECTS: usize = 10;

/// Where following redirects has ended.
enum Outcome {
    Reply(Response),
    Unfollowed(Url),
}

#[derive(Clone, Debug)]
pub struct Transport {
    pub client: reqwest::Client,
    timeout: Duration,
}

impl Transport {
    pub fn new(timeout: Duration, ca_bundle: Option<&str>) -> Result<Transport> {
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls(ca_bundle)?)
            .user_agent(concat!("shardline/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(Duration::from_secs(15));
        // Only the kernel knows whether bytes that it has taken are getting through.
        #[cfg(target_os = "linux")]
        let client = client.tcp_user_timeout(timeout.min(Duration::from_secs(86_400)));
        let failed = |error| Error::invalid(format!("cannot use HTTP: {}", Failure::from(error)));
        Ok(Transport { client: client.build().map_err(failed)?, timeout })
    }

    /// A reply that is a success.
    pub async fn send(&self, request: Request) -> Result<Response, Failure> {
        match self.follow(request, |_| true).await? {
            Outcome::Reply(reply) => Ok(reply),
            Outcome::Unfollowed(_) => unreachable!("all are followed"),
        }
    }

    /// The first URL that `request` is redirected to and `follows` refuses, or else the last.
    pub async fn locate(
        &self,
        request: Request,
        follows: fn(&Url) -> bool,
    ) -> Result<Url, Failure> {
        Ok(match self.follow(request, follows).await? {
            Outcome::Reply(reply) => reply.url().clone(),
            Outcome::Unfollowed(target) => target,
        })
    }

    async fn follow(
        &self,
        mut request: Request,
        follows: fn(&Url) -> bool,
    ) -> Result<Outcome, Failure> {
        let identity = HeaderValue::from_static("identity");
        request.headers_mut().entry(header::ACCEPT_ENCODING).or_insert(identity);
        let writes = !request.method().is_safe();
        for redirects in 0..=MAX_REDIRECTS {
            let mut copy = request.try_clone().expect("its body is no stream");
            let progress = request_body::watch(&mut copy).await?;
            let reply = progress.unless_stalled(self.timeout, self.client.execute(copy)).await;
            let mut reply = reply.ok_or_else(|| self.timed_out())??;
            // Only 307 and 308 ask for the same request elsewhere. The others lead to a page.
            let is_followed = match reply.status().as_u16() {
                307 | 308 => true,
                _ => reply.status().is_redirection() && !writes,
            };
            let target = text(reply.headers(), "location").filter(|_| is_followed);
            let Some(target) = target.and_then(|target| request.url().join(target).ok()) else {
                let is_page = text(reply.headers(), "content-type")
                    .is_some_and(|kind| kind.starts_with("text/html"));
                return match reply.status().is_success() {
                    true if writes && redirects > 0 && is_page && reply.status() == 200 => {
                        Err(Failure::Lasting(
                            "the server redirects to a web page, such as one to sign in, so \
                             nothing is stored; check the URL and the credentials"
                                .into(),
                        ))
                    }
                    true => Ok(Outcome::Reply(reply)),
                    // AIStore answers so while it fetches the object for another reader.
                    false
                        if reply.status() == 409 && reply.url().path().contains("/v1/objects/") =>
                    {
                        Err(Failure::Outage(self.refusal(reply).await.to_string()))
                    }
                    false => Err(self.refusal(reply).await),
                };
            };
            // Reading a short body to its end keeps the connection.
            _ = self.start_of(&mut reply).await;
            if !follows(&target) {
                return Ok(Outcome::Unfollowed(target));
            }
            redirect(&mut request, target)?;
        }
        Err(Failure::Lasting(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }

    /// The body's next bytes, or `None` at its end.
    pub async fn receive(&self, reply: &mut Response) -> Result<Option<Bytes>, Failure> {
        Ok(tokio::time::timeout(self.timeout, reply.chunk())
            .await
            .map_err(|_| self.timed_out())??)
    }

    pub async fn body(&self, mut reply: Response) -> Result<Vec<u8>, Failure> {
        const MAX_BYTES: usize = 256 << 20;
        let mut body = Vec::new();
        while let Some(bytes) = self.receive(&mut reply).await? {
            body.extend_from_slice(&bytes);
            if body.len() > MAX_BYTES {
                return Err(Failure::Lasting("the server's answer has no end".into()));
            }
        }
        Ok(body)
    }

    /// The first few KiB of a body, as far as they come at once.
    pub async fn start_of(&self, reply: &mut Response) -> Vec<u8> {
        let mut body = Vec::new();
        let read = async {
            while body.len() < 4096
                && let Ok(Some(bytes)) = reply.chunk().await
            {
                body.extend_from_slice(&bytes);
            }
        };
        _ = tokio::time::timeout(self.timeout.min(Duration::from_secs(1)), read).await;
        body
    }

    async fn refusal(&self, mut reply: Response) -> Failure {
        let body = self.start_of(&mut reply).await;
        Failure::of_reply(reply.status(), reply.headers(), &body)
    }

    fn timed_out(&self) -> Failure {
        Failure::Outage(format!("timed out: nothing was sent or received for {:?}", self.timeout))
    }
}

/// Aims `request` at `target`. Another origin gets no credentials.
pub fn redirect(request: &mut Request, target: Url) -> Result<(), Failure> {
    if target.origin() != request.url().origin() {
        // A POST may hold a secret, and no data lies at a metadata address.
        if request.method() == Method::POST || is_metadata_address(&target) {
            let host = target.host_str().unwrap_or_default();
            return Err(Failure::Lasting(format!("a redirect to {host} is not followed")));
        }
        let harmless = [
            header::RANGE,
            header::ACCEPT_ENCODING,
            header::CONTENT_LENGTH,
            header::IF_MATCH,
            header::IF_NONE_MATCH,
        ];
        let kept = harmless.map(|name| Some((name.clone(), request.headers().get(name)?.clone())));
        *request.headers_mut() = kept.into_iter().flatten().collect();
    }
    *request.url_mut() = target;
    Ok(())
}

pub fn with_range(request: RequestBuilder, range: Option<Range<u64>>) -> Result<Request, Failure> {
    let request = match range {
        Some(Range { start, end }) => {
            request.header(header::RANGE, format!("bytes={start}-{}", end - 1))
        }
        None => request,
    };
    Ok(request.build()?)
}

fn is_metadata_address(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse().map(|address: IpAddr| address.to_canonical()) {
        Ok(IpAddr::V4(address)) => address.is_link_local(),
        Ok(IpAddr::V6(address)) => {
            address.is_unicast_link_local() || host.starts_with("[fd00:ec2:")
        }
        Err(_) => matches!(host, "metadata" | "metadata.google.internal"),
    }
}

/// Trusts the system's authorities, or Mozilla's where it has none, as in slim containers.
fn tls(ca_bundle: Option<&str>) -> Result<rustls::ClientConfig> {
    static SYSTEM: LazyLock<PerProcess<OnceLock<RootCertStore>>> =
        LazyLock::new(PerProcess::default);
    let mut roots = RootCertStore::clone(SYSTEM.get().get_or_init(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        }
        roots
    }));
    if let Some(path) = ca_bundle {
        let own = CertificateDer::pem_file_iter(path).into_iter().flatten().flatten();
        if roots.add_parsable_certificates(own).0 == 0 {
            return Err(Error::invalid(format!("ca_bundle: {path:?} holds no PEM certificate")));
        }
    }
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum exchange, but is small and easy to build"
    )]
    let provider = rustls::crypto::ring::default_provider().into();
    let config = rustls::ClientConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().expect("ring has them");
    Ok(config.with_root_certificates(roots).with_no_client_auth())
}

#[cfg(test)]
mod tests {
    #[test]
    fn metadata_addresses_are_known() {
        let is =
            |host: &str| super::is_metadata_address(&format!("http://{host}/").parse().unwrap());
        assert!(
            [
                "169.254.169.254",
                "2852039166",
                "[::ffff:169.254.170.2]",
                "[fd00:ec2::254]",
                "metadata.google.internal."
            ]
            .into_iter()
            .all(is)
        );
        assert!(!["127.0.0.1:80", "[::1]", "10.0.0.1", "metadata.example"].into_iter().any(is));
    }
}
