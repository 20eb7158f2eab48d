//! Finding which axes of an array index its images, rows, columns and channels.

use itertools::Itertools;
use pyranet_kernels::Size;

use super::array::{Array, Axis};
use crate::{
    error::{ParseError, ensure},
    options::Setting,
    shape::{AxisPosition, Shape, is_channel_count},
};

const SHAPE: Setting = Setting::SHAPE;
const SIZE: Setting = Setting::SIZE;

/// The habits of the programs that write a format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Convention {
    /// The first axis usually indexes the images, and a flat row is row-major.
    NumPy,
    /// Either end may index the images, and a flat row is column-major, as `reshape` makes it.
    Matlab,
    /// The format defines the order of the axes.
    Idx,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct ImageAxes {
    pub images: Axis,
    pub rows: Axis,
    pub columns: Axis,
    pub channels: Axis,
}

const ONE_CHANNEL: Axis = Axis { len: 1, stride: 0 };

impl ImageAxes {
    pub fn get_size(&self) -> Size {
        Size::new(self.rows.len, self.columns.len)
    }

    /// The longer side divided by the shorter.
    fn get_elongation(&self) -> f64 {
        self.rows.len.max(self.columns.len) as f64 / self.rows.len.min(self.columns.len) as f64
    }

    fn is_clearly_squarer(&self, other: &Self) -> bool {
        /// A shorter axis is more likely to count a few images.
        const MIN_SIDE: usize = 5;
        let (own, other) = (self.get_elongation(), other.get_elongation());
        self.rows.len.min(self.columns.len) >= MIN_SIDE && ((own == 1.0 && other > 1.0) || (own <= 1.5 && other > 2.0))
    }
}

/// The first axis or the last one indexes the images: the one that agrees with `label_count` and `shape`.
pub(super) fn find_axes(
    array: &Array,
    label_count: Option<usize>,
    convention: Convention,
    shape: Option<Shape>,
) -> Result<ImageAxes, ParseError> {
    let axes = array.get_axes();
    let stated_position = shape.and_then(|shape| shape.image_axis);
    let interpret_axes = |position| {
        let split = if position == AxisPosition::First { axes.split_first() } else { axes.split_last() };
        let (&images, others) = split.ok_or("the images are a single number")?;
        arrange_axes(images, others, convention, shape)
            .map_err(|reason| -> ParseError { format!("the images have the shape {:?}: {reason}", array.shape).into() })
    };
    let matches_labels = |axis: Option<&Axis>| axis.map(|axis| axis.len) == label_count;
    let position = stated_position.or(match (matches_labels(axes.first()), matches_labels(axes.last())) {
        (true, false) => Some(AxisPosition::First),
        (false, true) => Some(AxisPosition::Last),
        // The caller reports that the counts differ.
        (false, false) if label_count.is_some() && convention != Convention::Matlab => Some(AxisPosition::First),
        _ => (convention == Convention::Idx).then_some(AxisPosition::First),
    });
    if let Some(position) = position {
        return interpret_axes(position);
    }

    let is_flat = axes.len() == 2;
    match (interpret_axes(AxisPosition::First), interpret_axes(AxisPosition::Last)) {
        (Ok(first), Ok(last)) if !is_flat => choose_image_axis(array, first, last, convention),
        // That the number of rows is a square does not make the columns images.
        (Err(_), Ok(last)) if !is_flat || shape.is_some() => Ok(last),
        (first, _) => first,
    }
}

/// Chooses between two readings that both agree with the labels and the stated shape.
fn choose_image_axis(
    array: &Array,
    first: ImageAxes,
    last: ImageAxes,
    convention: Convention,
) -> Result<ImageAxes, ParseError> {
    match convention {
        Convention::Matlab if last.is_clearly_squarer(&first) => return Ok(last),
        Convention::Matlab if first.is_clearly_squarer(&last) => return Ok(first),
        Convention::Matlab => {}
        _ if last.is_clearly_squarer(&first) => {}
        _ => return Ok(first),
    }
    let (first_shape, last_shape) =
        (array.shape[1..].iter().join("x"), array.shape[..array.shape.len() - 1].iter().join("x"));
    Err(format!(
        "the images have the shape {:?}, and either the first axis or the last may index them; give {SHAPE} \
         Nx{first_shape} or {SHAPE} {last_shape}xN",
        array.shape
    )
    .into())
}

