//! The public form of a detection data set.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use itertools::Itertools;

use super::{annotations::AnnotatedImage, formats::read_annotations, geometry::resolve_boxes, merge::merge_images};
use crate::{Error, Options, class_names::find_similar_names, directory::Filter, labels::Labels, options::Setting};

/// An object's box, in pixels of the upright image.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LabelledBox {
    /// An index into [`BoxSource::classes`].
    pub class: usize,
    /// The left edge.
    pub x: f32,
    /// The top edge.
    pub y: f32,
    /// The horizontal extent.
    pub width: f32,
    /// The vertical extent.
    pub height: f32,
    /// Pascal VOC's `difficult`, or COCO's `iscrowd`.
    pub is_ignored: bool,
}

/// An image file and its objects.
#[derive(Debug, Clone, PartialEq)]
pub struct BoxedImage {
    /// The image file.
    pub path: PathBuf,
    /// Empty for an image without objects.
    pub boxes: Vec<LabelledBox>,
}

/// The images and boxes of a detection data set. No image is decoded.
#[derive(Debug, Clone)]
pub struct BoxSource {
    /// The first path that it was opened with.
    pub name: PathBuf,
    /// How it was read, such as `Pascal VOC, split by ImageSets/Main`.
    pub description: String,
    /// The classes that have a box in any split, in natural order.
    pub classes: Vec<String>,
    /// The training split, and every image that has no split.
    pub train: Vec<BoxedImage>,
    /// The validation split.
    pub validation: Vec<BoxedImage>,
    /// The test split.
    pub test: Vec<BoxedImage>,
    /// Warnings.
    pub notes: Vec<String>,
    /// The files that the boxes, class names and splits were read from.
    pub annotation_files: Vec<PathBuf>,
}

impl BoxSource {
    /// Reads `paths`, and joins them by class name. A path that is named after a split is that split.
    ///
    /// Returns `None` if no path holds box annotations, and fails if only some do.
    pub fn open(paths: &[impl AsRef<Path>], options: &Options) -> Result<Option<Self>, Error> {
        let paths = paths.iter().map(AsRef::as_ref).collect_vec();
        let results: Vec<_> = paths.iter().map(|path| read_annotations(path, options)).try_collect()?;
        if results.iter().all(Option::is_none) {
            return Ok(None);
        }
        let (mut image_lists, mut descriptions) = (Vec::new(), IndexSet::new());
        let (mut notes, mut annotation_files) = (Vec::new(), IndexSet::new());
        for (path, result) in paths.iter().zip(results) {
            let mut annotations =
                result.ok_or_else(|| Error::new(path, "it has no box annotations, but another path has"))?;
            if annotations.images.is_empty() {
                return Err(Error::new(path, "the annotations list no images"));
            }
            let filter = Filter::new(path, &options.include)?;
            annotations.images.retain(|image| filter.is_match(&image.path));
            if annotations.images.is_empty() {
                return Err(Error::new(path, format!("no annotated image matches {}", Setting::INCLUDE)));
            }
            image_lists.push(annotations.images);
            descriptions.insert(annotations.description);
            notes.extend(annotations.notes);
            annotation_files.extend(annotations.files);
        }
        resolve_boxes(&mut image_lists, &mut notes)?;
        let splits = merge_images(image_lists, &mut notes);

        let raw_boxes = splits.iter().flatten().flat_map(|image| &image.boxes);
        let Labels { classes, indices } = Labels::from_names(raw_boxes.map(|raw_box| &raw_box.class));
        notes.extend(find_similar_names(&classes).map(|names| names.to_string()));
        let mut class_indices = indices.into_iter();
        let [train, validation, test] =
            splits.map(|images| images.into_iter().map(|image| convert_image(image, &mut class_indices)).collect());
        Ok(Some(Self {
            name: paths[0].into(),
            description: descriptions.iter().join("; "),
            classes,
            train,
            validation,
            test,
            notes,
            annotation_files: annotation_files.into_iter().collect(),
        }))
    }

    /// The images and the annotation files.
    pub fn list_files(&self) -> impl Iterator<Item = &Path> {
        let images = self.train.iter().chain(&self.validation).chain(&self.test).map(|image| &image.path);
        images.chain(&self.annotation_files).map(PathBuf::as_path)
    }
}

/// Takes one of `class_indices` for each box.
fn convert_image(image: AnnotatedImage, class_indices: &mut impl Iterator<Item = usize>) -> BoxedImage {
    let boxes = image.boxes.iter().zip(class_indices).map(|(raw_box, class)| {
        let [x, y, width, height] = raw_box.bounds.map(|value| value as f32);
        LabelledBox { class, x, y, width, height, is_ignored: raw_box.is_ignored }
    });
    BoxedImage { boxes: boxes.collect(), path: image.path }
}
