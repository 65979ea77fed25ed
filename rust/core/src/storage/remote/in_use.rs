//! The objects that this process has as sources, which a writer must not replace beneath them.

use std::sync::{Arc, LazyLock, Mutex, Weak};

use super::Object;
use crate::runtime::process::{PerProcess, lock};

static SOURCES: LazyLock<PerProcess<Mutex<Vec<Weak<Object>>>>> = LazyLock::new(PerProcess::default);

pub fn note_source(object: &Arc<Object>) {
    let mut sources = lock(SOURCES.get());
    if sources.len() == sources.capacity() {
        sources.retain(|source| source.strong_count() > 0);
        let alive = sources.len();
        sources.reserve(alive);
    }
    sources.push(Arc::downgrade(object));
}

pub fn sources() -> Vec<Arc<Object>> {
    lock(SOURCES.get()).iter().filter_map(Weak::upgrade).collect()
}
