//! The page that `train`, `finetune` and `eval` write for a model of faces. It shows nobody's face.

use std::path::Path;

use anyhow::Result;
use pyranet_train::faces::FaceEvaluation;

use super::{
    axis::Axis,
    chart::{Chart, Series, Style},
    page::{Page, Section},
};
use crate::{
    face_summary::{create_curve_table, format_headline},
    summary::create_recall_table,
};

/// `subject` names the images that were scored.
pub fn render_face_report(path: &Path, subject: &str, evaluation: &FaceEvaluation) -> Result<String> {
    let mut summary =
        Section { paragraphs: vec![format!("{subject}: {}.", format_headline(evaluation))], ..Section::default() };
    if !evaluation.curve.is_empty() {
        let points = evaluation.curve.iter().map(|point| (point.false_accept_rate, point.identification_rate));
        let chart = Chart {
            title: "Identification rate against false accept rate".into(),
            x: Axis::logarithmic("false accept rate"),
            y: Axis::linear("identification rate"),
            style: Style::LinesAndDots,
            series: vec![Series::new(subject.into(), points.collect())],
        };
        summary.tables.push(create_curve_table(evaluation));
        summary.charts.push(chart.draw()?);
    }
    let people =
        Section { title: "People".into(), tables: vec![create_recall_table(&evaluation.counts)], ..Section::default() };
    let title = path.file_name().unwrap_or_default().display().to_string();
    Page { title, notice: None, sections: vec![summary, people] }.render()
}
