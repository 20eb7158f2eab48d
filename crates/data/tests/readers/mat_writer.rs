//! A writer of MATLAB files with variables of every class.

use std::io::Write;

pub const DOUBLE_CLASS: u32 = 6;
pub const UINT8_CLASS: u32 = 9;
pub const UINT16_CLASS: u32 = 11;

#[derive(Clone)]
pub enum Variable {
    /// A class, a shape and column-major values, which are stored as bytes whatever the class.
    Bytes(u32, Vec<u32>, Vec<u8>),
    Doubles(Vec<u32>, Vec<f64>),
    /// The rows of a character matrix.
    Chars(Vec<String>),
    Cells(Vec<Variable>),
    /// The field names, and the values of each element.
    Struct(Vec<&'static str>, Vec<Vec<Variable>>),
    Categorical,
}

impl Variable {
    pub fn from_fields(fields: &[(&'static str, Self)]) -> Self {
        let (names, values) = fields.iter().cloned().unzip();
        Self::Struct(names, vec![values])
    }

    pub fn from_texts(texts: &[&str]) -> Self {
        Self::Cells(texts.iter().map(|&text| Self::Chars(vec![text.into()])).collect())
    }

    pub fn from_labels(labels: &[u8]) -> Self {
        Self::Bytes(DOUBLE_CLASS, vec![labels.len() as u32, 1], labels.to_vec())
    }

    fn encode(&self, name: &str) -> Vec<u8> {
        let (class, shape, content) = match self {
            Self::Bytes(class, shape, values) => (*class, shape.clone(), encode_element(2, values)),
            Self::Doubles(shape, values) => {
                let bytes: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
                (DOUBLE_CLASS, shape.clone(), encode_element(9, &bytes))
            }
            Self::Chars(rows) => {
                let rows: Vec<Vec<_>> = rows.iter().map(|row| row.encode_utf16().collect()).collect();
                let width = rows.iter().map(Vec::len).max().unwrap();
                let units = (0..width).flat_map(|column| rows.iter().map(move |row| *row.get(column).unwrap_or(&32)));
                let bytes: Vec<_> = units.flat_map(u16::to_le_bytes).collect();
                (4, vec![rows.len() as u32, width as u32], encode_element(4, &bytes))
            }
            Self::Cells(cells) => {
                (1, vec![1, cells.len() as u32], cells.iter().flat_map(|cell| cell.encode("")).collect())
            }
            Self::Struct(names, elements) => {
                let names: String = names.iter().map(|name| format!("{name:\0<16}")).collect();
                let mut content =
                    [encode_element(5, &16_u32.to_le_bytes()), encode_element(1, names.as_bytes())].concat();
                content.extend(elements.iter().flatten().flat_map(|field| field.encode("")));
                (2, vec![1, elements.len() as u32], content)
            }
            Self::Categorical => {
                (17, Vec::new(), [encode_element(1, b"MCOS"), encode_element(1, b"categorical")].concat())
            }
        };
        let mut bytes = encode_element(6, [class, 0].map(u32::to_le_bytes).as_flattened());
        if !shape.is_empty() {
            bytes.extend(encode_element(5, &shape.iter().flat_map(|len| len.to_le_bytes()).collect::<Vec<_>>()));
        }
        encode_element(14, &[bytes, encode_element(1, name.as_bytes()), content].concat())
    }
}

fn encode_element(data_type: u32, bytes: &[u8]) -> Vec<u8> {
    let padding = if data_type == 15 { 0 } else { bytes.len().wrapping_neg() % 8 };
    [[data_type, bytes.len() as u32].map(u32::to_le_bytes).as_flattened(), bytes, &vec![0; padding]].concat()
}

pub fn encode_variables(variables: &[(&str, Variable)], is_compressed: bool) -> Vec<u8> {
    let mut file = [&[b' '; 124][..], b"\x00\x01IM"].concat();
    for (name, variable) in variables {
        let matrix = variable.encode(name);
        if is_compressed {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
            encoder.write_all(&matrix).unwrap();
            file.extend(encode_element(15, &encoder.finish().unwrap()));
        } else {
            file.extend(matrix);
        }
    }
    file
}
