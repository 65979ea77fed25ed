//! A bounded cache that drops what was used longest ago.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use crate::Result;
use crate::runtime::process::{PerProcess, lock};

pub struct Cache<T> {
    budget: u64,
    state: PerProcess<Mutex<State<T>>>,
}

struct State<T> {
    entries: HashMap<u64, Entry<T>>,
    /// Keys by the time of their last use.
    ages: BTreeMap<u64, u64>,
    clock: u64,
    cost: u64,
}

struct Entry<T> {
    value: Arc<T>,
    cost: u64,
    used: u64,
}

impl<T> Default for State<T> {
    fn default() -> Self {
        State { entries: HashMap::new(), ages: BTreeMap::new(), clock: 0, cost: 0 }
    }
}

impl<T> Cache<T> {
    pub fn new(budget: u64) -> Self {
        Cache { budget, state: PerProcess::default() }
    }

    /// The value for `key`. `load` gives it with its cost, and runs outside the lock.
    pub fn get(&self, key: u64, load: impl FnOnce() -> Result<(T, u64)>) -> Result<Arc<T>> {
        let state = self.state.get();
        if let Some(value) = lock(state).touch(key) {
            return Ok(value);
        }
        let (value, cost) = load()?;
        let state = &mut *lock(state);
        if let Some(value) = state.touch(key) {
            return Ok(value);
        }
        state.cost += cost;
        while state.cost > self.budget
            && let Some((_, oldest)) = state.ages.pop_first()
        {
            state.cost -= state.entries.remove(&oldest).map_or(0, |entry| entry.cost);
        }
        let (value, used) = (Arc::new(value), state.clock);
        state.entries.insert(key, Entry { value: value.clone(), cost, used });
        state.ages.insert(used, key);
        Ok(value)
    }

    pub fn peek(&self, key: u64) -> Option<Arc<T>> {
        lock(self.state.get()).touch(key)
    }

    pub fn clear(&self) {
        *lock(self.state.get()) = State::default();
    }
}

impl<T> State<T> {
    fn touch(&mut self, key: u64) -> Option<Arc<T>> {
        self.clock += 1;
        let entry = self.entries.get_mut(&key)?;
        self.ages.remove(&std::mem::replace(&mut entry.used, self.clock));
        self.ages.insert(self.clock, key);
        Some(entry.value.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_first() {
        let cache = Cache::new(2);
        let get = |key, value| *cache.get(key, || Ok((value, 1))).unwrap();
        assert_eq!([get(1, 'a'), get(2, 'b'), get(1, 'x'), get(3, 'c')], ['a', 'b', 'a', 'c']);
        assert_eq!([get(1, 'x'), get(2, 'x')], ['a', 'x']);
    }
}
