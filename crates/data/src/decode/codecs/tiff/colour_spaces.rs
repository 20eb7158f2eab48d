//! Converting the first bands of each pixel to RGB.

pub(super) fn convert_cmyk<T: Copy + Into<f32>>(
    values: &[T],
    band_count: usize,
    max_value: T,
    truncate: impl Fn(f32) -> T,
) -> Vec<T> {
    let max_value = max_value.into();
    let convert_pixel = |&[cyan, magenta, yellow, black]: &[T; 4]| {
        [cyan, magenta, yellow].map(|ink| truncate((max_value - ink.into()) * (1.0 - black.into() / max_value)))
    };
    values.chunks_exact(band_count).filter_map(<[T]>::first_chunk).flat_map(convert_pixel).collect()
}

/// Full-range ITU-R BT.601, as in JPEG. `truncate` must saturate.
pub(super) fn convert_ycbcr<T: Copy + Into<f32>>(
    values: &[T],
    band_count: usize,
    max_value: T,
    truncate: impl Fn(f32) -> T,
) -> Vec<T> {
    let neutral_chroma = (max_value.into() + 1.0) / 2.0;
    let convert_pixel = |&[luma, blue, red]: &[T; 3]| {
        let (blue, red) = (blue.into() - neutral_chroma, red.into() - neutral_chroma);
        [1.402 * red, -0.344_136 * blue - 0.714_136 * red, 1.772 * blue]
            .map(|offset| truncate(luma.into() + offset + 0.5))
    };
    values.chunks_exact(band_count).filter_map(<[T]>::first_chunk).flat_map(convert_pixel).collect()
}
