//! Pascal VOC: an XML file for each image, and optional lists of the splits.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use rayon::prelude::*;
use roxmltree::{Document, Node};

use super::{
    annotations::{AnnotatedImage, Annotations, Location, RawBox, iter_lines, parse_coordinate, read_text},
    file_list::{FileList, find_directory_split, get_directory, get_stem, has_name},
};
use crate::{
    Error,
    aliases::{ANNOTATION_DIRECTORIES, IMAGE_DIRECTORIES, TRUE_VALUES},
    directory::has_image_extension,
    error::{ParseError, WithPath},
    split_kind::SplitKind,
    split_name::SplitName,
};

/// The images by their [`get_key`].
type ImageIndex<'a> = HashMap<PathBuf, Vec<&'a PathBuf>>;

pub(super) fn read_voc(files: &FileList) -> Result<Option<Annotations>, Error> {
    let xml_files = files.find_files(&["xml"]);
    if xml_files.is_empty() {
        return Ok(None);
    }
    let mut index = ImageIndex::new();
    for path in &files.images {
        index.entry(get_key(path)).or_default().push(path);
    }
    let results: Vec<_> = xml_files.par_iter().map(|path| read_xml(path, &index)).collect();
    let mut images: Vec<_> = results.into_iter().flatten_ok().try_collect()?;
    if images.is_empty() {
        return Ok(None);
    }
    for image in &mut images {
        image.split = find_directory_split(&files.root, &image.annotation_file);
    }
    let mut annotations = Annotations {
        description: "Pascal VOC".into(),
        files: images.iter().map(|image| image.annotation_file.clone()).collect(),
        notes: describe_unannotated_images(files, &images).into_iter().collect(),
        images,
    };
    let is_split_list = |path: &&Path| {
        let directory = get_directory(path);
        has_name(directory, &["Main"])
            && has_name(get_directory(directory), &["ImageSets"])
            && SplitKind::from_name(&get_stem(path)).is_some()
    };
    let lists = files.find_files(&["txt"]).into_iter().filter(is_split_list);
    for (directory, lists) in &lists.chunk_by(|path| get_directory(path)) {
        apply_split_lists(&mut annotations, get_directory(get_directory(directory)), &lists.collect_vec())?;
    }
    Ok(Some(annotations))
}

/// The path that an image and its XML file share: `VOC/1` for `VOC/JPEGImages/1.jpg` and `VOC/Annotations/1.xml`.
fn get_key(path: &Path) -> PathBuf {
    let is_kept = |name: &&Path| !has_name(name, IMAGE_DIRECTORIES) && !has_name(name, ANNOTATION_DIRECTORIES);
    get_directory(path).iter().map(Path::new).filter(is_kept).collect::<PathBuf>().join(get_stem(path))
}

fn find_child<'a>(node: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    node.children().find(|child| child.has_tag_name(name))
}

fn get_child_text<'a>(node: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    find_child(node, name)?.text().map(str::trim)
}

/// Returns `None` for XML of another schema.
fn read_xml(path: &Path, index: &ImageIndex<'_>) -> Result<Option<AnnotatedImage>, Error> {
    let text = read_text(path)?;
    if !text.contains("<annotation") && !has_name(get_directory(path), &["Annotations"]) {
        return Ok(None);
    }
    let document =
        Document::parse(&text).map_err(|error| format!("line {}: {error}", error.pos().row)).with_path(path)?;
    let root = document.root_element();
    if !root.has_tag_name("annotation") {
        return Ok(None);
    }
    let mut image = AnnotatedImage::new(find_image(path, get_child_text(root, "filename"), index), path);
    let parse_side = |name| parse_coordinate(get_child_text(find_child(root, "size")?, name)?).ok();
    image.declared_size = parse_side("width").zip(parse_side("height")).map(Into::into);
    for object in root.children().filter(|child| child.has_tag_name("object")) {
        let location = Location::Line(document.text_pos_at(object.range().start).row.into());
        image.boxes.push(parse_object(object, &location).map_err(|error| location.create_error(path, error))?);
    }
    Ok(Some(image))
}

/// Reads only direct children, since each `<part>` has a name and a box too.
fn parse_object(object: Node<'_, '_>, location: &Location) -> Result<RawBox, ParseError> {
    let corners = find_child(object, "bndbox").ok_or("the object has no <bndbox>")?;
    let parse_edge = |name| parse_coordinate(get_child_text(corners, name).ok_or(format!("the box has no <{name}>"))?);
    let [x, y] = [parse_edge("xmin")?, parse_edge("ymin")?];
    let bounds = [x, y, parse_edge("xmax")? - x, parse_edge("ymax")? - y];
    let is_difficult =
        get_child_text(object, "difficult").is_some_and(|text| TRUE_VALUES.contains(&text.to_lowercase().as_str()));
    RawBox::new(get_child_text(object, "name").unwrap_or_default(), bounds, is_difficult, location.clone())
}

