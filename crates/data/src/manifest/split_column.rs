//! Finding the column that assigns a manifest's rows to splits.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::table::{Row, Table, parse_boolean};
use crate::{
    aliases::{IS_TEST_COLUMNS, IS_TRAIN_COLUMNS, IS_VALIDATION_COLUMNS, SPLIT_COLUMNS},
    error::ParseError,
    split_kind::SplitKind,
    split_name::SplitName,
};

/// Each boolean column's names, and the splits for true and for false.
const BOOLEAN_COLUMNS: [(&[&str], SplitKind, SplitKind); 3] = [
    (IS_VALIDATION_COLUMNS, SplitKind::Validation, SplitKind::Train),
    (IS_TEST_COLUMNS, SplitKind::Test, SplitKind::Train),
    (IS_TRAIN_COLUMNS, SplitKind::Train, SplitKind::Test),
];

pub(super) struct SplitColumn<'a> {
    pub index: usize,
    /// The split of each value that names one.
    splits: HashMap<&'a str, SplitKind, RandomState>,
    /// The accepted values, for a message.
    expected_values: &'static str,
}

impl<'a> SplitColumn<'a> {
    pub fn find(table: &'a Table) -> Result<Option<Self>, ParseError> {
        let required_column = table.find_column(&SPLIT_COLUMNS[..1])?;
        for index in table.find_columns(SPLIT_COLUMNS) {
            let mut names = HashMap::<_, _, RandomState>::default();
            for cell in table.iter_cells(index) {
                names.entry(cell).or_insert_with(|| SplitName::parse_plain(cell));
            }
            SplitName::resolve_held_out(names.values_mut().flatten());
            let splits: HashMap<_, _, _> =
                names.into_iter().filter_map(|(cell, name)| Some((cell, name?.kind))).collect();
            if !splits.is_empty() || required_column == Some(index) {
                return Ok(Some(Self { index, splits, expected_values: "train, val or test" }));
            }
        }
        for (names, if_true, if_false) in BOOLEAN_COLUMNS {
            if let Some(index) = table.find_column(names)? {
                let parse_cell = |cell| Some((cell, if parse_boolean(cell)? { if_true } else { if_false }));
                let splits = table.iter_cells(index).filter_map(parse_cell).collect();
                return Ok(Some(Self { index, splits, expected_values: "true or false" }));
            }
        }
        Ok(None)
    }

    pub fn parse_split(&self, row: &Row) -> Result<SplitKind, ParseError> {
        let cell = row.get_cell(self.index);
        let split = self.splits.get(cell).copied();
        split.ok_or_else(|| format!("the split is `{cell}`, but must be {}", self.expected_values).into())
    }
}
