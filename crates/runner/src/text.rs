//! Captions in pictures.

use image::{Rgb, RgbImage};
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

const FONT_SIZE: RasterHeight = RasterHeight::Size16;
const CHARACTER_WIDTH: usize = get_raster_width(FontWeight::Regular, FONT_SIZE);
pub const LINE_HEIGHT: usize = FONT_SIZE.val() + 2;

/// Black text on white, cut at `max_width` and at the picture's edges. A character that the font lacks is drawn as `?`.
pub fn draw_text(picture: &mut RgbImage, text: &str, top: usize, left: usize, max_width: usize) {
    let find_glyph = |character| get_raster(character, FontWeight::Regular, FONT_SIZE);
    let glyphs = text.chars().filter_map(|character| find_glyph(character).or_else(|| find_glyph('?')));
    for (index, glyph) in glyphs.take(max_width / CHARACTER_WIDTH).enumerate() {
        for (row, coverages) in glyph.rows().enumerate() {
            for (column, coverage) in coverages.iter().enumerate() {
                let (x, y) = (left + index * CHARACTER_WIDTH + column, top + row);
                if let Some(pixel) = picture.get_pixel_mut_checked(x as u32, y as u32) {
                    *pixel = Rgb([255 - coverage; 3]);
                }
            }
        }
    }
}

/// A picture of `text` alone.
pub fn render_text(text: &str) -> RgbImage {
    let width = CHARACTER_WIDTH * text.chars().count();
    let mut picture = RgbImage::new(width as u32, FONT_SIZE.val() as u32);
    draw_text(&mut picture, text, 0, 0, width);
    picture
}
