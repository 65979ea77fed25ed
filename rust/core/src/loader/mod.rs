//! Batches from a data set: worker threads, prefetch, buffer pools and statistics.

mod ahead;
mod batch;
mod budget;
mod decode_images;
mod engine;
mod feed;
mod fill;
mod job;
mod loops;
mod options;
mod outputs;
mod pool;
mod progress;
mod repair;
mod setup;
mod state;
mod stats;
mod steps;

pub use batch::{Batch, Column};
pub use decode_images::{decode_images, image_draws};
pub use loops::{Consumer, Loader, LoopId, Next, Notice};
pub use options::{MaxErrors, OnError, Options, Ranks, Shuffling};
pub use outputs::{Fallback, Output, Outputs, Sink};
pub use pool::{Allocator, Buffer, Memory};
pub use setup::Setup;
pub use stats::Figure;
