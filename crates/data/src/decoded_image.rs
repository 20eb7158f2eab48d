use pyranet_kernels::{
    ShapeError, Size,
    image::{Channels, ImageView},
};

/// An 8-bit image at its original size.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DecodedImage {
    /// Its height and width.
    pub size: Size,
    /// The channels of each pixel.
    pub channels: Channels,
    /// Its levels in row-major order, with interleaved channels.
    pub pixels: Vec<u8>,
}

impl DecodedImage {
    /// Borrows the image. Fails only if the fields were set so that `pixels` does not match `size` and `channels`.
    pub fn as_view(&self) -> Result<ImageView<'_>, ShapeError> {
        ImageView::new(&self.pixels, self.size, self.channels)
    }
}
