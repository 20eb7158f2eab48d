//! The picture of `explain`: the image, then a map for its label and for each runner-up, with captions.

use image::{
    Rgb, RgbImage,
    imageops::{self, FilterType},
};
use pyranet_models::{Channels, Explanation, Size};

use crate::{
    sheet::{compute_full_scale, tint_colour},
    text::{LINE_HEIGHT, draw_text},
};

/// The longer side of a panel, and the width of its caption.
const PANEL_SIDE: usize = 256;
const PANELS_PER_ROW: usize = 4;
const GAP: usize = 12;
const LEGEND: &str = "Red pixels raise the class's score, and blue ones lower it.";

struct Panel {
    colours: Vec<[u8; 3]>,
    caption: [String; 2],
}

/// The panels have the proportions of `original_size`, which is that of the image before it was resized.
pub fn draw_explanation(explanation: &Explanation<'_>, original_size: Size) -> RgbImage {
    let longer_side = original_size.height.max(original_size.width);
    let [height, width] =
        [original_size.height, original_size.width].map(|side| (side * PANEL_SIDE).div_ceil(longer_side));
    let cell = Size::new(height + 2 * LINE_HEIGHT + 2 * GAP, PANEL_SIDE + GAP);
    let panels = create_panels(explanation);
    let legend_top = GAP + panels.len().div_ceil(PANELS_PER_ROW) * cell.height;
    let picture_width = GAP + panels.len().min(PANELS_PER_ROW) * cell.width;
    let mut picture =
        RgbImage::from_pixel(picture_width as u32, (legend_top + LINE_HEIGHT + GAP) as u32, Rgb([255; 3]));

    let size = explanation.image.size();
    for (index, panel) in panels.iter().enumerate() {
        let (top, left) = (GAP + index / PANELS_PER_ROW * cell.height, GAP + index % PANELS_PER_ROW * cell.width);
        let get_colour = |x: u32, y: u32| Rgb(panel.colours[y as usize * size.width + x as usize]);
        let map = RgbImage::from_fn(size.width as u32, size.height as u32, get_colour);
        let map = imageops::resize(&map, width as u32, height as u32, FilterType::Nearest);
        imageops::replace(&mut picture, &map, left as i64, top as i64);
        for (line_index, line) in panel.caption.iter().enumerate() {
            draw_text(&mut picture, line, top + height + GAP / 2 + line_index * LINE_HEIGHT, left, PANEL_SIDE);
        }
    }
    draw_text(&mut picture, LEGEND, legend_top, GAP, picture_width - 2 * GAP);
    picture
}

fn create_panels(explanation: &Explanation<'_>) -> Vec<Panel> {
    let Explanation { prediction, image, classes, .. } = explanation;
    let remark = if prediction.out_of_distribution { "out of distribution" } else { "" };
    let mut panels = vec![Panel {
        colours: image.to_channels(Channels::Rgb).pixels().as_chunks().0.to_vec(),
        caption: [format!("Input, {}", image.size()), remark.into()],
    }];
    // One scale for all classes, so that their maps can be compared.
    let full_scale = compute_full_scale(classes.iter().flat_map(|class| &class.attributions));
    let grey_image = image.to_channels(Channels::Grey);
    for (rank, class) in classes.iter().enumerate() {
        let pixels = grey_image.pixels().iter().zip(&class.attributions);
        let colours =
            pixels.map(|(level, attribution)| tint_colour(160 + level / 3, attribution / full_scale)).collect();
        let role = match (rank, prediction.label) {
            (0, Some(_)) => "label",
            (0, None) => "rejected",
            _ => "runner-up",
        };
        panels.push(Panel {
            colours,
            caption: [class.label.into(), format!("{role}, confidence {:.3}", class.confidence)],
        });
    }
    panels
}
