//! YOLO: a text file for each image, with a row for each box in fractions of the image's size.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use rayon::prelude::*;

use super::{
    annotations::{AnnotatedImage, Annotations, Location, RawBox, iter_lines, parse_coordinate, read_text},
    file_list::{FileList, find_directory_split, get_directory, has_name},
    yolo_config::YoloConfig,
};
use crate::{
    BoxUnits, Error,
    aliases::{CLASS_LIST_FILES, IMAGE_DIRECTORIES},
    class_names::normalize_label,
    directory::get_extension,
    error::{ParseError, ensure},
    split_kind::SplitKind,
    split_name::SplitName,
};

struct ListedImage {
    path: PathBuf,
    label_file: Option<PathBuf>,
    split: Option<SplitName>,
}

/// How to interpret the rows of label files.
#[derive(Default)]
struct RowFormat {
    /// If it is empty, the ids are the names.
    names: HashMap<usize, String>,
    has_keypoints: bool,
}

/// Reads the splits that `config` names.
pub(super) fn read_configured_yolo(config: &YoloConfig) -> Result<Annotations, Error> {
    let (mut images, mut list_files, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for (kind, entry) in &config.split_paths {
        let paths = match config.resolve_path(get_directory(&config.path), entry) {
            Some(directory) if directory.is_dir() => {
                let files = FileList::read(&directory);
                let label_files = find_label_directory(&directory).map(|path| FileList::read(&path).other_files);
                check_images_exist(&files.images, files.other_files.iter().chain(label_files.iter().flatten()))?;
                notes.extend(files.errors.iter().map(|error| format!("skipped {error}")));
                files.images
            }
            Some(list_file) => read_image_list(list_files.push_mut(list_file), config)?,
            None => {
                let error = Error::new(&config.path, format!("the {} path `{entry}` does not exist", kind.get_name()));
                // Roboflow names all three splits, even if it exports fewer.
                if *kind == SplitKind::Train {
                    return Err(error);
                }
                notes.push(format!("{error}, and is skipped"));
                continue;
            }
        };
        let split = SplitName::parse(kind.get_name());
        let create_image =
            |path: PathBuf| ListedImage { label_file: find_label_file(&path), path, split: split.clone() };
        images.extend(paths.into_iter().map(create_image));
    }
    if images.iter().all(|image| image.label_file.is_none()) {
        return Err(Error::new(&config.path, "no image has a label file, either in `labels` or beside it"));
    }
    // Such a split is unlabelled, and not empty of objects.
    for &(kind, _) in &config.split_paths {
        let is_in_split = |image: &ListedImage| image.split.as_ref().is_some_and(|split| split.kind == kind);
        if images.iter().any(is_in_split)
            && !images.iter().any(|image| is_in_split(image) && image.label_file.is_some())
        {
            let reason = format!("no {} image has a label file, either in `labels` or beside it", kind.get_name());
            let error = Error::new(&config.path, reason);
            if kind == SplitKind::Train {
                return Err(error);
            }
            notes.push(format!("{error}, so that split is skipped"));
            images.retain(|image| !is_in_split(image));
        }
    }
    let format = RowFormat { names: config.names.clone(), has_keypoints: config.has_keypoints };
    let mut annotations = read_labels(&images, &format)?;
    annotations.description += &format!(", split by {}", config.path.file_name().unwrap_or_default().display());
    annotations.files.push(config.path.clone());
    annotations.files.extend(list_files);
    annotations.notes.extend(notes);
    Ok(annotations)
}

/// Reads a directory whose splits, if it has any, are named by its subdirectories.
pub(super) fn read_yolo(files: &FileList, config: Option<&YoloConfig>) -> Result<Option<Annotations>, Error> {
    let create_image = |path: &PathBuf| ListedImage {
        path: path.clone(),
        label_file: find_label_file(path),
        split: find_directory_split(&files.root, path),
    };
    let mut images: Vec<_> = files.images.par_iter().map(create_image).collect();
    // Text files beside images may also be captions.
    if !images.iter().filter_map(|image| image.label_file.as_deref()).any(has_box_rows) {
        return Ok(None);
    }
    let labelled = images.iter().filter(|image| image.label_file.is_some());
    let labelled_directories: HashSet<_> = labelled.map(|image| get_directory(&image.path).to_owned()).collect();
    // Other directories hold previews or plots, which are not images without objects.
    images.retain(|image| {
        let directory = get_directory(&image.path);
        labelled_directories.contains(directory) || find_label_directory(directory).is_some()
    });
    let used_directories: HashSet<_> =
        images.iter().filter_map(|image| image.label_file.as_deref()?.parent()).collect();
    let is_in_used_directory = |path: &&PathBuf| path.parent().is_some_and(|parent| used_directories.contains(parent));
    check_images_exist(&files.images, files.other_files.iter().filter(is_in_used_directory))?;

    let class_list = files.other_files.iter().filter(|path| has_name(path, CLASS_LIST_FILES)).collect_vec();
    let (format, name_files) = match config {
        Some(config) => {
            (RowFormat { names: config.names.clone(), has_keypoints: config.has_keypoints }, vec![&config.path])
        }
        None => (RowFormat { names: read_class_lists(&class_list)?, has_keypoints: false }, class_list),
    };
    let mut annotations = read_labels(&images, &format)?;
    annotations.files.extend(name_files.into_iter().cloned());
    let skipped_count = files.images.len() - images.len();
    if skipped_count > 0 {
        let root = files.root.display();
        annotations
            .notes
            .push(format!("{root}: {skipped_count} images are in directories without labels and are skipped"));
    }
    Ok(Some(annotations))
}

/// The names in `paths`, by line. labelImg writes a copy into each split, and the copies must agree.
fn read_class_lists(paths: &[&PathBuf]) -> Result<HashMap<usize, String>, Error> {
    let mut names = HashMap::new();
    for path in paths {
        for (id, name) in read_text(path)?.trim_end().lines().map(normalize_label).enumerate() {
            if let Some(other) = names.insert(id, name.clone()).filter(|other| *other != name) {
                return Err(Error::new(
                    path,
                    format!("class {id} is `{name}`, but is `{other}` in another class list"),
                ));
            }
        }
    }
    Ok(names)
}

fn read_image_list(list_file: &Path, config: &YoloConfig) -> Result<Vec<PathBuf>, Error> {
    let resolve_line = |(location, line): (Location, &str)| {
        let path = config.resolve_path(get_directory(list_file), line);
        path.ok_or_else(|| location.create_error(list_file, format!("the image {line} does not exist")))
    };
    iter_lines(&read_text(list_file)?).map(resolve_line).collect()
}

/// `directory` with its last `images` replaced by `labels`, if there is such a `labels`.
fn find_label_directory(directory: &Path) -> Option<PathBuf> {
    let image_root = directory.ancestors().find(|ancestor| has_name(ancestor, IMAGE_DIRECTORIES))?;
    let label_root =
        ["labels", "Labels"].map(|name| image_root.with_file_name(name)).into_iter().find(|path| path.is_dir())?;
    Some(label_root.join(directory.strip_prefix(image_root).ok()?))
}

fn find_label_file(image: &Path) -> Option<PathBuf> {
    let in_labels =
        find_label_directory(get_directory(image)).zip(image.file_name()).map(|(directory, name)| directory.join(name));
    let bases = in_labels.into_iter().chain([image.to_owned()]);
    bases.flat_map(|base| ["txt", "TXT"].map(|extension| base.with_extension(extension))).find(|path| path.is_file())
}

/// Whether `path` has a row of at least five numbers, as a class id and a box are.
fn has_box_rows(path: &Path) -> bool {
    let is_box_row = |line: &str| {
        line.split_whitespace().count() >= 5 && line.split_whitespace().all(|field| field.parse::<f64>().is_ok())
    };
    read_text(path).is_ok_and(|text| text.lines().any(is_box_row))
}

/// Fails if one of `files` has boxes, and is the label file of none of `images`.
fn check_images_exist<'a>(images: &[PathBuf], mut files: impl Iterator<Item = &'a PathBuf>) -> Result<(), Error> {
    let used: HashSet<_> = images.par_iter().filter_map(|image| find_label_file(image)).collect();
    match files.find(|path| get_extension(path) == "txt" && !used.contains(*path) && has_box_rows(path)) {
        Some(path) => {
            let stem = path.file_stem().unwrap_or_default().display();
            Err(Error::new(path, format!("the image {stem}.* does not exist, either in `images` or beside this file")))
        }
        None => Ok(()),
    }
}

