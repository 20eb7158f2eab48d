//! Small copies of the user's images.

use anyhow::Result;
use base64::prelude::*;
use image::{ExtendedColorType, ImageEncoder, codecs::png::PngEncoder};
use pyranet_data::{ChannelMode, Channels, Dataset, ImageView, Origins, Size, read_image_as};

const MAX_SIDE: usize = 160;

/// Image `index` as a PNG in Base64, from its file. For a crop or an array's row, it is the resized copy in `data`,
/// with the original's proportions.
pub fn encode_thumbnail(data: &Dataset, index: usize) -> Result<String> {
    let original_size = data.sizes[index];
    let original = match &data.origins {
        Origins::Files(paths) => read_image_as(&paths[index], ChannelMode::Auto).ok(),
        Origins::Rows(..) => None,
    };
    let view = match original.as_ref().filter(|image| image.size == original_size) {
        Some(image) => image.as_view()?,
        None => ImageView::new(data.images.get(index), data.images.size(), data.images.channels())?,
    };
    encode_view(view, original_size)
}

/// `view` as a PNG in Base64, with the proportions of `original_size`.
pub fn encode_view(view: ImageView<'_>, original_size: Size) -> Result<String> {
    let channels = view.get_channels();
    let longer_side = original_size.height.max(original_size.width);
    let scale_side = |side: usize| (side * longer_side.min(MAX_SIDE)).div_ceil(longer_side);
    let size = Size::new(scale_side(original_size.height), scale_side(original_size.width));
    let colour_type = if channels == Channels::Rgb { ExtendedColorType::Rgb8 } else { ExtendedColorType::L8 };
    let mut png = Vec::new();
    PngEncoder::new(&mut png).write_image(
        &view.convert(size, channels)?,
        size.width as u32,
        size.height as u32,
        colour_type,
    )?;
    Ok(BASE64_STANDARD.encode(png))
}
