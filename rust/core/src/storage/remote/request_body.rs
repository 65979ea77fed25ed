//! Tells an upload that is slow from one that has stalled.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::stream;
use http::header::CONTENT_LENGTH;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use reqwest::{Body, Request};
use tokio::time::{Instant, timeout_at};

use super::failure::Failure;
use crate::runtime::process::lock;

const PIECE_BYTES: usize = 16 << 10;
/// What the buffers of the two sockets may hold of a body that has been handed over.
const BUFFERED_BYTES: f64 = (8 << 20) as f64;

/// The kernel takes more of a body only in large steps. Where it ends a stalled connection by
/// itself, our own limit can allow for those.
const GRACE: Duration = Duration::from_secs(if cfg!(target_os = "linux") { 10 } else { 0 });

pub struct Progress {
    started: Instant,
    length: usize,
    /// When the connection last took a piece, and how many bytes it has taken.
    taken: Option<Arc<Mutex<(Instant, usize)>>>,
}

/// Has the body of `request` go out piece by piece.
pub async fn watch(request: &mut Request) -> Result<Progress, Failure> {
    let length = request.body().and_then(Body::as_bytes).map_or(0, <[u8]>::len);
    let started = Instant::now();
    let Some(body) = request.body_mut().take_if(|_| length > PIECE_BYTES) else {
        return Ok(Progress { started, length, taken: None });
    };
    let (bytes, taken) = (body.collect().await?.to_bytes(), Arc::new(Mutex::new((started, 0))));
    let noted = taken.clone();
    let pieces = (0..length).step_by(PIECE_BYTES).map(move |start| {
        let end = length.min(start + PIECE_BYTES);
        *lock(&noted) = (Instant::now(), end);
        Ok::<_, Infallible>(Frame::data(bytes.slice(start..end)))
    });
    request.headers_mut().insert(CONTENT_LENGTH, length.into());
    *request.body_mut() = Some(Body::wrap(StreamBody::new(stream::iter(pieces))));
    Ok(Progress { started, length, taken: Some(taken) })
}

impl Progress {
    /// `None` if the request stands still for `timeout` before `reply` comes.
    pub async fn unless_stalled<T>(
        &self,
        timeout: Duration,
        reply: impl Future<Output = T>,
    ) -> Option<T> {
        let mut reply = pin!(reply);
        loop {
            match timeout_at(self.last_movement() + timeout, &mut reply).await {
                Ok(reply) => return Some(reply),
                Err(_) if self.last_movement() + timeout <= Instant::now() => return None,
                Err(_) => {}
            }
        }
    }

    /// Nothing shows the buffers draining after the last piece, so that is taken to go at the
    /// rate of the rest.
    fn last_movement(&self) -> Instant {
        match self.taken.as_ref().map(|taken| *lock(taken)) {
            None | Some((_, 0)) => self.started,
            Some((at, taken)) if taken < self.length => at + GRACE,
            Some((at, _)) => {
                at + (at - self.started).mul_f64((BUFFERED_BYTES / self.length as f64).min(2.0))
            }
        }
    }
}