/// The image with the stem of `xml_path`, or else of `file_name`, which is often stale; or else the expected path.
fn find_image(xml_path: &Path, file_name: Option<&str>, index: &ImageIndex<'_>) -> PathBuf {
    let file_name = file_name.and_then(|name| name.rsplit(['/', '\\']).next()).filter(|name| !name.is_empty());
    let file_name = match file_name {
        Some(name) if has_image_extension(name) => name.to_owned(),
        Some(stem) => format!("{stem}.jpg"),
        None => format!("{}.jpg", get_stem(xml_path)),
    };
    let directory = get_directory(xml_path);
    let named_path = directory.join(&file_name);
    let candidates = index.get(&get_key(xml_path)).or_else(|| index.get(&get_key(&named_path)));
    // An image in the directory of annotations may be a mask.
    let get_rank =
        |path: &&&PathBuf| (!has_name(path, &[&file_name]), has_name(get_directory(path), ANNOTATION_DIRECTORIES));
    match candidates.into_iter().flatten().min_by_key(get_rank) {
        Some(path) => path.to_path_buf(),
        None if has_name(directory, &["Annotations"]) => directory.with_file_name("JPEGImages").join(file_name),
        None => named_path,
    }
}

/// Such an image may have objects that nobody has annotated yet, so it is not used as background.
fn describe_unannotated_images(files: &FileList, images: &[AnnotatedImage]) -> Option<String> {
    let annotated: HashSet<_> = images.iter().map(|image| &image.path).collect();
    let directories: HashSet<_> = images.iter().map(|image| image.path.parent()).collect();
    let skipped = files
        .images
        .iter()
        .filter(|path| directories.contains(&path.parent()) && !annotated.contains(path))
        .collect_vec();
    Some(format!(
        "{} images have no XML file and are skipped; the first is {}",
        skipped.len(),
        skipped.first()?.display()
    ))
}

/// Replaces the images below `root` with those that `lists` name, each in its list's split.
fn apply_split_lists(annotations: &mut Annotations, root: &Path, lists: &[&Path]) -> Result<(), Error> {
    let images = annotations.images.extract_if(.., |image| image.annotation_file.starts_with(root)).collect_vec();
    let images_by_key: HashMap<_, _> = images.iter().map(|image| (get_key(&image.annotation_file), image)).collect();
    let is_trainval = |path: &Path| has_name(path, &["trainval.txt"]);
    let has_train =
        lists.iter().any(|path| !is_trainval(path) && SplitKind::from_name(&get_stem(path)) == Some(SplitKind::Train));
    let mut listed_files = HashSet::new();
    // `trainval` comes last, and adds only the images that no other list has.
    for &list in lists.iter().filter(|path| !has_train || !is_trainval(path)).sorted_by_key(|path| is_trainval(path)) {
        let split = SplitName::parse(&get_stem(list));
        let mut unknown_ids = Vec::new();
        for (location, id) in iter_lines(&read_text(list)?) {
            let extension = if has_image_extension(id) { "" } else { ".xml" };
            let key = get_key(&root.join(id.replace('\\', "/") + extension));
            let Some(&image) = images_by_key.get(&key) else {
                unknown_ids.push(format!("`{id}` on {location}"));
                continue;
            };
            if listed_files.insert(&image.annotation_file) || !is_trainval(list) {
                annotations.images.push(AnnotatedImage { split: split.clone(), ..image.clone() });
            }
        }
        // VOC 2012 lists test images whose annotations are not published.
        if let Some(first) = unknown_ids.first() {
            let (list, id_count) = (list.display(), unknown_ids.len());
            annotations
                .notes
                .push(format!("{list}: {id_count} ids have no XML file and are skipped; the first is {first}"));
        }
        annotations.files.push(list.into());
    }
    let unlisted_count = images.len() - listed_files.len();
    if unlisted_count > 0 {
        let root = root.display();
        annotations
            .notes
            .push(format!("{root}: {unlisted_count} images are in no list of ImageSets/Main and are skipped"));
    }
    annotations.description = "Pascal VOC, split by ImageSets/Main".into();
    Ok(())
}
