//! A bounded cache that loads a missing entry once, and drops what was used longest ago.

use std::collections::HashSet;
use std::ops::RangeBounds;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::Result;
use crate::error::guard;
use crate::runtime::process::{PerProcess, lock};
use crate::runtime::waits;

pub struct Cache<T> {
    budget: AtomicU64,
    /// The condition is that a load has ended.
    shared: PerProcess<(Mutex<State<T>>, Condvar)>,
}

struct State<T> {
    /// Each value with its cost.
    entries: LruCache<u64, (Arc<T>, u64), FxBuildHasher>,
    loading: HashSet<u64>,
    cost: u64,
}

impl<T> Default for State<T> {
    fn default() -> Self {
        State {
            entries: LruCache::unbounded_with_hasher(FxBuildHasher),
            loading: HashSet::new(),
            cost: 0,
        }
    }
}

impl<T> Cache<T> {
    pub fn new(budget: u64) -> Self {
        Cache { budget: budget.into(), shared: PerProcess::default() }
    }

    /// It holds from the next load on. The latest entry is kept whatever it costs, unless this is 0.
    pub fn set_budget(&self, budget: u64) {
        self.budget.store(budget, Relaxed);
    }

    /// The value for `key`. `load` gives it with its cost, and runs outside the lock. Others who want
    /// it meanwhile wait, and try for themselves if it fails.
    pub fn get(&self, key: u64, load: impl FnOnce() -> Result<(T, u64)>) -> Result<Arc<T>> {
        let (mutex, has_loaded) = self.shared.get();
        let mut state = lock(mutex);
        while state.loading.contains(&key) {
            state =
                waits::for_lock(|| has_loaded.wait(state)).unwrap_or_else(PoisonError::into_inner);
        }
        self.load(state, key, load)
    }

    /// Like `get`, but `None` where that would wait.
    pub fn try_get(
        &self,
        key: u64,
        load: impl FnOnce() -> Result<(T, u64)>,
    ) -> Option<Result<Arc<T>>> {
        let state = lock(&self.shared.get().0);
        (!state.loading.contains(&key)).then(|| self.load(state, key, load))
    }

    pub fn is_loading(&self, key: u64) -> bool {
        lock(&self.shared.get().0).loading.contains(&key)
    }

    /// Nobody else is loading `key`.
    fn load(
        &self,
        mut state: MutexGuard<State<T>>,
        key: u64,
        load: impl FnOnce() -> Result<(T, u64)>,
    ) -> Result<Arc<T>> {
        let (mutex, has_loaded) = self.shared.get();
        if let Some((value, _)) = state.entries.get(&key) {
            return Ok(value.clone());
        }
        state.loading.insert(key);
        drop(state);
        let loaded = guard(load);
        let state = &mut *lock(mutex);
        state.loading.remove(&key);
        has_loaded.notify_all();
        let (value, cost) = loaded?;
        state.cost += cost;
        while state.cost > self.budget.load(Relaxed)
            && let Some((_, (_, freed))) = state.entries.pop_lru()
        {
            state.cost -= freed;
        }
        let value = Arc::new(value);
        match self.budget.load(Relaxed) {
            0 => state.cost -= cost,
            _ => _ = state.entries.put(key, (value.clone(), cost)),
        }
        Ok(value)
    }

    pub fn peek(&self, key: u64) -> Option<Arc<T>> {
        lock(&self.shared.get().0).entries.get(&key).map(|(value, _)| value.clone())
    }

    /// Under one lock.
    pub fn peek_all(&self, keys: impl Iterator<Item = u64>) -> Vec<Option<Arc<T>>> {
        let entries = &mut lock(&self.shared.get().0).entries;
        keys.map(|key| entries.get(&key).map(|(value, _)| value.clone())).collect()
    }

    pub fn clear(&self) {
        self.remove(..);
    }

    pub fn remove(&self, keys: impl RangeBounds<u64>) {
        let state = &mut *lock(&self.shared.get().0);
        state.entries.retain(|key, _| !keys.contains(key));
        state.cost = state.entries.iter().map(|(_, (_, cost))| cost).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_miss_together_load_once() {
        let (cache, loads, start) = (Cache::new(1), Mutex::new(0), std::sync::Barrier::new(8));
        let load = || {
            *lock(&loads) += 1;
            std::thread::sleep(std::time::Duration::from_millis(20));
            Ok(((), 1))
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (start.wait(), cache.get(0, load).unwrap()));
            }
        });
        assert_eq!(*lock(&loads), 1);
    }

    #[test]
    fn a_failed_load_is_tried_again() {
        let cache = Cache::new(1);
        assert!(cache.get(0, || Err(crate::Error::Cancelled)).is_err());
        assert_eq!(*cache.get(0, || Ok(('a', 1))).unwrap(), 'a');
    }

    #[test]
    fn the_least_recently_used_goes_first() {
        let cache = Cache::new(2);
        let get = |key, value| *cache.get(key, || Ok((value, 1))).unwrap();
        assert_eq!([get(1, 'a'), get(2, 'b'), get(1, 'x'), get(3, 'c')], ['a', 'b', 'a', 'c']);
        assert_eq!([get(1, 'x'), get(2, 'x')], ['a', 'x']);
    }
}
