//! Self-contained HTML pages, SVG charts and LaTeX tables. The page's template escapes every string; only charts are inserted as markup.

mod audit;
mod axis;
mod chart;
mod detection;
mod faces;
mod latex;
mod model;
mod page;
mod thumbnail;

pub use audit::render_audit_report;
pub use axis::Axis;
pub use chart::{Chart, Series, Style};
pub use detection::render_detection_report;
pub use faces::render_face_report;
pub use latex::render_latex_table;
pub use model::render_model_report;
pub use page::{Matrix, Page, Section};
