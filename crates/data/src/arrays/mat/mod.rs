//! The variables of a MATLAB level 5 file.
//!
//! The `matfile` crate reads only numeric matrices, prints to standard output and inflates without limit, so the
//! format's elements are read here.

mod cells;
mod matrix;
mod stream;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use self::{
    matrix::{NamedArrays, read_variable},
    stream::{COMPRESSED, MATRIX, Stream, Tag},
};
use super::{axes::Convention, names::NameParser, variables::Variables};
use crate::{compression::finish_stream, error::ParseError};

pub(crate) fn read_variables<'a>(path: &Path, parser: NameParser<'a>) -> Result<Variables<'a>, ParseError> {
    let (mut reader, mut header) = (BufReader::new(File::open(path)?), [0; 128]);
    let is_big_endian = match reader.read_exact(&mut header).map(|()| &header[124..]) {
        Ok(b"\x00\x01IM") => false,
        Ok(b"\x01\x00MI") => true,
        Ok(b"\x00\x02IM") => return Err("it is a version 7.3 file, which is HDF5; save it again with -v7".into()),
        _ => return Err("it is not a MATLAB file of version 5 to 7".into()),
    };
    let mut arrays = Vec::new();
    while !reader.fill_buf()?.is_empty() {
        let Tag { data_type, len, .. } = Stream { reader: &mut reader, is_big_endian }.read_tag()?;
        let mut element = (&mut reader).take(len);
        let variable = match data_type {
            MATRIX => read_variable(&mut Stream { reader: &mut element, is_big_endian }, parser),
            COMPRESSED => read_compressed_variable(&mut element, is_big_endian, parser),
            _ => Err(format!("an element has the unknown type {data_type}").into()),
        };
        arrays.extend(variable.map_err(|error| format!("the file is corrupt: {error}"))?);
        io::copy(&mut element, &mut io::sink())?;
    }
    Ok(Variables { arrays, parser, convention: Convention::Matlab })
}

fn read_compressed_variable(
    element: impl BufRead,
    is_big_endian: bool,
    parser: NameParser,
) -> Result<NamedArrays, ParseError> {
    let mut decoder = BufReader::new(flate2::bufread::ZlibDecoder::new(element));
    let mut stream = Stream { reader: &mut decoder, is_big_endian };
    stream.read_tag()?;
    let arrays = read_variable(&mut stream, parser)?;
    if arrays.iter().any(|(_, array)| array.is_ok()) {
        finish_stream(decoder)?;
    }
    Ok(arrays)
}

/// Reads a file whose matrix of images has a column-major image of 8-bit levels in each column.
#[cfg(feature = "download")]
pub(crate) fn read_column_images(path: &Path) -> Result<crate::Images, ParseError> {
    let array = read_variables(path, NameParser::default())?
        .take_array(super::names::Role::Images, None)?
        .ok_or("it has no images")?;
    let image_count = array.shape.last().copied();
    let images = super::images::ImageArray::new(array, image_count, Convention::Matlab, None)?;
    let scales = images.find_scales(255.0)?;
    let mut pixels = Vec::new();
    for index in 0..images.len() {
        pixels.extend(images.convert_image(index, scales, crate::Channels::Grey)?.pixels);
    }
    Ok(crate::Images::new(images.get_size(), pixels)?)
}
