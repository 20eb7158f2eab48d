//! Reading a variable of each class as arrays.

use std::io::Read;

use pyranet_kernels::image::SampleType;

use super::{
    cells::stack_cells,
    stream::{Stream, Tag, UTF8},
};
use crate::{
    arrays::{
        array::{Array, ElementKind},
        names::NameParser,
    },
    error::{ParseError, ensure},
};

const CELL_CLASS: u32 = 1;
const STRUCT_CLASS: u32 = 2;
const CHAR_CLASS: u32 = 4;
const SPARSE_CLASS: u32 = 5;
/// Objects such as `categorical`, `string` and `table`, whose format is not published.
const OPAQUE_CLASS: u32 = 17;

const MAX_STRUCT_DEPTH: usize = 8;
const MAX_CELL_COUNT: usize = 1 << 24;

/// Arrays by name. A struct gives one for each field, with a name such as `dataset.train.images`.
pub(super) type NamedArrays = Vec<(String, Result<Array, ParseError>)>;

struct Header {
    class: u32,
    is_complex: bool,
    is_logical: bool,
    shape: Vec<usize>,
    name: String,
}

impl Header {
    fn read(stream: &mut Stream) -> Result<Self, ParseError> {
        let flags = stream.read_words()?.first().copied().unwrap_or(0);
        let class = flags & 0xff;
        let shape = if class == OPAQUE_CLASS { Vec::new() } else { stream.read_words()? };
        ensure!(shape.len() <= 32, "a variable has {} dimensions, and the limit is 32", shape.len());
        Ok(Self {
            class,
            is_complex: flags & 0x800 != 0,
            is_logical: flags & 0x200 != 0,
            shape: shape.into_iter().map(|len| len as usize).collect(),
            name: String::from_utf8_lossy(&stream.read_small_element()?).into_owned(),
        })
    }

    fn count_elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &len| count.saturating_mul(len))
    }
}

/// Reads the content of a top-level matrix element.
pub(super) fn read_variable(stream: &mut Stream, parser: NameParser) -> Result<NamedArrays, ParseError> {
    let header = Header::read(stream)?;
    read_named_arrays(stream, &header, header.name.clone(), 0, parser)
}

fn read_named_arrays(
    stream: &mut Stream,
    header: &Header,
    name: String,
    depth: usize,
    parser: NameParser,
) -> Result<NamedArrays, ParseError> {
    if header.class == STRUCT_CLASS && depth < MAX_STRUCT_DEPTH {
        return read_struct(stream, header, &name, depth, parser);
    }
    let array = match header.class {
        _ if !parser.is_known_variable(&name) => Err("not read".into()),
        CELL_CLASS => read_cells(stream, header),
        _ => read_values(stream, header),
    };
    Ok(vec![(name, array)])
}

fn read_struct(
    stream: &mut Stream,
    header: &Header,
    name: &str,
    depth: usize,
    parser: NameParser,
) -> Result<NamedArrays, ParseError> {
    let name_len = stream.read_words()?.first().map_or(1, |&len| len.max(1) as usize);
    let qualify_name = |padded: &[u8]| {
        let field = padded.split(|&byte| byte == 0).next().unwrap_or_default();
        format!("{name}.{}", String::from_utf8_lossy(field))
    };
    let names: Vec<_> = stream.read_small_element()?.chunks(name_len).map(qualify_name).collect();
    if header.count_elements() != 1 {
        return read_struct_array(stream, header.count_elements(), names, parser);
    }
    let mut arrays = Vec::new();
    for name in names {
        let read_field = |field: &mut Stream| {
            let header = Header::read(field)?;
            read_named_arrays(field, &header, name, depth + 1, parser)
        };
        arrays.extend(stream.read_nested(read_field)?.into_iter().flatten());
    }
    Ok(arrays)
}

/// Each field becomes one array, as if it were a cell array of its `count` values.
fn read_struct_array(
    stream: &mut Stream,
    count: usize,
    names: Vec<String>,
    parser: NameParser,
) -> Result<NamedArrays, ParseError> {
    let create_cells = |name: &String| match count {
        _ if !parser.is_known_variable(name) => Err("not read".into()),
        0..=MAX_CELL_COUNT => Ok(Vec::new()),
        _ => Err(format!("it has {count} elements, and the limit is {MAX_CELL_COUNT}").into()),
    };
    let mut fields: Vec<Result<Vec<Array>, ParseError>> = names.iter().map(create_cells).collect();
    for _ in 0..count {
        if fields.iter().all(Result::is_err) {
            break;
        }
        for field in &mut fields {
            let Ok(cells) = field else {
                stream.read_nested(|_| Ok(()))?;
                continue;
            };
            match read_cell(stream)? {
                Ok(cell) => cells.push(cell),
                Err(error) => *field = Err(error),
            }
        }
    }
    Ok(names.into_iter().zip(fields.into_iter().map(|cells| stack_cells(cells?))).collect())
}

