use std::borrow::Cow;

use super::{Channels, resize::resize_interleaved};
use crate::{ShapeError, Size, ensure_shape};

/// A borrowed row-major image of any size, grey or in colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ImageView<'a> {
    pixels: &'a [u8],
    size: Size,
    channels: Channels,
}

impl<'a> ImageView<'a> {
    /// Fails unless `pixels` is exactly one image of `size` with interleaved `channels`.
    pub fn new(pixels: &'a [u8], size: Size, channels: Channels) -> Result<Self, ShapeError> {
        let expected = size.area().saturating_mul(channels.count());
        ensure_shape!(expected > 0, "an image needs at least one pixel, but its size is {size}");
        ensure_shape!(
            pixels.len() == expected,
            "an image of {size} in {channels} has {expected} bytes, but {} were given",
            pixels.len()
        );
        Ok(Self { pixels, size, channels })
    }

    /// An image with one byte for each pixel.
    pub fn grey(pixels: &'a [u8], size: Size) -> Result<Self, ShapeError> {
        Self::new(pixels, size, Channels::Grey)
    }

    /// An image with a red, a green and a blue byte for each pixel.
    pub fn rgb(pixels: &'a [u8], size: Size) -> Result<Self, ShapeError> {
        Self::new(pixels, size, Channels::Rgb)
    }

    /// The bytes of each row in turn.
    pub fn get_pixels(self) -> &'a [u8] {
        self.pixels
    }

    /// The height and width.
    pub fn get_size(self) -> Size {
        self.size
    }

    /// The channels of each pixel.
    pub fn get_channels(self) -> Channels {
        self.channels
    }

    /// The pixels at another `size` and with other `channels`. Colour becomes grey before the image is resized.
    pub fn convert(self, size: Size, channels: Channels) -> Result<Cow<'a, [u8]>, ShapeError> {
        if size == self.size {
            return Ok(self.channels.convert(self.pixels, channels));
        }
        let resized_channels = self.channels.min(channels);
        let pixels = self.channels.convert(self.pixels, resized_channels);
        let resized = resize_interleaved(&pixels, resized_channels, self.size, size)?;
        if resized_channels == channels {
            return Ok(resized.into_owned().into());
        }
        Ok(resized_channels.convert(&resized, channels).into_owned().into())
    }
}
