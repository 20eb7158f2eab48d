//! Recognising the format of a path.

use std::path::Path;

use super::{
    annotations::Annotations,
    coco::read_coco,
    file_list::{FileList, get_directory},
    manifests::read_manifests,
    voc::read_voc,
    yolo::{read_configured_yolo, read_yolo},
    yolo_config::YoloConfig,
};
use crate::{Error, Options, directory::get_extension};

const YAML_EXTENSIONS: &[&str] = &["yaml", "yml"];
const MANIFEST_EXTENSIONS: &[&str] = &["csv", "tsv", "jsonl"];

/// Returns `None` if `path` holds no box annotations.
pub(super) fn read_annotations(path: &Path, options: &Options) -> Result<Option<Annotations>, Error> {
    if path.is_dir() {
        let files = FileList::read(path);
        let mut annotations = read_directory(&files, options)?;
        if let Some(annotations) = &mut annotations {
            annotations.notes.extend(files.errors.iter().map(|error| format!("skipped {error}")));
        }
        return Ok(annotations);
    }
    let root = get_directory(path);
    match get_extension(path).as_str() {
        "json" => read_coco(root, &[path]),
        extension if MANIFEST_EXTENSIONS.contains(&extension) => read_manifests(root, &[path], options),
        extension if YAML_EXTENSIONS.contains(&extension) => match YoloConfig::read(path)? {
            Some(config) if config.has_splits() => read_configured_yolo(&config).map(Some),
            Some(config) => read_yolo(&FileList::read(root), Some(&config)),
            None => Ok(None),
        },
        _ => Ok(None),
    }
}

/// Reads one format only, since the others are usually conversions of the same boxes.
fn read_directory(files: &FileList, options: &Options) -> Result<Option<Annotations>, Error> {
    let config = YoloConfig::select(&files.find_files(YAML_EXTENSIONS))?;
    // Images without a label file have no objects, so without any `.txt` file this is another format.
    let has_text_files = !files.find_files(&["txt"]).is_empty();
    if let Some(config) = config.as_ref().filter(|config| config.has_splits() && has_text_files) {
        return read_configured_yolo(config).map(Some);
    }
    if let Some(annotations) = read_voc(files)? {
        return Ok(Some(annotations));
    }
    if let Some(annotations) = read_coco(&files.root, &files.find_files(&["json"]))? {
        return Ok(Some(annotations));
    }
    if has_text_files {
        // The directory of one split takes its class names from its parent.
        let parent_path = files.root.join("../data.yaml");
        let parent_config =
            if config.is_none() && parent_path.is_file() { YoloConfig::read(&parent_path)? } else { None };
        if let Some(annotations) = read_yolo(files, config.as_ref().or(parent_config.as_ref()))? {
            return Ok(Some(annotations));
        }
    }
    if let Some(mut annotations) = read_manifests(&files.root, &files.find_files(MANIFEST_EXTENSIONS), options)? {
        let unlisted_count = files.images.len().saturating_sub(annotations.images.len());
        if unlisted_count > 0 {
            annotations.notes.push(format!(
                "{}: {unlisted_count} images have no row and are skipped; a row with empty box cells lists an image \
                 without objects",
                files.root.display()
            ));
        }
        return Ok(Some(annotations));
    }
    // Its paths may lead out of the directory.
    config.filter(YoloConfig::has_splits).as_ref().map(read_configured_yolo).transpose()
}
