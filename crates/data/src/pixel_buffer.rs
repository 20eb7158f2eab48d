//! The resized pixels of a listing while it is loaded.

use pyranet_kernels::{
    Size,
    image::{Channels, Images},
};
use rayon::{prelude::*, slice::ChunksExactMut};

use crate::{
    DecodedImage,
    channel_mode::convert_losslessly,
    error::{ParseError, ensure},
    limits::MAX_ARRAY_BYTES,
};

/// A slot for each image of a listing.
pub(crate) struct PixelBuffer {
    format: SlotFormat,
    image_count: usize,
    pixels: Vec<u8>,
}

/// The size and the channels of every slot.
#[derive(Clone, Copy)]
pub(crate) struct SlotFormat {
    pub size: Size,
    pub channels: Channels,
}

impl SlotFormat {
    fn count_slot_bytes(self) -> usize {
        self.size.area() * self.channels.count()
    }

    /// The bytes of `image_count` slots. Fails if they exceed [`MAX_ARRAY_BYTES`].
    fn count_buffer_bytes(self, image_count: usize) -> Result<usize, ParseError> {
        let byte_count = image_count.saturating_mul(self.count_slot_bytes());
        ensure!(
            byte_count as u64 <= MAX_ARRAY_BYTES,
            "{image_count} images of {} exceed the limit of {MAX_ARRAY_BYTES} bytes; lower --size",
            self.size
        );
        Ok(byte_count)
    }

    /// Resizes `image` into `slot`. Returns false, and writes nothing, if the result has colour and the slot is grey.
    pub fn try_write_image(self, image: &DecodedImage, slot: &mut [u8]) -> Result<bool, ParseError> {
        let resized = image.as_view()?.convert(self.size, image.channels)?;
        let Some(pixels) = convert_losslessly(&resized, image.channels, self.channels) else { return Ok(false) };
        slot.copy_from_slice(&pixels);
        Ok(true)
    }
}

impl PixelBuffer {
    pub fn new(image_count: usize, size: Size, channels: Channels) -> Result<Self, ParseError> {
        let format = SlotFormat { size, channels };
        Ok(Self { format, image_count, pixels: vec![0; format.count_buffer_bytes(image_count)?] })
    }

    pub fn get_format(&self) -> SlotFormat {
        self.format
    }

    pub fn par_iter_slots(&mut self) -> ChunksExactMut<'_, u8> {
        self.pixels.par_chunks_exact_mut(self.format.count_slot_bytes())
    }

    /// Converts to RGB in place, so that the peak is three bytes a pixel. Keeps the slots whose index `is_written`.
    pub fn promote_to_rgb(&mut self, is_written: impl Fn(usize) -> bool) -> Result<(), ParseError> {
        let (old, new) = (self.format, SlotFormat { channels: Channels::Rgb, ..self.format });
        let byte_count = new.count_buffer_bytes(self.image_count)?;
        self.pixels.try_reserve_exact(byte_count - self.pixels.len())?;
        self.pixels.resize(byte_count, 0);
        let (old_len, new_len) = (old.count_slot_bytes(), new.count_slot_bytes());
        // In reverse order, no slot is overwritten before it is read.
        for index in (0..self.image_count).rev().filter(|&index| is_written(index)) {
            let image = old.channels.convert(&self.pixels[index * old_len..][..old_len], new.channels).into_owned();
            self.pixels[index * new_len..][..new_len].copy_from_slice(&image);
        }
        self.format = new;
        Ok(())
    }

    pub fn into_images(self) -> Result<Images, ParseError> {
        Ok(Images::with_channels(self.format.size, self.format.channels, self.pixels)?)
    }
}
