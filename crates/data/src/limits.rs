//! Size limits. A header that exceeds one is rejected before the data is allocated.

/// Pixels in one image: about 268 million.
pub const MAX_PIXEL_COUNT: u64 = 1 << 28;
/// Bytes in an image file or a manifest, after gzip or bzip2 decompression: 2 GiB.
pub const MAX_FILE_BYTES: u64 = 2 << 30;
/// Bytes in one array of an IDX, `.npz` or MATLAB file, and in a loaded data set: 16 GiB.
pub const MAX_ARRAY_BYTES: u64 = 16 << 30;
