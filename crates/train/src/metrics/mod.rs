//! Classification metrics.

mod confidence;
mod confusion;
mod evaluation;
mod rejection;
mod roc;
mod scores;

pub use confidence::Coverage;
pub use confusion::ConfusionMatrix;
pub use evaluation::{Evaluation, UnknownClassCounts};
pub use rejection::rejection_threshold;
pub use roc::{Roc, RocBuilder};
pub use scores::{Decision, Scores, split_into_batches};
