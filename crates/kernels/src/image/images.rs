use std::borrow::Cow;

use super::Channels;
use crate::{ShapeError, Size, ensure_shape};

/// Images of one size, stored contiguously at one byte per pixel and channel.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Images {
    size: Size,
    channels: Channels,
    pixels: Vec<u8>,
}

impl Images {
    /// Wraps `pixels`, which must hold whole grey images of `size` in row-major order.
    pub fn new(size: Size, pixels: Vec<u8>) -> Result<Self, ShapeError> {
        Self::with_channels(size, Channels::Grey, pixels)
    }

    /// Wraps `pixels`, which must hold whole row-major images of `size` with interleaved `channels`.
    pub fn with_channels(size: Size, channels: Channels, pixels: Vec<u8>) -> Result<Self, ShapeError> {
        ensure_shape!(
            size.area() > 0 && pixels.len().is_multiple_of(size.area().saturating_mul(channels.count())),
            "{} bytes are not a whole number of {channels} images of {size}",
            pixels.len()
        );
        Ok(Self { size, channels, pixels })
    }

    /// The channels of each pixel.
    pub fn channels(&self) -> Channels {
        self.channels
    }

    /// The number of bytes in one image.
    pub fn count_image_bytes(&self) -> usize {
        self.size.area().saturating_mul(self.channels.count())
    }

    /// These images with other `channels`; borrowed if they already have them.
    pub fn to_channels(&self, channels: Channels) -> Cow<'_, Self> {
        match self.channels.convert(&self.pixels, channels) {
            Cow::Borrowed(_) => Cow::Borrowed(self),
            Cow::Owned(pixels) => Cow::Owned(Self { size: self.size, channels, pixels }),
        }
    }

    /// Converts the pixels to `channels`.
    pub fn set_channels(&mut self, channels: Channels) {
        if let Cow::Owned(converted) = self.to_channels(channels) {
            *self = converted;
        }
    }

    /// The size of each image.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.pixels.len() / self.count_image_bytes()
    }

    /// Whether there are no images.
    pub fn is_empty(&self) -> bool {
        self.pixels.is_empty()
    }

    /// All the pixels.
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// Converts into the pixel buffer.
    pub fn into_pixels(self) -> Vec<u8> {
        self.pixels
    }

    /// The image at `index`. Panics if there is none.
    pub fn get(&self, index: usize) -> &[u8] {
        &self.pixels[index * self.count_image_bytes()..][..self.count_image_bytes()]
    }

    /// Iterates over the images.
    pub fn iter(&self) -> std::slice::ChunksExact<'_, u8> {
        self.pixels.chunks_exact(self.count_image_bytes())
    }

    /// Copies of the images at `indices`, in that order.
    pub fn select(&self, indices: &[usize]) -> Self {
        let images: Vec<_> = indices.iter().map(|&index| self.get(index)).collect();
        Self { pixels: images.concat(), ..*self }
    }

    /// Appends `other`, which must have the same size, in place. The result has colour if either has.
    pub fn append(&mut self, other: &Self) {
        assert_eq!(self.size, other.size, "the images have different sizes");
        self.set_channels(self.channels.max(other.channels));
        self.pixels.reserve_exact(other.len() * self.count_image_bytes());
        for image in other.iter() {
            self.pixels.extend_from_slice(&other.channels.convert(image, self.channels));
        }
    }

    /// Removes, in place, the images for whose index `keep` returns false.
    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        let stride = self.count_image_bytes();
        let mut end = 0;
        for index in (0..self.len()).filter(|&index| keep(index)) {
            self.pixels.copy_within(index * stride..(index + 1) * stride, end);
            end += stride;
        }
        self.pixels.truncate(end);
        self.pixels.shrink_to_fit();
    }
}
