//! Threads, budgets, cancellation and fork safety.

pub(crate) mod cache;
pub(crate) mod cpu;
pub(crate) mod in_order;
pub(crate) mod interrupt;
pub mod log;
pub mod memory;
pub mod process;
