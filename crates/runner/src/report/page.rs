//! A page's contents, and its template.

use anyhow::Result;
use minijinja::{Environment, value::Serde};
use serde::Serialize;

use super::chart;
use crate::table::Table;

#[derive(Serialize)]
pub struct Page {
    pub title: String,
    /// Shown first, and prominently.
    pub notice: Option<String>,
    pub sections: Vec<Section>,
}

#[derive(Default, Serialize)]
pub struct Section {
    pub title: String,
    pub paragraphs: Vec<String>,
    pub tables: Vec<Table>,
    pub footnotes: Vec<String>,
    pub charts: Vec<chart::RenderedChart>,
    pub matrices: Vec<Matrix>,
    /// Whether the matrices start folded away.
    pub folded: bool,
    pub thumbnails: Vec<Thumbnail>,
}

/// A confusion matrix.
#[derive(Serialize)]
pub struct Matrix {
    title: String,
    classes: Vec<String>,
    /// Each count, with its share of the row.
    rows: Vec<Vec<(usize, f32)>>,
}

impl Matrix {
    /// Past this a matrix is unreadable.
    const MAX_CLASS_COUNT: usize = 50;

    /// `get_count` takes a true class and a predicted one.
    pub fn new(title: String, classes: &[String], get_count: impl Fn(usize, usize) -> usize) -> Option<Self> {
        let get_row = |truth| {
            let counts: Vec<_> = (0..classes.len()).map(|predicted| get_count(truth, predicted)).collect();
            let total = counts.iter().sum::<usize>().max(1);
            counts.into_iter().map(|count| (count, (count as f32 / total as f32 * 100.0).ceil() / 100.0)).collect()
        };
        (classes.len() <= Self::MAX_CLASS_COUNT).then(|| Self {
            title,
            classes: classes.to_vec(),
            rows: (0..classes.len()).map(get_row).collect(),
        })
    }
}

#[derive(Serialize)]
pub struct Thumbnail {
    /// In base 64.
    pub png: String,
    pub caption: String,
    pub source: String,
}

impl Page {
    pub fn render(&self) -> Result<String> {
        // The name's `.html` is what turns escaping on.
        Ok(Environment::new().render_named_str("page.html", include_str!("page.html"), Serde(self))?)
    }
}
