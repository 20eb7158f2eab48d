//! From pixel values to 8-bit levels, and from their channels to grey or RGB.

use pyranet_kernels::{
    Size,
    image::{Channels, SampleType, grey},
};

use crate::{DecodedImage, channel_mode::has_colour, error::ParseError, value_range::get_type_max};

/// The channels of a pixel, as a file stores them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChannelLayout {
    Grey,
    #[cfg_attr(not(feature = "codecs"), allow(dead_code, reason = "only image files have it"))]
    GreyAlpha,
    Rgb,
    Rgba,
}

impl ChannelLayout {
    pub fn has_alpha(self) -> bool {
        matches!(self, Self::GreyAlpha | Self::Rgba)
    }

    /// The number of channels other than alpha.
    pub fn count_colours(self) -> usize {
        if matches!(self, Self::Grey | Self::GreyAlpha) { 1 } else { 3 }
    }

    pub fn count(self) -> usize {
        self.count_colours() + usize::from(self.has_alpha())
    }
}

/// The level of `value`, where `scale` is 255 divided by the value that means white. Saturates at 0 and 255.
pub(crate) fn quantize_value(value: f64, scale: f64) -> u8 {
    (value * scale + 0.5) as u8
}

/// The alpha value that means opaque. It is `max_value`, which means white, unless the largest alpha contradicts that.
pub(crate) fn find_opaque_value(sample_type: SampleType, max_value: f64, max_alpha: f64) -> f64 {
    match get_type_max(sample_type) {
        Some(type_max) if max_alpha > max_value => type_max,
        None if max_alpha > max_value || max_alpha <= 1.0 => max_alpha.max(1.0),
        _ => max_value,
    }
}

/// Whether the `levels` of an undeclared fourth channel are mostly opaque or transparent, as those of a band such as
/// near infrared are not.
pub(crate) fn resembles_alpha(levels: impl Iterator<Item = u8>) -> bool {
    let (mut count, mut extreme_count) = (0_u64, 0_u64);
    for level in levels {
        count += 1;
        extreme_count += u64::from(level == 0 || level == u8::MAX);
    }
    2 * extreme_count >= count
}

/// Converts one image from interleaved `levels`, compositing it over the background that shows it. The result is RGB
/// only if `max_channels` is and a pixel has colour, so that equal images have equal bytes however they are stored.
pub(crate) fn convert_levels(
    levels: Vec<u8>,
    size: Size,
    layout: ChannelLayout,
    max_channels: Channels,
) -> Result<DecodedImage, ParseError> {
    let (channels, pixels) = match layout {
        ChannelLayout::Grey => (Channels::Grey, levels),
        ChannelLayout::Rgb => (Channels::Rgb, levels),
        ChannelLayout::GreyAlpha => (Channels::Grey, composite_grey(levels.as_chunks().0.iter().copied())),
        ChannelLayout::Rgba => {
            let pixels = levels.as_chunks().0.iter();
            let greys = pixels.clone().map(|&[red, green, blue, alpha]| [grey([red, green, blue]), alpha]);
            if max_channels == Channels::Grey {
                (Channels::Grey, composite_grey(greys))
            } else {
                (Channels::Rgb, composite_rgb(pixels, Background::choose(greys))?)
            }
        }
    };
    if channels == Channels::Rgb && (max_channels == Channels::Grey || !has_colour(&pixels)) {
        let pixels = channels.convert(&pixels, Channels::Grey).into_owned();
        return Ok(DecodedImage { size, channels: Channels::Grey, pixels });
    }
    Ok(DecodedImage { size, channels, pixels })
}

/// `pixels` are pairs of a grey level and its alpha.
fn composite_grey(pixels: impl Iterator<Item = [u8; 2]> + Clone) -> Vec<u8> {
    let background = Background::choose(pixels.clone());
    pixels.map(|[level, alpha]| background.composite_level(level, alpha)).collect()
}

fn composite_rgb(pixels: std::slice::Iter<'_, [u8; 4]>, background: Background) -> Result<Vec<u8>, ParseError> {
    let mut colours = Vec::new();
    colours.try_reserve_exact(pixels.len())?;
    colours
        .extend(pixels.map(|&[red, green, blue, alpha]| {
            [red, green, blue].map(|level| background.composite_level(level, alpha))
        }));
    Ok(colours.into_flattened())
}

/// What an image with alpha is composited over.
#[derive(Clone, Copy)]
enum Background {
    /// The alpha channel is ignored.
    None,
    Black,
    White,
}

impl Background {
    /// `pixels` are pairs of a grey level and its alpha, so that the choice is the same in every channel mode.
    fn choose(pixels: impl Iterator<Item = [u8; 2]> + Clone) -> Self {
        if pixels.clone().all(|[_, alpha]| alpha == u8::MAX) {
            return Self::None;
        }
        // A program that does not use the alpha channel may leave it 0.
        let first_level = pixels.clone().next().map(|[level, _]| level);
        if pixels.clone().all(|[_, alpha]| alpha == 0) && pixels.clone().any(|[level, _]| Some(level) != first_level) {
            return Self::None;
        }
        if is_light_drawing(pixels) { Self::Black } else { Self::White }
    }

    fn composite_level(self, level: u8, alpha: u8) -> u8 {
        let multiply = |level: u8| ((u32::from(level) * u32::from(alpha) + 127) / 255) as u8;
        match self {
            Self::None => level,
            Self::Black => multiply(level),
            Self::White => 255 - multiply(255 - level),
        }
    }
}

/// Whether the image has a transparent background, and would hardly show on a white one.
fn is_light_drawing(pixels: impl Iterator<Item = [u8; 2]>) -> bool {
    const MAX_COVERAGE: f64 = 0.9;
    const MIN_MEAN_LEVEL: f64 = 192.0;
    const MAX_DARK_SHARE: f64 = 0.01;
    let (mut pixel_count, mut alpha_sum, mut level_sum, mut dark_alpha_sum) = (0_u64, 0_u64, 0_u64, 0_u64);
    for [level, alpha] in pixels {
        pixel_count += 1;
        alpha_sum += u64::from(alpha);
        level_sum += u64::from(level) * u64::from(alpha);
        // Antialiased edges can be dark, but not dark and opaque.
        if level < 128 && alpha >= 192 {
            dark_alpha_sum += u64::from(alpha);
        }
    }
    let alpha_sum = alpha_sum as f64;
    alpha_sum > 0.0
        && alpha_sum <= MAX_COVERAGE * 255.0 * pixel_count as f64
        && level_sum as f64 >= MIN_MEAN_LEVEL * alpha_sum
        && dark_alpha_sum as f64 <= MAX_DARK_SHARE * alpha_sum
}
