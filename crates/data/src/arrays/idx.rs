//! MNIST's IDX format.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use super::{
    array::{Array, Element, ElementKind},
    axes::Convention,
    images::ImageArray,
    labels::ArrayLabels,
    variables::create_listing,
};
use crate::{
    Error, Listing, Shape,
    compression::{decompress_stream, finish_stream},
    directory::get_extension,
    error::{ParseError, WithPath},
};

/// Whether `path` has a name like `train-images-idx3-ubyte.gz`.
pub(crate) fn is_images_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (name.contains("idx3") || name.contains("images"))
        && (name.contains("-ubyte") || get_extension(path).starts_with("idx"))
}

fn find_labels_file(images_path: &Path) -> Option<PathBuf> {
    let name = images_path.file_name()?.to_str()?.replace("images", "labels").replace("idx3", "idx1");
    let uncompressed_name = name.trim_end_matches(".gz");
    [name.as_str(), uncompressed_name, &format!("{uncompressed_name}.gz")]
        .map(|name| images_path.with_file_name(name))
        .into_iter()
        .find(|path| path.is_file())
}

fn parse_array(reader: impl BufRead) -> Result<Array, ParseError> {
    let mut reader = decompress_stream(reader)?;
    let mut read_word = || {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).map(|()| bytes).map_err(|cause| format!("cannot read the IDX header: {cause}"))
    };
    let magic = read_word()?;
    let (kind, size) = match magic {
        [0, 0, 0x08, _] => (ElementKind::Unsigned, 1),
        [0, 0, 0x09, _] => (ElementKind::Signed, 1),
        [0, 0, 0x0b, _] => (ElementKind::Signed, 2),
        [0, 0, 0x0c, _] => (ElementKind::Signed, 4),
        [0, 0, 0x0d, _] => (ElementKind::Float, 4),
        [0, 0, 0x0e, _] => (ElementKind::Float, 8),
        _ => return Err("it is not an IDX file".into()),
    };
    let shape =
        (0..magic[3]).map(|_| read_word().map(|bytes| u32::from_be_bytes(bytes) as usize)).collect::<Result<_, _>>()?;
    let array = Array::read(&mut reader, shape, false, Element { kind, size, is_big_endian: true })?;
    finish_stream(reader)?;
    Ok(array)
}

/// EMNIST stores its images in column-major order, which only the names of its files reveal.
fn is_emnist(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.split(|c: char| !c.is_alphabetic()).any(|word| word == "emnist")
}

fn combine_arrays(
    name: &Path,
    images: Array,
    labels: Option<ArrayLabels>,
    shape: Option<Shape>,
) -> Result<Listing, ParseError> {
    let mut images = ImageArray::new(images, labels.as_ref().map(ArrayLabels::len), Convention::Idx, shape)?;
    if is_emnist(name) {
        images.transpose();
    }
    create_listing(name, images, labels, None)
}

/// Reads the images file at `path`, and the labels file in the same directory if there is one.
pub(crate) fn read_listing(path: &Path, shape: Option<Shape>) -> Result<Listing, Error> {
    let parse_file = |path: &Path| parse_array(BufReader::new(File::open(path)?));
    let labels_path = find_labels_file(path);
    let labels = labels_path
        .as_ref()
        .map(|path| parse_file(path).and_then(|array| ArrayLabels::new(&array)).with_path(path))
        .transpose()?;
    let listing = parse_file(path).and_then(|images| combine_arrays(path, images, labels, shape)).with_path(path)?;
    Ok(Listing { container_files: labels_path.into_iter().collect(), ..listing })
}

/// As [`read_listing`], from the contents of the two files.
#[cfg(feature = "sample")]
pub(crate) fn parse_listing(
    name: &Path,
    images: &[u8],
    labels: &[u8],
    shape: Option<Shape>,
) -> Result<Listing, ParseError> {
    combine_arrays(name, parse_array(images)?, Some(ArrayLabels::new(&parse_array(labels)?)?), shape)
}
