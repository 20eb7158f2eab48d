//! A PyraNet's gradient or AdamW step in three dispatches, with no atomics, so results repeat exactly.
//!
//! | Kernel | A workgroup takes | It computes |
//! |---|---|---|
//! | `forward` | Four images and some pyramids | The pyramidal layers, and their part of the first dense layer's sums |
//! | `backward` | The same | The dense layers, the loss's gradient, and every neuron's sensitivity |
//! | `update` | Some parameters | Their gradient over the batch, then AdamW |
//!
//! `gather` and `planes` prepare the inputs of many steps at once. Buffers hold groups of four images,
//! an image in each lane of a vector, so one load of a weight serves four images and the parameters
//! keep the order of the flat vector.

mod adamw_loop;
mod backward;
mod draws;
mod forward;
mod gather;
mod layout;
mod loss;
mod network;
mod planes;
mod update;
mod update_plan;
mod workspace;

pub use adamw_loop::AdamWLoop;
pub use layout::FusedConfig;
pub use network::FusedPyraNet;
pub use update_plan::TensorUpdate;
