//! Short checksums that tell one run's inputs from another's.

use pyranet_data::Dataset;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

/// The first 64 bits of the SHA-256 of `parts`, in hexadecimal.
pub fn compute_checksum(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let digest = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    hex::encode(&digest[..8])
}

/// Changes if any pixel, label, group or class name does.
pub fn compute_data_checksum(data: &Dataset) -> String {
    let numbers: Vec<_> =
        data.labels.iter().chain(&data.groups).flat_map(|&number| (number as u64).to_le_bytes()).collect();
    // Without the processor's help, SHA-256 on one thread takes as long as decoding.
    let digests: Vec<_> =
        data.images.pixels().par_chunks(1 << 20).map(|chunk| Sha256::digest(chunk).to_vec()).collect();
    compute_checksum([&digests.concat()[..], &numbers, data.classes.join("\0").as_bytes()])
}
