//! The choice between grey and colour.

use std::borrow::Cow;

use pyranet_kernels::image::Channels;

/// The channels that images are read with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum ChannelMode {
    /// Colour is converted to grey.
    #[default]
    Grey,
    /// Grey is replicated into red, green and blue.
    Rgb,
    /// As [`Self::Rgb`] if any resulting pixel has channels that differ, and otherwise as [`Self::Grey`].
    Auto,
}

impl From<Channels> for ChannelMode {
    fn from(channels: Channels) -> Self {
        match channels {
            Channels::Grey => Self::Grey,
            Channels::Rgb => Self::Rgb,
        }
    }
}

impl ChannelMode {
    /// The channels of the result if no image has colour.
    pub(crate) fn get_min_channels(self) -> Channels {
        if self == Self::Rgb { Channels::Rgb } else { Channels::Grey }
    }

    /// The channels of the result if an image has colour.
    pub(crate) fn get_max_channels(self) -> Channels {
        if self == Self::Grey { Channels::Grey } else { Channels::Rgb }
    }
}

/// Whether any of the interleaved RGB `pixels` has channels that differ.
pub(crate) fn has_colour(pixels: &[u8]) -> bool {
    const BLOCK_LEN: usize = 3 * 64;
    /// Selects the differences between adjacent bytes of the same pixel.
    const MASK: [[u8; 3]; BLOCK_LEN / 3] = [[u8::MAX, u8::MAX, 0]; _];
    // A block has no early exit, so that it is vectorised.
    pixels.chunks(BLOCK_LEN).any(|block| {
        let pairs = block.iter().zip(&block[1..]).zip(MASK.as_flattened());
        pairs.fold(0, |bits, ((level, next_level), mask)| bits | (level ^ next_level) & mask) != 0
    })
}

/// `pixels`, which have `channels`, converted to `target`; `None` if that would discard colour.
pub(crate) fn convert_losslessly(pixels: &[u8], channels: Channels, target: Channels) -> Option<Cow<'_, [u8]>> {
    let is_lossy = channels > target && has_colour(pixels);
    (!is_lossy).then(|| channels.convert(pixels, target))
}
