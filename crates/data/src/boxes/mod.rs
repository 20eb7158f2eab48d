//! Reads object-detection annotations: Pascal VOC, COCO, YOLO and manifests. See `docs/boxes.md`.

mod annotations;
mod coco;
mod file_list;
mod formats;
mod geometry;
mod manifests;
mod merge;
mod source;
mod voc;
mod yolo;
mod yolo_config;

pub use source::{BoxSource, BoxedImage, LabelledBox};
