use std::{io::Read, iter};

use pyranet_kernels::image::SampleType;

use crate::{
    error::{ParseError, ensure},
    limits::{MAX_ARRAY_BYTES, MAX_FILE_BYTES},
};

/// The type of an array's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ElementKind {
    Bool,
    Signed,
    Unsigned,
    Float,
    /// UTF-8, padded with zeros.
    Bytes,
    /// UTF-32, padded with zeros.
    Text,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Element {
    pub kind: ElementKind,
    /// In bytes.
    pub size: usize,
    pub is_big_endian: bool,
}

impl Element {
    pub fn get_sample_type(self) -> SampleType {
        match (self.kind, self.size) {
            (ElementKind::Float, _) => SampleType::Float,
            (ElementKind::Bool | ElementKind::Unsigned, 1) => SampleType::Uint8,
            (ElementKind::Unsigned, 2) => SampleType::Uint16,
            (ElementKind::Signed, 2) => SampleType::Int16,
            _ => SampleType::Integer,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Axis {
    pub len: usize,
    /// The distance between consecutive indices, in elements.
    pub stride: usize,
}

/// An array with its elements in the file's own encoding.
#[derive(Debug)]
pub(super) struct Array {
    pub shape: Vec<usize>,
    pub is_column_major: bool,
    pub element: Element,
    /// The type of the values, which MATLAB stores in a narrower `element` where they fit.
    pub sample_type: SampleType,
    pub bytes: Vec<u8>,
}

impl Array {
    /// The buffer grows as bytes are read, so an overstated `shape` causes no large allocation.
    pub fn read(
        reader: impl Read,
        shape: Vec<usize>,
        is_column_major: bool,
        element: Element,
    ) -> Result<Self, ParseError> {
        let sizes: &[usize] = match element.kind {
            ElementKind::Float => &[2, 4, 8],
            ElementKind::Bytes | ElementKind::Text => &[element.size.max(1)],
            _ => &[1, 2, 4, 8],
        };
        ensure!(sizes.contains(&element.size), "elements of {} bytes cannot be read", element.size);
        let byte_count =
            shape.iter().fold(element.size as u64, |bytes, &axis| bytes.saturating_mul(axis.max(1) as u64));
        ensure!(
            byte_count <= MAX_ARRAY_BYTES,
            "the header declares the shape {shape:?}, which exceeds the limit of {MAX_ARRAY_BYTES} bytes"
        );
        let (len, mut bytes) = (if shape.contains(&0) { 0 } else { byte_count }, Vec::new());
        let mut reader = reader.take(len);
        reader.read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 == len,
            "the file is truncated: the shape {shape:?} needs {len} bytes, and there are {}",
            bytes.len()
        );
        bytes.shrink_to_fit();
        Ok(Self { shape, is_column_major, element, sample_type: element.get_sample_type(), bytes })
    }

    /// A row-major matrix of `column_count` columns, with the narrowest sample type that holds `values`.
    pub fn from_table(values: &[f32], column_count: usize) -> Result<Self, ParseError> {
        ensure!(
            column_count > 0 && values.len().is_multiple_of(column_count),
            "{} values are not whole rows of {column_count}",
            values.len()
        );
        let (kind, size, bytes) = if values.iter().all(|&value| value == f32::from(value as u8)) {
            (ElementKind::Unsigned, 1, values.iter().map(|&value| value as u8).collect())
        } else if values.iter().all(|&value| value == f32::from(value as u16)) {
            (ElementKind::Unsigned, 2, values.iter().flat_map(|&value| (value as u16).to_le_bytes()).collect())
        } else {
            (ElementKind::Float, 4, values.iter().flat_map(|value| value.to_le_bytes()).collect())
        };
        let (shape, element) =
            (vec![values.len() / column_count, column_count], Element { kind, size, is_big_endian: false });
        Ok(Self { shape, is_column_major: false, element, sample_type: element.get_sample_type(), bytes })
    }

    /// A vector of `texts`.
    pub fn from_texts(texts: &[String]) -> Result<Self, ParseError> {
        let size = texts.iter().map(String::len).max().unwrap_or(0).max(1);
        ensure!(
            size.saturating_mul(texts.len()) as u64 <= MAX_FILE_BYTES,
            "{} texts of up to {size} bytes exceed the limit of {MAX_FILE_BYTES} bytes",
            texts.len()
        );
        let bytes = texts.iter().flat_map(|text| text.bytes().chain(iter::repeat(0)).take(size)).collect();
        let element = Element { kind: ElementKind::Bytes, size, is_big_endian: false };
        Ok(Self { shape: vec![texts.len()], is_column_major: true, element, sample_type: SampleType::Integer, bytes })
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.element.size
    }

    pub fn is_text(&self) -> bool {
        matches!(self.element.kind, ElementKind::Bytes | ElementKind::Text)
    }

    pub fn get_axes(&self) -> Vec<Axis> {
        let get_inner_shape =
            |axis: usize| if self.is_column_major { &self.shape[..axis] } else { &self.shape[axis + 1..] };
        (0..self.shape.len())
            .map(|axis| Axis { len: self.shape[axis], stride: get_inner_shape(axis).iter().product() })
            .collect()
    }

    fn decode_word(&self, bytes: &[u8]) -> u64 {
        let append = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        if self.element.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }

    fn get_bytes(&self, index: usize) -> &[u8] {
        &self.bytes[index * self.element.size..][..self.element.size]
    }

    /// The element at `index` of an integer array.
    fn get_integer(&self, index: usize) -> i128 {
        let (word, unused_bits) = (self.decode_word(self.get_bytes(index)), 64 - 8 * self.element.size);
        if self.element.kind == ElementKind::Signed {
            ((word << unused_bits) as i64 >> unused_bits).into()
        } else {
            word.into()
        }
    }

    /// The element at `index` of an array that is not text.
    pub fn get_number(&self, index: usize) -> f64 {
        let get_word = || self.decode_word(self.get_bytes(index));
        match (self.element.kind, self.element.size) {
            (ElementKind::Unsigned, 1) => self.bytes[index].into(),
            (ElementKind::Float, 2) => npyz::half::f16::from_bits(get_word() as u16).into(),
            (ElementKind::Float, 4) => f32::from_bits(get_word() as u32).into(),
            (ElementKind::Float, _) => f64::from_bits(get_word()),
            (ElementKind::Signed, _) => self.get_integer(index) as i64 as f64,
            _ => get_word() as f64,
        }
    }

    /// The element at `index` as a class or group name.
    pub fn get_name(&self, index: usize) -> Result<String, ParseError> {
        let name = match self.element.kind {
            ElementKind::Bytes => String::from_utf8(self.get_bytes(index).to_vec())?,
            ElementKind::Text => self
                .get_bytes(index)
                .chunks(4)
                .map(|bytes| char::try_from(self.decode_word(bytes) as u32))
                .collect::<Result<_, _>>()?,
            ElementKind::Float => {
                let number = self.get_number(index);
                ensure!(
                    number.fract() == 0.0 || number.is_nan(),
                    "labels must be integers or text, and one is {number}"
                );
                (number + 0.0).to_string()
            }
            _ => self.get_integer(index).to_string(),
        };
        Ok(name.trim_end_matches('\0').trim().to_owned())
    }
}