/// After the inner error, which is about the cell's value, the stream is at the next cell.
fn read_cell(stream: &mut Stream) -> Result<Result<Array, ParseError>, ParseError> {
    let cell = stream.read_nested(|cell| Header::read(cell).map(|header| read_values(cell, &header)))?;
    Ok(cell.unwrap_or_else(|| Err("a cell is empty".into())))
}

fn read_cells(stream: &mut Stream, header: &Header) -> Result<Array, ParseError> {
    let count = header.count_elements();
    ensure!(count <= MAX_CELL_COUNT, "it has {count} cells, and the limit is {MAX_CELL_COUNT}");
    ensure!(
        header.shape.iter().filter(|&&len| len != 1).count() <= 1,
        "a cell array must be a vector, not of shape {:?}",
        header.shape
    );
    stack_cells((0..count).map(|_| read_cell(stream)?).collect::<Result<_, _>>()?)
}

fn read_values(stream: &mut Stream, header: &Header) -> Result<Array, ParseError> {
    // MATLAB stores doubles as narrow integers where they fit, so the class gives their type.
    let sample_type = match header.class {
        CHAR_CLASS => return read_text(stream, header),
        SPARSE_CLASS => return Err("it is a sparse matrix; save it with full()".into()),
        OPAQUE_CLASS => {
            return Err("it is an object such as a categorical or string array; save it with cellstr()".into());
        }
        6 | 7 => SampleType::Float,
        9 => SampleType::Uint8,
        10 => SampleType::Int16,
        11 => SampleType::Uint16,
        8 | 12..=15 => SampleType::Integer,
        _ => return Err("it is not a matrix of numbers or characters".into()),
    };
    ensure!(!header.is_complex, "it has complex numbers");
    let Tag { data_type, len, .. } = stream.read_tag()?;
    let mut element = stream.get_element(data_type)?;
    if header.is_logical && element.size == 1 {
        element.kind = ElementKind::Bool;
    }
    let array = Array::read(&mut *stream.reader, header.shape.clone(), true, element)?;
    ensure!(array.bytes.len() as u64 == len, "its shape {:?} does not match its {len} bytes", header.shape);
    Ok(Array { sample_type, ..array })
}

/// A character matrix has a text in each row.
fn read_text(stream: &mut Stream, header: &Header) -> Result<Array, ParseError> {
    const MAX_LEN: u64 = 256 << 20;
    let Tag { data_type, len, .. } = stream.read_tag()?;
    ensure!(len <= MAX_LEN, "its text has {len} bytes, and the limit is {MAX_LEN}");
    let codes: Vec<u32> = if data_type == UTF8 {
        let mut text = String::new();
        (&mut *stream.reader).take(len).read_to_string(&mut text)?;
        // SciPy counts characters, and MATLAB counts UTF-16 code units.
        if text.chars().count() == header.count_elements() {
            text.chars().map(u32::from).collect()
        } else {
            text.encode_utf16().map(u32::from).collect()
        }
    } else {
        let element = stream.get_element(data_type)?;
        let units = Array::read(&mut *stream.reader, vec![len as usize / element.size], true, element)?;
        (0..units.len()).map(|index| units.get_number(index) as u32).collect()
    };
    ensure!(
        codes.len() == header.count_elements(),
        "its shape {:?} does not match its {} characters",
        header.shape,
        codes.len()
    );
    // The last axis runs along each text. An empty matrix is one empty text.
    let row_count = (codes.len() / header.shape.last().map_or(1, |&len| len.max(1))).max(1);
    let decode_row = |row: usize| {
        let mut units = Vec::new();
        for &code in codes.iter().skip(row).step_by(row_count) {
            match char::from_u32(code) {
                Some(character) => units.extend_from_slice(character.encode_utf16(&mut [0; 2])),
                None => units.push(code as u16),
            }
        }
        String::from_utf16(&units)
    };
    Array::from_texts(&(0..row_count).map(decode_row).collect::<Result<Vec<_>, _>>()?)
}
