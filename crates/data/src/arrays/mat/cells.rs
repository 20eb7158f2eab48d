//! Combining the cells of a cell array into one array.

use itertools::Itertools;

use crate::{
    arrays::array::{Array, Element, ElementKind},
    error::{ParseError, ensure},
    limits::MAX_ARRAY_BYTES,
};

/// Cells of one value each become a vector of texts. Matrices of one shape become an array whose first axis indexes
/// the cells.
pub(super) fn stack_cells(cells: Vec<Array>) -> Result<Array, ParseError> {
    if cells.iter().all(|cell| cell.len() == 1) {
        let is_numeric = !cells.is_empty() && !cells.iter().any(Array::is_text);
        if !is_numeric {
            return Array::from_texts(&cells.iter().map(|cell| cell.get_name(0)).collect::<Result<Vec<_>, _>>()?);
        }
    }
    ensure!(!cells.iter().any(Array::is_text), "its cells must each have one text, or all have numbers");
    if let Some((a, b)) =
        cells.iter().tuple_windows().find(|(a, b)| (&a.shape, a.sample_type) != (&b.shape, b.sample_type))
    {
        return Err(format!(
            "its cells have {} values of shape {:?} and {} values of shape {:?}, but must be alike; save images of \
             several sizes as files",
            a.sample_type, a.shape, b.sample_type, b.shape
        )
        .into());
    }

    // Each cell may be stored in a type of its own.
    let (first, has_one_element_type) = (&cells[0], cells.iter().map(|cell| cell.element).all_equal());
    let double = Element { kind: ElementKind::Float, size: 8, is_big_endian: false };
    let element = if has_one_element_type { first.element } else { double };
    let byte_count = cells.len() as u64 * first.len() as u64 * element.size as u64;
    ensure!(byte_count <= MAX_ARRAY_BYTES, "its cells have {byte_count} bytes, and the limit is {MAX_ARRAY_BYTES}");
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(byte_count as usize)?;
    for index in 0..first.len() {
        for cell in &cells {
            if has_one_element_type {
                bytes.extend_from_slice(&cell.bytes[index * element.size..][..element.size]);
            } else {
                bytes.extend(cell.get_number(index).to_le_bytes());
            }
        }
    }
    let cell_shape = first.shape.iter().copied().filter(|&len| len != 1);
    let shape = [cells.len()].into_iter().chain(cell_shape).collect();
    Ok(Array { shape, is_column_major: true, element, sample_type: first.sample_type, bytes })
}
