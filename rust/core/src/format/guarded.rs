//! Calls a library's parser that may panic on corrupt bytes.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });

/// A panic in `parse` is the fault of the data, so it becomes an error and prints nothing.
pub fn guarded<T>(parse: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_GUARDED.get() {
                earlier(info)
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let parsed = panic::catch_unwind(AssertUnwindSafe(parse));
    IS_GUARDED.set(was_guarded);
    parsed.map_err(|_| "its lengths or indices are out of range".into())
}
