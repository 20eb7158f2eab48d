//! The data elements of which a MATLAB file consists.

use std::io::{self, Read};

use crate::{
    arrays::array::{Element, ElementKind},
    error::{ParseError, ensure},
};

pub(super) const MATRIX: u32 = 14;
pub(super) const COMPRESSED: u32 = 15;
pub(super) const UTF8: u32 = 16;

/// The header of a data element.
pub(super) struct Tag {
    pub data_type: u32,
    pub len: u64,
    /// The bytes between this element's data and the next tag.
    pub padding: u64,
}

pub(super) struct Stream<'a> {
    pub reader: &'a mut dyn Read,
    pub is_big_endian: bool,
}

impl Stream<'_> {
    fn decode_word(&self, bytes: [u8; 4]) -> u32 {
        if self.is_big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }

    /// An element of at most 4 bytes packs its type and length into one word.
    pub fn read_tag(&mut self) -> io::Result<Tag> {
        let mut read_word = || {
            let mut bytes = [0; 4];
            self.reader.read_exact(&mut bytes).map(|()| self.decode_word(bytes))
        };
        let first = read_word()?;
        let (data_type, len, alignment) = if first >> 16 == 0 {
            (first, u64::from(read_word()?), 8)
        } else {
            (first & 0xffff, u64::from(first >> 16), 4)
        };
        Ok(Tag { data_type, len, padding: len.next_multiple_of(alignment) - len })
    }

    pub fn read_small_element(&mut self) -> Result<Vec<u8>, ParseError> {
        const MAX_LEN: u64 = 1 << 20;
        let Tag { len, padding, .. } = self.read_tag()?;
        ensure!(len <= MAX_LEN, "a variable's header element declares {len} bytes, and the limit is {MAX_LEN}");
        let mut bytes = vec![0; (len + padding) as usize];
        self.reader.read_exact(&mut bytes)?;
        bytes.truncate(len as usize);
        Ok(bytes)
    }

    pub fn read_words(&mut self) -> Result<Vec<u32>, ParseError> {
        Ok(self.read_small_element()?.as_chunks().0.iter().map(|&bytes| self.decode_word(bytes)).collect())
    }

    /// Calls `read_content` on the next element, which is a cell or a field, and then skips the rest of it. An empty
    /// matrix has no content, and gives `None`.
    pub fn read_nested<T>(
        &mut self,
        read_content: impl FnOnce(&mut Stream) -> Result<T, ParseError>,
    ) -> Result<Option<T>, ParseError> {
        let Tag { data_type, len, .. } = self.read_tag()?;
        ensure!(data_type == MATRIX, "a cell or field has the type {data_type}, expected {MATRIX}");
        if len == 0 {
            return Ok(None);
        }
        let mut element = (&mut *self.reader).take(len);
        let content = read_content(&mut Stream { reader: &mut element, is_big_endian: self.is_big_endian })?;
        io::copy(&mut element, &mut io::sink())?;
        Ok(Some(content))
    }

    /// The encoding of numbers, or of UTF-16 or UTF-32 code units, in an element of `data_type`.
    pub fn get_element(&self, data_type: u32) -> Result<Element, ParseError> {
        let (kind, size) = match data_type {
            1 => (ElementKind::Signed, 1),
            2 => (ElementKind::Unsigned, 1),
            3 => (ElementKind::Signed, 2),
            4 | 17 => (ElementKind::Unsigned, 2),
            5 => (ElementKind::Signed, 4),
            6 | 18 => (ElementKind::Unsigned, 4),
            7 => (ElementKind::Float, 4),
            9 => (ElementKind::Float, 8),
            12 => (ElementKind::Signed, 8),
            13 => (ElementKind::Unsigned, 8),
            _ => return Err(format!("its values have the unknown type {data_type}").into()),
        };
        Ok(Element { kind, size, is_big_endian: self.is_big_endian })
    }
}
