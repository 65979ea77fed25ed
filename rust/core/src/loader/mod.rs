//! Batches from a data set: worker threads, prefetch, buffer pools and statistics.

mod ahead;
mod batch;
mod bound;
mod budget;
mod cache;
mod condition;
mod decode_images;
mod engine;
mod feed;
mod fill;
mod filter;
mod job;
mod loops;
mod options;
mod outputs;
mod pool;
mod progress;
mod ragged;
mod repair;
mod setup;
mod state;
mod stats;
mod steps;

pub use batch::{Batch, Column, Finisher};
pub use bound::{Fallback, Output};
pub use condition::Condition;
pub use decode_images::{decode_images, image_draws};
pub use loops::{Consumer, Loader, LoopId, Next};
pub use options::{MaxErrors, OnError, Options, Ranks, Shuffling};
pub use outputs::{Outputs, Sink};
pub use pool::{Allocator, Buffer, Memory};
pub use setup::Setup;
pub use stats::Figure;
