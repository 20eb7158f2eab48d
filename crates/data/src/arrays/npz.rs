//! NumPy's `.npz`: a zip archive of `.npy` arrays.

use std::{
    fs::File,
    io::{BufReader, Read},
    panic::AssertUnwindSafe,
    path::Path,
};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::{
    array::{Array, Element, ElementKind},
    axes::Convention,
    names::NameParser,
    variables::Variables,
};
use crate::{
    compression::finish_stream,
    error::{ParseError, ensure},
    panics::catch_decoder_panic,
};

pub(crate) fn read_variables<'a>(path: &Path, parser: NameParser<'a>) -> Result<Variables<'a>, ParseError> {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))
        .map_err(|cause| format!("it is not a readable .npz file: {cause}"))?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = String::from_utf8_lossy(entry.name_raw()).trim_end_matches(".npy").to_owned();
        let array = if parser.is_known_variable(&name) { parse_npy(entry) } else { Err("not read".into()) };
        arrays.push((name, array));
    }
    Ok(Variables { arrays, parser, convention: Convention::NumPy })
}

fn parse_npy(mut reader: impl Read) -> Result<Array, ParseError> {
    // From version 2 on, the header's length has four bytes, and npyz allocates that length unchecked.
    let mut start = [0; 12];
    reader.read_exact(&mut start)?;
    ensure!(start[6] == 1 || start[10..] == [0, 0], "the declared header length exceeds 64 KiB");
    let mut reader = start.chain(reader);
    // Where overflow is checked, npyz panics on a shape of over 2⁶⁴ elements.
    let header = catch_decoder_panic(AssertUnwindSafe(|| Ok(NpyHeader::from_reader(&mut reader)?)))?;

    let DType::Plain(scalar) = header.dtype() else { return Err("it is a structured array".into()) };
    let kind = match scalar.type_char() {
        TypeChar::Bool => ElementKind::Bool,
        TypeChar::Int => ElementKind::Signed,
        TypeChar::Uint => ElementKind::Unsigned,
        TypeChar::Float => ElementKind::Float,
        TypeChar::ByteStr => ElementKind::Bytes,
        TypeChar::UnicodeStr => ElementKind::Text,
        TypeChar::Object => {
            return Err("it contains pickled Python objects; save it as numbers, or with .astype(str)".into());
        }
        _ => return Err(format!("its type {scalar} is neither real numbers nor text").into()),
    };
    let element =
        Element { kind, size: scalar.num_bytes().unwrap_or(0), is_big_endian: scalar.endianness() == Endianness::Big };
    let shape = header.shape().iter().map(|&axis| axis as usize).collect();
    let array = Array::read(&mut reader, shape, header.order() == Order::Fortran, element)?;
    finish_stream(reader)?;
    Ok(array)
}
