//! The layout of the images in an array, as the user states it.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use pyranet_kernels::{ShapeError, Size};

/// Whether an axis comes before the rows and columns or after them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AxisPosition {
    /// Before the rows.
    First,
    /// After the columns.
    Last,
}

/// The meaning of an array's colour channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each name lists its channels; `x` is one that is ignored")]
pub enum ChannelOrder {
    Rgb,
    Bgr,
    Rgba,
    Bgra,
    Rgbx,
    Bgrx,
}

impl ChannelOrder {
    const ALL: [Self; 6] = [Self::Rgb, Self::Bgr, Self::Rgba, Self::Bgra, Self::Rgbx, Self::Bgrx];

    /// A letter for each channel.
    fn get_name(self) -> &'static str {
        match self {
            Self::Rgb => "rgb",
            Self::Bgr => "bgr",
            Self::Rgba => "rgba",
            Self::Bgra => "bgra",
            Self::Rgbx => "rgbx",
            Self::Bgrx => "bgrx",
        }
    }

    /// The indices of red, green, blue and, if there is one, alpha.
    pub(crate) fn get_indices(self) -> &'static [usize] {
        match self {
            Self::Rgb | Self::Rgbx => &[0, 1, 2],
            Self::Bgr | Self::Bgrx => &[2, 1, 0],
            Self::Rgba => &[0, 1, 2, 3],
            Self::Bgra => &[2, 1, 0, 3],
        }
    }
}

/// The layout of the images in an array.
///
/// | Text | Meaning |
/// |---|---|
/// | `28x28` | Height and width |
/// | `32x32x3`, `3x32x32` | With 1, 3 or 4 channels, last or else first |
/// | `Nx28x28`, `32x32x3xN` | With the position of the axis that indexes the images |
/// | `32x32x3:bgr`, `28x28x4:rgbx` | With a [`ChannelOrder`] |
///
/// ```
/// use pyranet_data::{AxisPosition, Shape, Size};
///
/// let shape: Shape = "3x32x32".parse()?;
/// assert_eq!((shape.size, shape.channels), (Size::new(32, 32), Some((3, AxisPosition::First))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// The height and width of each image.
    pub size: Size,
    /// The number of channels, and the position of their axis.
    pub channels: Option<(usize, AxisPosition)>,
    /// The meaning of the channels, if it is stated.
    pub channel_order: Option<ChannelOrder>,
    /// The position of the axis that indexes the images, if it is stated.
    pub image_axis: Option<AxisPosition>,
}

impl From<Size> for Shape {
    fn from(size: Size) -> Self {
        Self { size, channels: None, channel_order: None, image_axis: None }
    }
}

impl Shape {
    /// The number of values in one image.
    pub(crate) fn count_values(self) -> usize {
        self.size.area().saturating_mul(self.channels.map_or(1, |(count, _)| count))
    }
}

pub(crate) fn is_channel_count(len: usize) -> bool {
    matches!(len, 1 | 3 | 4)
}

impl FromStr for Shape {
    type Err = ShapeError;

    fn from_str(text: &str) -> Result<Self, ShapeError> {
        let create_error = |advice: &str| ShapeError(format!("`{text}` is not a shape; {advice}"));
        let lower_case = text.to_lowercase();
        let (axes, order) =
            lower_case.split_once(':').map_or((&*lower_case, None), |(axes, order)| (axes, Some(order)));
        let axes = axes.split(['x', '×']).map(str::trim).collect_vec();
        let (image_axis, axes) = match &axes[..] {
            ["n", axes @ ..] => (Some(AxisPosition::First), axes),
            [axes @ .., "n"] => (Some(AxisPosition::Last), axes),
            axes => (None, axes),
        };
        let lens: Option<Vec<usize>> = axes.iter().map(|axis| axis.parse().ok().filter(|&len| len > 0)).collect();
        let (size, channels) = match lens.as_deref() {
            Some(&[height, width]) => (Size::new(height, width), None),
            Some(&[height, width, count]) if is_channel_count(count) => {
                (Size::new(height, width), Some((count, AxisPosition::Last)))
            }
            Some(&[count, height, width]) if is_channel_count(count) => {
                (Size::new(height, width), Some((count, AxisPosition::First)))
            }
            _ => {
                return Err(create_error(
                    "write HEIGHTxWIDTH, as in 28x28, or add 1, 3 or 4 channels: 32x32x3, 3x32x32",
                ));
            }
        };
        let parse_order = |name: &str| {
            let order = ChannelOrder::ALL.into_iter().find(|order| order.get_name() == name.trim());
            order
                .filter(|order| channels.is_some_and(|(count, _)| count == order.get_name().len()))
                .ok_or_else(|| create_error("3 channels are rgb or bgr, and 4 are rgba, bgra, rgbx or bgrx"))
        };
        Ok(Self { size, channels, channel_order: order.map(parse_order).transpose()?, image_axis })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.image_axis == Some(AxisPosition::First) {
            f.write_str("Nx")?;
        }
        match self.channels {
            None => write!(f, "{}", self.size)?,
            Some((count, AxisPosition::First)) => write!(f, "{count}x{}", self.size)?,
            Some((count, AxisPosition::Last)) => write!(f, "{}x{count}", self.size)?,
        }
        if self.image_axis == Some(AxisPosition::Last) {
            f.write_str("xN")?;
        }
        self.channel_order.map_or(Ok(()), |order| write!(f, ":{}", order.get_name()))
    }
}
