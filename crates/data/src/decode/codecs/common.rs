//! Limits and metadata that all formats share.

use pyranet_kernels::Size;

use crate::{
    decode::raster::Orientation,
    error::{ParseError, ensure},
    limits::MAX_PIXEL_COUNT,
};

/// The most that a decoder may allocate: four 32-bit channels.
pub(super) const MAX_DECODED_BYTES: u64 = 16 * MAX_PIXEL_COUNT;

/// The size that a header declares, if it is within the limit.
pub(super) fn check_dimensions((width, height): (u32, u32)) -> Result<Size, ParseError> {
    ensure!(
        (1..=MAX_PIXEL_COUNT).contains(&(u64::from(width) * u64::from(height))),
        "the header declares {height}x{width}, but an image must have from 1 to {MAX_PIXEL_COUNT} pixels"
    );
    Ok(Size::new(height as usize, width as usize))
}

/// Fails unless `byte_count` bytes can be reserved, since a failed allocation in a decoder aborts the process.
pub(super) fn check_address_space(byte_count: usize) -> Result<(), ParseError> {
    const MIN_CHECKED_BYTES: usize = 32 << 20;
    if byte_count >= MIN_CHECKED_BYTES {
        let mut probe = Vec::<u8>::new();
        let is_reserved = probe.try_reserve_exact(byte_count).is_ok();
        // Keeps the optimiser from removing the reservation.
        std::hint::black_box(&probe);
        ensure!(is_reserved, "there is not enough memory to decode it, which takes {} MiB", byte_count >> 20);
    }
    Ok(())
}

/// Some programs keep JPEG's prefix when they write `exif` to another format.
pub(super) fn parse_orientation(exif: Option<&[u8]>) -> Orientation {
    let chunk = exif.map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif));
    let orientation = chunk.and_then(image::metadata::Orientation::from_exif_chunk);
    orientation.map_or(Orientation::UPRIGHT, |orientation| Orientation(orientation.to_exif()))
}
