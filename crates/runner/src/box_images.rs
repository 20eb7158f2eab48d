//! The pictures of `detect --draw` and `--crops`.

use std::{
    collections::HashSet,
    fs,
    io::Cursor,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use image::{
    DynamicImage, GrayImage, ImageFormat, Rgb, RgbImage,
    codecs::jpeg::JpegEncoder,
    imageops::{self, FilterType},
};
use pyranet_data::{Channels, DecodedImage, Listing};
use pyranet_models::{detector::Pose, write_atomically};
use serde::Serialize;

use crate::{interrupt, text::render_text};

const OUTLINE_COLOUR: Rgb<u8> = Rgb([255, 200, 0]);
/// Lines and captions are enlarged by one for each this many pixels of an image's longer side.
const PIXELS_PER_ZOOM: u32 = 800;
const MAX_NAME_LENGTH: usize = 60;
/// The directory of the crops of people who are not enrolled.
const UNKNOWN_DIRECTORY: &str = "unknown";

/// One box of `detect`'s output.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct FoundBox<'a> {
    pub x: f32,
    pub y: f32,
    pub width: f32,
    pub height: f32,
    pub label: Option<&'a str>,
    pub confidence: f32,
    pub roll: f32,
}

impl FoundBox<'_> {
    fn get_bounds(&self) -> Pose {
        Pose::from_corner(self.x, self.y, self.width, self.height)
    }
}

/// A directory that gets a file, or several, for each image.
pub struct ImageDirectory {
    path: PathBuf,
    /// In lower case, since a file system may ignore case.
    used_stems: HashSet<String>,
    was_empty: bool,
}

/// `text` as one component of a path, on any system.
fn to_file_name(text: &str) -> String {
    let is_reserved = |character: char| character.is_control() || r#"/\:*?"<>|"#.contains(character);
    let name: String = text.replace(is_reserved, "_").chars().take(MAX_NAME_LENGTH).collect();
    if name.is_empty() || name.starts_with('.') { format!("_{name}") } else { name }
}

impl ImageDirectory {
    /// Creates `path`. Fails if it is inside one of `inputs`, or has files and `force` is false.
    pub fn claim(path: &Path, force: bool, inputs: &[PathBuf]) -> Result<Self> {
        let shown = path.display();
        let existing = std::path::absolute(path)?.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
        let contains_path = |input: &&PathBuf| {
            input.canonicalize().is_ok_and(|input| existing.as_ref().is_some_and(|path| path.starts_with(input)))
        };
        if let Some(input) = inputs.iter().find(contains_path) {
            anyhow::bail!(
                "{shown} is inside the input {}, which is never changed; choose another directory",
                input.display()
            );
        }
        fs::create_dir_all(path).with_context(|| format!("cannot create the directory {shown}"))?;
        let was_empty = fs::read_dir(path).with_context(|| format!("cannot read {shown}"))?.next().is_none();
        ensure!(was_empty || force, "{shown} is not empty; add --force to write into it");
        Ok(Self { path: path.into(), used_stems: HashSet::new(), was_empty })
    }

    /// Fails if an image of `listing` could be replaced.
    pub fn check_inputs(&self, listing: &Listing) -> Result<()> {
        let path = self.path.canonicalize()?;
        let is_inside = |file: &&Path| !self.was_empty && file.canonicalize().is_ok_and(|file| file.starts_with(&path));
        match listing.list_files().find(is_inside) {
            Some(file) => anyhow::bail!(
                "the input {} is inside {}; choose another directory",
                file.display(),
                self.path.display()
            ),
            None => Ok(()),
        }
    }

    /// A name after `source` that no earlier image has.
    pub fn reserve_stem(&mut self, source: &str) -> String {
        let name = Path::new(source).file_name().unwrap_or_default().to_string_lossy();
        // An array's row is named as in `faces.npz#12`.
        let stem = if name.contains('#') { &name } else { name.rsplit_once('.').map_or(&*name, |(stem, _)| stem) };
        let mut unique = to_file_name(stem);
        while !self.used_stems.insert(unique.to_lowercase()) {
            unique = format!("{}~{}", to_file_name(stem), self.used_stems.len());
        }
        unique
    }

