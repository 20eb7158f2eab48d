//! PyraNet (Phung and Bouzerdoum, 2007). Equation numbers are the paper's.
//!
//! The kernels work on a *tile* of 64 images with the image index innermost, so a vector lane is
//! an image and the loops are the same for any geometry. A network that reads input planes has
//! kernels of its own, behind [`BlockNetwork`].

mod batch;
mod blocks;
mod dense;
mod first_layer;
mod fused;
#[cfg(feature = "faer")]
mod gauss_newton;
mod input;
mod layer;
mod network;
mod pyramidal;
mod single;
mod sink;
mod tile_pass;
mod tiles;

pub use blocks::{BlockNetwork, Dropout, Regularization};
pub use dense::Dense;
pub use fused::Batch;
pub use layer::Layer;
pub use network::Network;
pub use pyramidal::Pyramidal;
pub use single::SingleImage;
pub use tile_pass::TilePass;
pub use tiles::Tiles;

use crate::simd::{LANES, Stored, Wide};

/// Vectors in a tile.
pub(crate) const PARTS: usize = 4;
/// Images in a tile.
pub(crate) const TILE: usize = PARTS * LANES;

/// One value for each image of a tile, in registers.
type Tile<I> = Wide<I, PARTS>;
/// One value for each image of a tile, in memory.
pub(crate) type StoredTile<T> = Stored<T, PARTS>;
