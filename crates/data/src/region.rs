//! The region of an image that a manifest row selects.

use pyranet_kernels::Size;

use crate::{
    DecodedImage,
    error::{ParseError, ensure},
    options::Setting,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Region {
    /// Left, top, width and height, in pixels of the upright image.
    Box([f64; 4]),
    /// The x and y of two eyes, in either order.
    Eyes([f64; 4]),
}

/// The least share of a crop box that must be inside its image.
const MIN_VISIBLE_SHARE: f64 = 0.5;

// The geometry of a face crop, in units of the distance between the eyes.
const FACE_WIDTH: f64 = 2.0;
const FACE_HEIGHT: f64 = 2.4;
const HEIGHT_ABOVE_EYES: f64 = 0.75;

impl Region {
    /// The size of the crop, before it is clipped to the image.
    pub fn get_size(self) -> Size {
        let (width, height) = match self {
            Self::Box([_, _, width, height]) => (width, height),
            Self::Eyes([x1, y1, x2, y2]) => {
                let eye_distance = (x2 - x1).hypot(y2 - y1);
                (FACE_WIDTH * eye_distance, FACE_HEIGHT * eye_distance)
            }
        };
        Size::new((height.round() as usize).max(1), (width.round() as usize).max(1))
    }

    pub fn crop_image(self, image: &DecodedImage) -> Result<DecodedImage, ParseError> {
        let Size { height, width } = image.size;
        match self {
            Self::Box([x, y, box_width, box_height]) => {
                let clip_range = |start: f64, len: f64, side: usize| {
                    (start.round() as usize).min(side)..((start + len).round() as usize).min(side)
                };
                let (rows, columns) = (clip_range(y, box_height, height), clip_range(x, box_width, width));
                ensure!(
                    !rows.is_empty() && !columns.is_empty(),
                    "the crop box at x {x}, y {y} is outside the image, which is {width} wide and {height} high"
                );
                // Rounding may take a pixel from each side of a small box.
                ensure!(
                    ((rows.len() + 1) * (columns.len() + 1)) as f64 >= MIN_VISIBLE_SHARE * box_width * box_height,
                    "most of the crop box at x {x}, y {y}, {box_width} wide and {box_height} high, is outside the image, \
                     which is {width} wide and {height} high; if boxes are not in pixels, set {}",
                    Setting::BOX_UNITS
                );
                let channel_count = image.channels.count();
                let get_line = |row: usize| {
                    &image.pixels[(row * width + columns.start) * channel_count..][..columns.len() * channel_count]
                };
                let lines: Vec<_> = rows.clone().map(get_line).collect();
                let size = Size::new(rows.len(), columns.len());
                Ok(DecodedImage { size, channels: image.channels, pixels: lines.concat() })
            }
            Self::Eyes([x1, y1, x2, y2]) => {
                let is_inside = |x, y| (0.0..=width as f64).contains(&x) && (0.0..=height as f64).contains(&y);
                ensure!(
                    is_inside(x1, y1) && is_inside(x2, y2),
                    "the eyes are outside the image, which is {width} wide and {height} high"
                );
                let midpoint = ((x1 + x2) / 2.0, (y1 + y2) / 2.0);
                Ok(align_face(image, self.get_size(), midpoint, ((y2 - y1) / (x2 - x1)).atan()))
            }
        }
    }
}

/// Rotates about the midpoint of the eyes without scaling, so that the later resize can downscale without aliasing.
fn align_face(image: &DecodedImage, size: Size, (centre_x, centre_y): (f64, f64), angle: f64) -> DecodedImage {
    let (sin, cos) = angle.sin_cos();
    let mut pixels = Vec::with_capacity(size.area() * image.channels.count());
    for index in 0..size.area() {
        let x = (index % size.width) as f64 - (size.width - 1) as f64 / 2.0;
        let y = (index / size.width) as f64 + 0.5 - size.height as f64 * HEIGHT_ABOVE_EYES / FACE_HEIGHT;
        pixels.extend(interpolate_pixel(image, centre_x + x * cos - y * sin, centre_y + x * sin + y * cos));
    }
    DecodedImage { size, channels: image.channels, pixels }
}

/// Bilinear interpolation of each channel, with coordinates clamped to the image.
fn interpolate_pixel(image: &DecodedImage, x: f64, y: f64) -> impl Iterator<Item = u8> {
    let (x, y) = (x.clamp(0.0, (image.size.width - 1) as f64), y.clamp(0.0, (image.size.height - 1) as f64));
    let channel_count = image.channels.count();
    (0..channel_count).map(move |channel| {
        let get_level = |row: f64, column: f64| {
            f64::from(image.pixels[(row as usize * image.size.width + column as usize) * channel_count + channel])
        };
        let interpolate_row =
            |row| get_level(row, x.floor()) * (1.0 - x.fract()) + get_level(row, x.ceil()) * x.fract();
        (interpolate_row(y.floor()) * (1.0 - y.fract()) + interpolate_row(y.ceil()) * y.fract()).round() as u8
    })
}