    /// Writes `image` with `boxes` outlined, as a JPEG if `source` is one and otherwise as a PNG.
    pub fn write_drawing(&self, stem: &str, source: &str, image: &DynamicImage, boxes: &[FoundBox<'_>]) -> Result<()> {
        let mut picture = image.to_rgb8();
        let zoom = picture.width().max(picture.height()).div_ceil(PIXELS_PER_ZOOM);
        for found in boxes.iter().rev() {
            draw_outline(&mut picture, &found.get_bounds(), 2 * zoom);
            let label: String = found.label.unwrap_or("unknown").chars().take(MAX_NAME_LENGTH).collect();
            let caption = render_text(&format!("{label} {:.2}", found.confidence));
            let caption =
                imageops::resize(&caption, caption.width() * zoom, caption.height() * zoom, FilterType::Triangle);
            let top = (found.y as i64 - i64::from(caption.height())).max(0);
            imageops::replace(&mut picture, &caption, found.x as i64, top);
        }
        let is_jpeg = ImageFormat::from_path(source).is_ok_and(|format| format == ImageFormat::Jpeg);
        write_image(&self.path.join(format!("{stem}.{}", if is_jpeg { "jpg" } else { "png" })), &picture.into())
    }

    pub fn write_crops(&self, stem: &str, image: &DynamicImage, boxes: &[FoundBox<'_>]) -> Result<()> {
        for (number, found) in (1..).zip(boxes) {
            let directory = self.path.join(found.label.map_or(UNKNOWN_DIRECTORY.into(), to_file_name));
            fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
            write_image(&directory.join(format!("{stem}-{number}.png")), &crop_image(image, &found.get_bounds()))?;
        }
        Ok(())
    }
}

pub fn convert_image(image: DecodedImage) -> Result<DynamicImage> {
    let (width, height) = (image.size.width as u32, image.size.height as u32);
    let converted = match image.channels {
        Channels::Grey => GrayImage::from_raw(width, height, image.pixels).map(DynamicImage::from),
        Channels::Rgb => RgbImage::from_raw(width, height, image.pixels).map(DynamicImage::from),
    };
    converted.context("the image has fewer pixels than its size")
}

/// The left, top, right and bottom of the pixels in `bounds`, of which there is at least one.
fn find_edges(bounds: &Pose, (width, height): (u32, u32)) -> [u32; 4] {
    let [[left, right], [top, bottom]] =
        [(bounds.x, bounds.width, width), (bounds.y, bounds.height, height)].map(|(centre, side, image_side)| {
            let start = ((centre - side / 2.0).round() as u32).min(image_side - 1);
            [start, ((centre + side / 2.0).round() as u32).clamp(start + 1, image_side)]
        });
    [left, top, right, bottom]
}

pub fn crop_image(image: &DynamicImage, bounds: &Pose) -> DynamicImage {
    let [left, top, right, bottom] = find_edges(bounds, (image.width(), image.height()));
    image.crop_imm(left, top, right - left, bottom - top)
}

pub fn draw_outline(picture: &mut RgbImage, bounds: &Pose, thickness: u32) {
    let [left, top, right, bottom] = find_edges(bounds, picture.dimensions());
    for y in top..bottom {
        let is_edge_row = y < top + thickness || y + thickness >= bottom;
        let is_edge = |&x: &u32| is_edge_row || x < left + thickness || x + thickness >= right;
        (left..right).filter(is_edge).for_each(|x| picture.put_pixel(x, y, OUTLINE_COLOUR));
    }
}

fn write_image(path: &Path, image: &DynamicImage) -> Result<()> {
    let mut bytes = Cursor::new(Vec::new());
    match ImageFormat::from_path(path)? {
        ImageFormat::Jpeg => image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, 90)),
        format => image.write_to(&mut bytes, format),
    }
    .with_context(|| format!("cannot encode {}", path.display()))?;
    Ok(interrupt::run_uninterrupted(|| write_atomically(path, bytes.get_ref()))?)
}
