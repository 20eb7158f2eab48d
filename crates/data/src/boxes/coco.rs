//! COCO's JSON files.

use std::{collections::HashMap, path::Path};

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    annotations::{AnnotatedImage, Annotations, Location, RawBox, parse_coordinate, read_text},
    file_list::{find_file_split, get_stem},
};
use crate::{
    Error,
    error::{ParseError, WithPath},
    manifest::ImageLocator,
};

#[derive(Deserialize)]
struct CocoFile {
    images: Vec<CocoImage>,
    annotations: Vec<CocoAnnotation>,
    categories: Vec<CocoCategory>,
}

#[derive(Deserialize)]
struct CocoImage {
    id: Value,
    file_name: String,
    #[serde(default)]
    width: Value,
    #[serde(default)]
    height: Value,
}

/// The fields are untyped, so that an error can name the annotation's id.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CocoAnnotation {
    id: Value,
    image_id: Value,
    category_id: Value,
    bbox: Value,
    iscrowd: Value,
}

#[derive(Deserialize)]
struct CocoCategory {
    id: Value,
    name: Value,
    keypoints: Option<Vec<IgnoredAny>>,
}

impl CocoFile {
    /// Returns `None` for other JSON, such as captions, panoptic segments or a list of test images.
    fn read(path: &Path) -> Result<Option<Self>, Error> {
        let text = read_text(path)?;
        // Searching the text tells a truncated COCO file, which is an error, from an unrelated one.
        let has_key = |key: &str| text.contains(&format!("\"{key}\""));
        if !has_key("annotations") || has_key("segments_info") {
            return Ok(None);
        }
        match serde_json::from_str::<Self>(&text) {
            Ok(file) => Ok(has_key("bbox").then_some(file)),
            Err(error) if has_key("bbox") && has_key("image_id") => Err(error).with_path(path),
            Err(_) => Ok(None),
        }
    }

    fn has_only_keypoint_categories(&self) -> bool {
        self.categories.iter().all(|category| category.keypoints.as_ref().is_some_and(|names| !names.is_empty()))
    }
}

/// Reads those of `paths` that have COCO boxes.
pub(super) fn read_coco(root: &Path, paths: &[&Path]) -> Result<Option<Annotations>, Error> {
    // The other files of COCO's own `annotations` directory repeat or extend these, and are large.
    let is_instances = |path: &Path| get_stem(path).starts_with("instances_");
    let is_superseded = |path: &Path| {
        !is_instances(path) && paths.iter().any(|other| other.parent() == path.parent() && is_instances(other))
    };
    let has_instances = paths.iter().any(|path| is_instances(path));
    let mut files = Vec::new();
    for &path in paths.iter().filter(|path| !has_instances || !is_superseded(path)) {
        files.extend(CocoFile::read(path)?.map(|file| (path, file)));
    }
    if files.iter().any(|(_, file)| !file.has_only_keypoint_categories()) {
        files.retain(|(_, file)| !file.has_only_keypoint_categories());
    }
    let mut annotations = Annotations { description: "COCO JSON".into(), ..Default::default() };
    for (path, file) in files {
        annotations.images.extend(list_images(root, path, &file)?);
        annotations.files.push(path.into());
    }
    Ok((!annotations.files.is_empty()).then_some(annotations))
}

fn list_images(root: &Path, path: &Path, file: &CocoFile) -> Result<Vec<AnnotatedImage>, Error> {
    let split = find_file_split(root, path);
    let locator = ImageLocator::new(path, None);
    let mut images = IndexMap::new();
    for image in &file.images {
        let id = format_value(&image.id);
        let location = Location::Record(format!("image {id}"));
        let image_path = locator.find_image(&image.file_name, split.as_ref().map(|name| name.kind));
        let [width, height] = [&image.width, &image.height].map(|side| parse_coordinate(&format_value(side)).ok());
        let annotated = AnnotatedImage {
            location: Some(location.clone()),
            split: split.clone(),
            declared_size: width.zip(height).map(Into::into),
            ..AnnotatedImage::new(image_path.map_err(|error| location.create_error(path, error))?, path)
        };
        if images.insert(id, annotated).is_some() {
            return Err(location.create_error(path, "two images have this id"));
        }
    }

    let mut classes = HashMap::new();
    for category in &file.categories {
        let (id, name) = (format_value(&category.id), format_value(&category.name));
        if classes.insert(id.clone(), name.clone()).is_some_and(|previous| previous != name) {
            return Err(Error::new(path, format!("two categories have the id {id}")));
        }
    }
    for (index, annotation) in file.annotations.iter().enumerate() {
        let location = Location::Record(match &annotation.id {
            Value::Null => format!("annotation at index {index}"),
            id => format!("annotation {}", format_value(id)),
        });
        let raw_box = parse_box(annotation, &classes, &location).map_err(|error| location.create_error(path, error))?;
        let image_id = format_value(&annotation.image_id);
        let Some(image) = images.get_mut(&image_id) else {
            return Err(location.create_error(path, format!("`image_id` is {image_id}, which no image has")));
        };
        image.boxes.push(raw_box);
    }
    Ok(images.into_values().collect())
}

fn parse_box(
    annotation: &CocoAnnotation,
    classes: &HashMap<String, String>,
    location: &Location,
) -> Result<RawBox, ParseError> {
    let category_id = format_value(&annotation.category_id);
    let class =
        classes.get(&category_id).ok_or_else(|| format!("`category_id` is {category_id}, which no category has"))?;
    let values = annotation.bbox.as_array().into_iter().flatten();
    let numbers: Vec<_> = values.map(|value| parse_coordinate(&format_value(value))).try_collect()?;
    let bounds =
        numbers.try_into().map_err(|_| format!("`bbox` is {}, expected [x, y, width, height]", annotation.bbox))?;
    let is_crowd = matches!(format_value(&annotation.iscrowd).as_str(), "1" | "true");
    RawBox::new(class, bounds, is_crowd, location.clone())
}

/// The same text for `7`, `7.0` and `"7"`, which converters mix.
fn format_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        _ => value.to_string(),
    }
}