fn read_labels(images: &[ListedImage], format: &RowFormat) -> Result<Annotations, Error> {
    let read_image = |listed: &ListedImage| {
        let mut image = AnnotatedImage {
            split: listed.split.clone(),
            units: BoxUnits::Fraction,
            ..AnnotatedImage::new(listed.path.clone(), listed.label_file.as_ref().unwrap_or(&listed.path))
        };
        if let Some(path) = &listed.label_file {
            for (location, line) in iter_lines(&read_text(path)?) {
                image
                    .boxes
                    .push(format.parse_row(line, &location).map_err(|error| location.create_error(path, error))?);
            }
        }
        Ok(image)
    };
    // Collecting first makes the reported error independent of thread timing.
    let results: Vec<Result<_, Error>> = images.par_iter().map(read_image).collect();
    let unlabelled = images.iter().filter(|image| image.label_file.is_none()).collect_vec();
    let note = unlabelled.first().map(|first| {
        let (count, name) = (unlabelled.len(), first.path.display());
        format!("{count} of {} images have no label file and are taken to hold no object, such as {name}", images.len())
    });
    Ok(Annotations {
        description: "YOLO text".into(),
        images: results.into_iter().try_collect()?,
        files: images.iter().filter_map(|image| image.label_file.clone()).collect(),
        notes: Vec::from_iter(note),
    })
}

