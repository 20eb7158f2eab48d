//! Interpreting an array as labels.

use indexmap::IndexSet;
use itertools::Itertools;

use super::array::{Array, Axis};
use crate::{
    class_names::is_missing_value,
    error::{ParseError, ensure},
    labels::Labels,
};

/// The elements of a row vector or column vector, as strings.
pub(super) fn convert_names(array: &Array) -> Result<Vec<String>, ParseError> {
    ensure!(
        array.shape.iter().filter(|&&axis| axis != 1).count() <= 1,
        "labels must be a vector or one-hot rows, not of shape {:?}",
        array.shape
    );
    (0..array.len()).map(|index| array.get_name(index)).collect()
}

/// The index along `classes` of the only positive element, for each index along `images`.
fn find_hot_indices(array: &Array, images: Axis, classes: Axis) -> Result<Vec<String>, ParseError> {
    let find_hot_index = |row: usize| {
        let is_hot = |class: &usize| array.get_number(row * images.stride + class * classes.stride) > 0.0;
        let class = (0..classes.len).filter(is_hot).exactly_one();
        class.map_err(|_| format!("the labels are a matrix, but row {row} is not one-hot").into())
    };
    (0..images.len).map(find_hot_index).map_ok(|class| class.to_string()).collect()
}

/// The class names that numeric labels index.
pub(super) struct ClassList {
    names: Vec<String>,
    /// The label of the first class.
    first_label: usize,
}

impl ClassList {
    /// `all_labels` are those of every split. With `may_count_from_1`, they show whether the first class is 0 or 1.
    pub fn new<'a>(
        names: Vec<String>,
        all_labels: impl Iterator<Item = &'a ArrayLabels>,
        may_count_from_1: bool,
    ) -> Result<Self, ParseError> {
        if let Some((name, _)) = names.iter().sorted().tuple_windows().find(|(a, b)| a == b) {
            return Err(format!("`classes` contains `{name}` twice").into());
        }
        let numeric_labels = all_labels.filter(|labels| !labels.is_text && labels.one_hot_width.is_none());
        let numbers = numeric_labels.flat_map(|labels| &labels.names).filter_map(|name| name.parse::<usize>().ok());
        let first_label = match numbers.minmax().into_option() {
            Some((min @ 1.., max)) if may_count_from_1 => {
                ensure!(
                    max >= names.len(),
                    "the labels run from {min} to {max}, so they may index the {} `classes` from 0 or from 1; remove the \
                     classes that no image has",
                    names.len()
                );
                1
            }
            _ => 0,
        };
        Ok(Self { names, first_label })
    }
}

/// The labels of one split, as the file has them.
pub(super) struct ArrayLabels {
    names: Vec<String>,
    is_text: bool,
    pub one_hot_width: Option<usize>,
}

impl ArrayLabels {
    pub fn new(array: &Array) -> Result<Self, ParseError> {
        let is_text = array.is_text();
        match array.get_axes()[..] {
            [rows, columns] if rows.len >= 2 && columns.len >= 2 && !is_text => {
                let read_matrix = |images, classes: Axis| {
                    let names = find_hot_indices(array, images, classes)?;
                    Ok(Self { names, is_text, one_hot_width: Some(classes.len) })
                };
                // MATLAB's targets have a column for each image.
                read_matrix(rows, columns).or_else(|error: ParseError| read_matrix(columns, rows).map_err(|_| error))
            }
            _ => Ok(Self { names: convert_names(array)?, is_text, one_hot_width: None }),
        }
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// If there are `classes`, numeric labels are indices into them.
    pub fn into_labels(self, classes: Option<&ClassList>) -> Result<Labels, ParseError> {
        let Some(classes) = classes.filter(|_| !self.is_text) else { return Ok(Labels::from_names(self.names)) };
        let class_count = classes.names.len();
        if let Some(width) = self.one_hot_width {
            ensure!(
                width == class_count,
                "the one-hot labels have {width} columns, but there are {class_count} `classes`"
            );
        }
        let first_label = if self.one_hot_width.is_some() { 0 } else { classes.first_label };
        // Whether a missing value is a class is decided with the labels of the other formats.
        let mut names: IndexSet<_> = classes.names.iter().cloned().collect();
        let parse_index = |name: &String| {
            if is_missing_value(name) {
                return Ok(names.insert_full(name.clone()).0);
            }
            let index = name.parse::<usize>().ok().and_then(|label| label.checked_sub(first_label));
            index.filter(|&index| index < class_count).ok_or_else(|| {
                format!("label {name} is not a {first_label}-based index into the {class_count} `classes`")
            })
        };
        let indices = self.names.iter().map(parse_index).collect::<Result<_, _>>()?;
        Ok(Labels { classes: names.into_iter().collect(), indices }.remove_empty_classes())
    }
}
