//! Finding a manifest's labels: in one column, or one-hot in several.

use std::collections::HashSet;

use itertools::Itertools;

use super::table::{Row, Table, parse_boolean};
use crate::{
    aliases::{ID_COLUMNS, LABEL_COLUMNS, LABEL_LIST_COLUMNS, NON_LABEL_COLUMNS, PRIMARY_LABEL_COLUMNS},
    error::{ParseError, ensure},
    labels::is_one_to_one,
    options::Setting,
    words::join_words,
};

const LABEL_COLUMN: Setting = Setting::LABEL_COLUMN;

pub(super) enum LabelColumns {
    /// A column that is named as one of labels, or that the user chose.
    Named(usize),
    /// The only column that has no other role.
    Inferred(usize),
    /// A column for each class, with its name.
    OneHot(Vec<(usize, String)>),
}

impl LabelColumns {
    /// The column that has a label column's name. Two of them must divide the rows in the same way.
    pub fn find_named(table: &Table, notes: &mut Vec<String>) -> Result<Option<Self>, ParseError> {
        let primary = table.find_column(PRIMARY_LABEL_COLUMNS)?;
        let mut columns = [table.find_columns(PRIMARY_LABEL_COLUMNS), table.find_columns(LABEL_COLUMNS)].concat();
        columns.retain(|&column| table.iter_cells(column).any(|cell| !cell.is_empty()));
        let Some(&first) = columns.first() else { return Ok(primary.map(Self::Named)) };
        let differs = |&&other: &&usize| !is_one_to_one(table.iter_cells(first).zip(table.iter_cells(other)));
        if let Some(&other) = columns[1..].iter().find(differs) {
            let (first_title, other_title) = (&table.titles[first], &table.titles[other]);
            ensure!(
                primary == Some(first),
                "the columns `{first_title}` and `{other_title}` may each have the labels; set {LABEL_COLUMN}"
            );
            notes.push(format!("the labels are in column `{first_title}`; to use `{other_title}`, set {LABEL_COLUMN}"));
        }
        check_single_labels(table, first)?;
        Ok(Some(Self::Named(first)))
    }

    /// Those of `columns` that have only 0 and 1, if there are several and most rows have a 1.
    pub fn find_one_hot(table: &Table, columns: &[usize]) -> Result<Option<Self>, ParseError> {
        let is_boolean = |&column: &usize| table.iter_cells(column).all(|cell| parse_boolean(cell).is_some());
        let columns = columns.iter().copied().filter(is_boolean).collect_vec();
        let list_hot = |row: &Row| columns.iter().copied().filter(|&column| is_hot(row, column)).collect_vec();
        if columns.len() < 2
            || 2 * table.rows.iter().filter(|row| !list_hot(row).is_empty()).count() <= table.rows.len()
        {
            return Ok(None);
        }
        if let Some(row) = table.rows.iter().find(|row| list_hot(row).len() > 1) {
            return Err(format!(
                "line {}: the image is in several classes ({}), but can have only one label; to learn one column, set {LABEL_COLUMN}",
                row.line,
                table.quote_titles(list_hot(row))
            )
            .into());
        }
        // pandas names the columns `label_cat`, `label_dog` and so on.
        let strip_prefix = |&column: &usize| {
            let (prefix, class) = table.titles[column].split_once('_')?;
            [PRIMARY_LABEL_COLUMNS, LABEL_COLUMNS]
                .concat()
                .contains(&join_words(prefix).as_str())
                .then(|| class.to_owned())
        };
        let classes: Option<Vec<_>> = columns.iter().map(strip_prefix).collect();
        let classes = classes.unwrap_or_else(|| columns.iter().map(|&column| table.titles[column].clone()).collect());
        Ok(Some(Self::OneHot(columns.into_iter().zip(classes).collect())))
    }

    /// The only one of `unused_columns`, if its values repeat as classes do and captions do not.
    pub fn infer(table: &Table, unused_columns: &[usize]) -> Option<Self> {
        let may_have_labels = |&column: &usize| {
            let name = table.names[column].as_str();
            name == "name" || !(ID_COLUMNS.contains(&name) || NON_LABEL_COLUMNS.contains(&name))
        };
        let column = unused_columns.iter().copied().filter(may_have_labels).exactly_one().ok()?;
        let value_count = table.iter_cells(column).collect::<HashSet<_>>().len();
        let has_fractions =
            table.iter_cells(column).any(|cell| cell.parse::<f64>().is_ok_and(|value| value.fract() > 0.0));
        let repeats = value_count >= 2 && 2 * value_count <= table.rows.len();
        ((repeats || !table.has_header) && !has_fractions).then_some(Self::Inferred(column))
    }

    pub fn list_columns(&self) -> Vec<usize> {
        match self {
            Self::Named(column) | Self::Inferred(column) => vec![*column],
            Self::OneHot(columns) => columns.iter().map(|(column, _)| *column).collect(),
        }
    }

    /// The label of `row`; empty if it has none.
    pub fn get_label<'a>(&'a self, row: &'a Row) -> &'a str {
        match self {
            Self::Named(column) | Self::Inferred(column) => row.get_cell(*column),
            Self::OneHot(columns) => {
                columns.iter().find(|(column, _)| is_hot(row, *column)).map_or("", |(_, class)| class)
            }
        }
    }

    pub fn describe(&self, table: &Table) -> String {
        match self {
            Self::Named(column) | Self::Inferred(column) => format!("column `{}`", table.titles[*column]),
            Self::OneHot(columns) => format!("{} one-hot columns", columns.len()),
        }
    }
}

fn is_hot(row: &Row, column: usize) -> bool {
    parse_boolean(row.get_cell(column)) == Some(true)
}

/// Fails if a cell of `column` is a list of classes or an annotation, which would silently become a class of its own.
fn check_single_labels(table: &Table, column: usize) -> Result<(), ParseError> {
    let values: HashSet<_> = table.iter_cells(column).collect();
    let may_use_spaces = LABEL_LIST_COLUMNS.contains(&table.names[column].as_str());
    let is_list = |cell: &str| {
        let parts = cell.split(|c| matches!(c, '|' | ';') || (may_use_spaces && matches!(c, ' ' | ','))).map(str::trim);
        let parts = parts.filter(|part| !part.is_empty()).collect_vec();
        let is_json = ["{\"", "[{", "[\"", "['"].iter().any(|start| cell.starts_with(start));
        is_json || (parts.len() > 1 && parts.iter().all(|part| values.contains(part)))
    };
    let lists: HashSet<_> = values.iter().copied().filter(|cell| is_list(cell)).collect();
    let Some(row) = table.rows.iter().find(|row| lists.contains(row.get_cell(column))) else { return Ok(()) };
    let title = &table.titles[column];
    Err(format!(
        "line {}: column `{title}` has a list or an annotation, but an image can have only one label; to make each \
         distinct cell a class, set {LABEL_COLUMN} to `{title}`",
        row.line
    )
    .into())
}
