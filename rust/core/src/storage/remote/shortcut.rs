//! Where an object was last redirected to, so that not every range asks the store for the way.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use reqwest::{Response, Url};

use super::address::Address;
use super::bucket::Bucket;
use super::failure::Failure;
use super::stores::Store;
use super::transport::{Moved, with_range};
use crate::runtime::process::{PerProcess, lock};

/// A store may sign its redirects for one range alone.
const MAX_MISSES: u32 = 3;

#[derive(Default)]
pub struct Shortcut(PerProcess<Mutex<State>>);

#[derive(Default)]
struct State {
    target: Option<Url>,
    /// Targets in a row that were refused.
    misses: u32,
}

impl Shortcut {
    /// One try.
    pub async fn get(
        &self,
        bucket: &Bucket,
        at: &Address,
        range: Option<Range<u64>>,
    ) -> Result<Response, Failure> {
        let (state, transport) = (self.0.get(), &bucket.live()?.transport);
        let target = lock(state).target.clone();
        if let Some(target) = target {
            let request = with_range(transport.client.get(target.clone()), range.clone())?;
            let outcome = transport.send(request).await;
            let mut state = lock(state);
            match outcome {
                Ok(reply) => {
                    state.misses = 0;
                    return Ok(reply);
                }
                Err(failure) => {
                    let was_present = state.target.take_if(|present| *present == target).is_some();
                    if failure.is_passing() {
                        return Err(failure);
                    }
                    state.misses += u32::from(was_present);
                }
            }
        }
        let range = &range;
        let ask = |store: Arc<dyn Store>| async move {
            transport.send(store.request(at, range.clone()).await?).await
        };
        let reply = bucket.with(ask).await?;
        let mut state = lock(state);
        let has_moved = reply.extensions().get::<Moved>().is_some();
        if bucket.scheme.remembers_redirects && has_moved && state.misses < MAX_MISSES {
            state.target = Some(reply.url().clone());
        }
        Ok(reply)
    }
}
