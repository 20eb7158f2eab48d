//! The page that `train` and `eval` write for a detector.

use std::path::Path;

use anyhow::Result;
use image::DynamicImage;
use pyranet_data::{ChannelMode, ImageView, Size, read_image_as};
use pyranet_models::detector::Pose;
use pyranet_train::detection::{BoxMistake, DetectionScores};
use rayon::prelude::*;

use super::{
    axis::Axis,
    chart::{Chart, Series, Style},
    page::{Page, Section, Thumbnail},
    thumbnail::encode_view,
};
use crate::{
    box_images::{convert_image, crop_image, draw_outline},
    detection_summary::{create_class_table, format_headline},
};

const MAX_MISTAKE_COUNT: usize = 24;

/// `subject` names the images that were scored.
pub fn render_detection_report(path: &Path, subject: &str, scores: &DetectionScores) -> Result<String> {
    let classes = &scores.evaluation.classes;
    let create_axis = |title| Axis { range: Some([0.0, 1.0]), ..Axis::linear(title) };
    let chart = Chart {
        title: "Precision against recall".into(),
        x: create_axis("recall"),
        y: create_axis("precision"),
        style: Style::Lines,
        series: classes
            .iter()
            .zip(&scores.curves)
            .map(|(class, curve)| Series::new(class.clone(), curve.clone()))
            .collect(),
    };
    let sections = vec![
        Section {
            paragraphs: vec![format!("{subject}: {}.", format_headline(&scores.evaluation))],
            tables: vec![create_class_table(&scores.evaluation)],
            footnotes: vec!["A box finds an object at an IoU of 0.5. The counts are at a confidence of 0.5.".into()],
            charts: vec![chart.draw()?],
            ..Section::default()
        },
        create_mistake_section("Misses", "least", &scores.misses, classes),
        create_mistake_section("False boxes", "most", &scores.false_boxes, classes),
    ];
    Page { title: path.file_name().unwrap_or_default().display().to_string(), notice: None, sections }.render()
}

fn create_mistake_section(title: &str, order: &str, mistakes: &[BoxMistake], classes: &[String]) -> Section {
    let create_thumbnail = |mistake: &BoxMistake| {
        let caption = format!("{} ({:.2})", classes[mistake.class], mistake.confidence);
        // A composed photograph has no file.
        Some(Thumbnail { png: encode_surroundings(mistake).ok()?, caption, source: mistake.source.clone() })
    };
    let thumbnails: Vec<_> = mistakes.par_iter().take(MAX_MISTAKE_COUNT).filter_map(create_thumbnail).collect();
    let mut about = format!("There are {}.", mistakes.len());
    if !thumbnails.is_empty() {
        about += &format!(" These are the {order} confident.");
    }
    Section { title: title.into(), paragraphs: vec![about], thumbnails, ..Section::default() }
}

/// The outlined box, in a square twice as large.
fn encode_surroundings(&BoxMistake { ref source, bounds, .. }: &BoxMistake) -> Result<String> {
    let mut picture = convert_image(read_image_as(Path::new(source), ChannelMode::Auto)?)?.into_rgb8();
    let side = 2.0 * bounds.width.max(bounds.height);
    draw_outline(&mut picture, &bounds, (side / 100.0).ceil() as u32);
    let crop = crop_image(&DynamicImage::from(picture), &Pose { width: side, height: side, ..bounds }).into_rgb8();
    let size = Size::new(crop.height() as usize, crop.width() as usize);
    encode_view(ImageView::rgb(&crop, size)?, size)
}