/// `others` are the axes of one image.
fn arrange_axes(
    images: Axis,
    others: &[Axis],
    convention: Convention,
    shape: Option<Shape>,
) -> Result<ImageAxes, ParseError> {
    let candidates = match *others {
        [row] => return unflatten_row(images, row, convention, shape),
        [rows, columns] => vec![(rows, columns, ONE_CHANNEL, None)],
        [a, b, c] => vec![(a, b, c, Some(AxisPosition::Last)), (b, c, a, Some(AxisPosition::First))],
        _ => Vec::new(),
    };
    let mut candidates = candidates
        .into_iter()
        .map(|(rows, columns, channels, position)| (ImageAxes { images, rows, columns, channels }, position))
        .filter(|(axes, _)| is_channel_count(axes.channels.len))
        .collect_vec();
    let Some(&(first, _)) = candidates.first() else {
        return Err("expected [images, height, width], optionally with an axis of 1, 3 or 4 channels".into());
    };
    if let Some(shape) = shape {
        candidates.retain(|(axes, position)| {
            let has_channels = |(count, stated)| count == axes.channels.len && position.is_none_or(|own| own == stated);
            axes.get_size() == shape.size && shape.channels.is_none_or(has_channels)
        });
    }
    let squarest =
        candidates.into_iter().map(|(axes, _)| axes).min_by(|a, b| a.get_elongation().total_cmp(&b.get_elongation()));
    squarest.ok_or_else(|| {
        let actual = others.iter().map(|axis| axis.len).join("x");
        format!(
            "{SHAPE} does not match them, since each is already {actual}; to resize {}, use {SIZE}",
            first.get_size()
        )
        .into()
    })
}

fn unflatten_row(
    images: Axis,
    row: Axis,
    convention: Convention,
    shape: Option<Shape>,
) -> Result<ImageAxes, ParseError> {
    let Axis { len, stride } = row;
    let shape = match shape {
        Some(shape) => shape,
        None => infer_row_shape(len)?,
    };
    let value_count = shape.count_values();
    ensure!(value_count == len, "{SHAPE} {shape} has {value_count} values, but each row has {len}");
    let (Size { height, width }, area) = (shape.size, shape.size.area());
    let (channel_count, position) = shape.channels.unwrap_or((1, AxisPosition::Last));
    let [row_stride, column_stride, channel_stride] = match position {
        // Planes of rows, as in every edition of CIFAR. MATLAB itself puts channels last.
        AxisPosition::First => [width, 1, area],
        AxisPosition::Last if convention == Convention::Matlab => [1, height, area],
        AxisPosition::Last => [width * channel_count, channel_count, 1],
    };
    Ok(ImageAxes {
        images,
        rows: Axis { len: height, stride: row_stride * stride },
        columns: Axis { len: width, stride: column_stride * stride },
        channels: Axis { len: channel_count, stride: channel_stride * stride },
    })
}

fn infer_row_shape(len: usize) -> Result<Shape, ParseError> {
    let (side, colour_side) = (len.isqrt(), (len / 3).isqrt());
    let colour_size = Size::new(colour_side, colour_side);
    ensure!(
        3 * colour_size.area() != len,
        "each row has {len} values, which is not a square; for colour, give {SHAPE} 3x{colour_size} if the channels are \
         separate planes, as in CIFAR, or {SHAPE} {colour_size}x3; for grey, give {SHAPE} HxW"
    );
    ensure!(
        side * side == len,
        "each row has {len} values, which is not a square; give the images' size with {SHAPE} HxW"
    );
    Ok(Size::new(side, side).into())
}
