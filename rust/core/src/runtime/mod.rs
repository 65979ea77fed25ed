//! Threads, budgets, cancellation and fork safety.

pub mod buffer_pool;
pub mod cache;
pub mod cpu;
pub mod interrupt;
pub mod log;
pub mod memory;
pub mod pool;
pub mod process;
pub mod scheduler;
pub mod waits;