impl RowFormat {
    fn parse_row(&self, line: &str, location: &Location) -> Result<RawBox, ParseError> {
        let mut fields = line.split_whitespace();
        let id_field = fields.next().unwrap_or_default();
        let id: usize = normalize_label(id_field).parse().map_err(|_| format!("`{id_field}` is not a class id"))?;
        let class = match self.names.get(&id) {
            Some(name) => name.clone(),
            None if self.names.is_empty() => id.to_string(),
            None => return Err(format!("class id {id} is not among the {} named classes", self.names.len()).into()),
        };
        let field_count = if self.has_keypoints { 4 } else { usize::MAX };
        let numbers: Vec<_> = fields.take(field_count).map(parse_coordinate).try_collect()?;
        let bounds = match numbers[..] {
            [x, y, width, height] => [x - width / 2.0, y - height / 2.0, width, height],
            _ => compute_polygon_bounds(&numbers)?,
        };
        RawBox::new(&class, bounds, false, location.clone())
    }
}

fn compute_polygon_bounds(numbers: &[f64]) -> Result<[f64; 4], ParseError> {
    let (points, remainder) = numbers.as_chunks::<2>();
    ensure!(
        points.len() >= 3 && remainder.is_empty(),
        "the row has {} coordinates, expected 4 for a box or at least 3 pairs for a polygon",
        numbers.len()
    );
    let [left, top] = [0, 1].map(|axis| points.iter().map(|point| point[axis]).fold(f64::MAX, f64::min));
    let [right, bottom] = [0, 1].map(|axis| points.iter().map(|point| point[axis]).fold(f64::MIN, f64::max));
    Ok([left, top, right - left, bottom - top])
}
