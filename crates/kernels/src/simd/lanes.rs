//! Vectors in memory.

use aligned_vec::{AVec, ConstAlign};

/// The numbers in a vector, independent of the width of the machine's registers.
pub(crate) const LANES: usize = 16;
const CACHE_LINE_BYTES: usize = 64;

/// A vector in memory.
pub(crate) type Lanes<T> = [T; LANES];

/// Vectors that start on a cache line.
pub(crate) type AlignedVectors<T> = AVec<Lanes<T>, ConstAlign<CACHE_LINE_BYTES>>;
