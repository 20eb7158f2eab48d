//! Parsing CSV, TSV and JSON Lines, with the variations that spreadsheets produce.

use std::{cmp::Reverse, path::Path};

use csv::{ReaderBuilder, StringRecord, StringRecordsIntoIter};
use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::{Map, Value};

use crate::{
    aliases::{
        FALSE_VALUES, ID_COLUMNS, LABEL_COLUMNS, PATH_COLUMNS, PIXEL_LIST_COLUMNS, PRIMARY_LABEL_COLUMNS, TRUE_VALUES,
    },
    compression::read_decompressed,
    directory::{get_extension, has_image_extension},
    error::{ParseError, ensure},
    words::{is_number, join_words},
};

/// The number of leading rows that are searched for the header.
const MAX_TITLE_ROW_COUNT: usize = 20;
const DELIMITERS: [u8; 3] = *b"\t;,";
/// The number of rows whose images are looked at to judge all rows.
const SAMPLE_ROW_COUNT: usize = 16;

pub(super) struct Table {
    /// The columns' names as written, or their numbers from 1 if the file has no header.
    pub titles: Vec<String>,
    /// `titles` in lower case, with only letters and digits.
    pub names: Vec<String>,
    pub has_header: bool,
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    pub line: u64,
    cells: StringRecord,
}

fn read_records(text: &str, delimiter: u8) -> StringRecordsIntoIter<&[u8]> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
        .into_records()
}

/// How much `record` resembles a header; `None` if it has no known name.
fn rank_header(record: &StringRecord) -> Option<(usize, usize, bool)> {
    let names = record.iter().map(join_words).filter(|name| !name.is_empty()).collect_vec();
    let count_known = |known: &[&str]| names.iter().filter(|name| known.contains(&name.as_str())).count();
    let known = [PATH_COLUMNS, ID_COLUMNS, PRIMARY_LABEL_COLUMNS, LABEL_COLUMNS, PIXEL_LIST_COLUMNS];
    let known_count: usize = known.into_iter().map(count_known).sum();
    let is_data = record.iter().any(|cell| has_image_extension(cell.trim()));
    (known_count > 0 && !is_data).then(|| (names.len().min(2), known_count.min(2), count_known(PATH_COLUMNS) > 0))
}

/// The first row of a table, which is its header if it has one.
struct FirstRow {
    delimiter: u8,
    index: usize,
    cells: StringRecord,
    is_header: bool,
}

/// The row that most resembles a header or else the first of the widest rows, under any delimiter.
fn find_first_row(text: &str) -> Option<FirstRow> {
    let read_leading_rows = |delimiter| {
        let records = read_records(text, delimiter).take(MAX_TITLE_ROW_COUNT).flatten().enumerate();
        records.map(move |(index, cells)| FirstRow { delimiter, index, cells, is_header: true })
    };
    let mut rows = DELIMITERS.into_iter().flat_map(read_leading_rows).collect_vec();
    let ranks = rows
        .iter()
        .enumerate()
        .filter_map(|(position, row)| Some((rank_header(&row.cells)?, Reverse(row.index), position)));
    if let Some((.., position)) = ranks.max() {
        return Some(rows.swap_remove(position));
    }
    let widest = rows.into_iter().max_by_key(|row| (row.cells.len(), Reverse(row.index)))?;
    let numbers = widest.cells.iter().filter_map(|cell| cell.trim().parse::<f64>().ok()).collect_vec();
    // pandas numbers the columns that have no names.
    let are_column_numbers = numbers.iter().zip(0..).all(|(&number, index)| number == f64::from(index));
    let are_pixels = numbers.len() + 1 >= widest.cells.len() && !are_column_numbers;
    let is_header = !are_pixels && !widest.cells.iter().any(|cell| has_image_extension(cell.trim()));
    Some(FirstRow { is_header, ..widest })
}

impl Table {
    fn new(titles: Vec<String>, has_header: bool) -> Self {
        Self { names: titles.iter().map(|title| join_words(title)).collect(), titles, has_header, rows: Vec::new() }
    }

    pub fn read(path: &Path) -> Result<Self, ParseError> {
        let bytes = read_decompressed(path)?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_malformed, "it is not UTF-8 text; save it as \"CSV UTF-8\"");
        if get_extension(path) == "jsonl" { Self::parse_json_lines(&text) } else { Self::parse_delimited(&text) }
    }

    fn parse_delimited(text: &str) -> Result<Self, ParseError> {
        let Some(FirstRow { delimiter, index, cells, is_header }) = find_first_row(text) else {
            return Ok(Self::new(Vec::new(), true));
        };
        let header = Row { line: 0, cells };
        let get_title =
            |column: usize| if is_header { header.get_cell(column).into() } else { (column + 1).to_string() };
        let mut table = Self::new((0..header.cells.len()).map(get_title).collect(), is_header);
        for cells in read_records(text, delimiter).skip(index + usize::from(is_header)) {
            let cells = cells?;
            let row = Row { line: cells.position().map_or(0, csv::Position::line), cells };
            let last_used_column = (0..row.cells.len()).rfind(|&column| !row.get_cell(column).is_empty());
            ensure!(
                last_used_column.is_none_or(|last| last < table.names.len()),
                "line {} has more cells than the header; put quotes around cells that contain `{}`",
                row.line,
                delimiter.escape_ascii()
            );
            ensure!(
                !row.cells.as_slice().contains(['\n', '\r']) || !row.spans_rows(delimiter, table.names.len()),
                "line {} opens a quote that is not closed",
                row.line
            );
            let repeats_header =
                is_header && row.cells.iter().map(join_words).eq(table.names.iter().map(String::as_str));
            if last_used_column.is_some() && !repeats_header {
                table.rows.push(row);
            }
        }
        Ok(table)
    }

    /// Each key is a column.
    fn parse_json_lines(text: &str) -> Result<Self, ParseError> {
        let (mut titles, mut rows) = (IndexSet::new(), Vec::new());
        for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
            let object: Map<String, Value> =
                serde_json::from_str(text).map_err(|error| format!("line {line} is not a JSON object: {error}"))?;
            titles.extend(object.keys().cloned());
            let format_cell = |title| match object.get(title) {
                None | Some(Value::Null) => String::new(),
                Some(Value::String(text)) => text.clone(),
                Some(value) => value.to_string(),
            };
            rows.push(Row { line, cells: titles.iter().map(format_cell).collect() });
        }
        Ok(Self { rows, ..Self::new(titles.into_iter().collect(), true) })
    }

    /// The column with the earliest of `names` that the table has.
    pub fn find_column(&self, names: &[&str]) -> Result<Option<usize>, ParseError> {
        let Some(name) = names.iter().find(|name| self.names.iter().any(|column| column == *name)) else {
            return Ok(None);
        };
        ensure!(self.names.iter().filter(|column| column == name).count() == 1, "two columns are called `{name}`");
        Ok(self.names.iter().position(|column| column == name))
    }

    /// The columns that have one of `names`, in the order of `names`.
    pub fn find_columns(&self, names: &[&str]) -> Vec<usize> {
        names.iter().flat_map(|name| self.names.iter().positions(move |column| column == name)).collect()
    }

    /// The column that the user calls `name`: by its exact title, its simplified one, or its number from 1.
    pub fn find_named_column(&self, name: &str) -> Option<usize> {
        let by_number = || name.parse::<usize>().ok().filter(|_| is_number(name))?.checked_sub(1);
        (self.titles.iter().position(|title| title == name.trim()))
            .or_else(|| self.names.iter().position(|column| *column == join_words(name)))
            .or_else(|| by_number().filter(|&column| column < self.names.len()))
    }

    pub fn iter_cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().map(move |row| row.get_cell(column))
    }

    /// A few evenly spaced rows.
    pub fn sample_rows(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().step_by(self.rows.len().div_ceil(SAMPLE_ROW_COUNT).max(1))
    }

    /// The titles of `columns` for a message.
    pub fn quote_titles(&self, columns: impl IntoIterator<Item = usize>) -> String {
        const MAX_TITLE_COUNT: usize = 12;
        columns.into_iter().take(MAX_TITLE_COUNT).map(|column| format!("`{}`", self.titles[column])).join(", ")
    }
}

pub(super) fn parse_boolean(cell: &str) -> Option<bool> {
    let is_one_of = |values: &[&str]| values.iter().any(|value| value.eq_ignore_ascii_case(cell));
    if is_one_of(TRUE_VALUES) { Some(true) } else { is_one_of(FALSE_VALUES).then_some(false) }
}

impl Row {
    /// The trimmed cell. Also removes quotes after a leading space, which the CSV parser keeps.
    pub fn get_cell(&self, column: usize) -> &str {
        let cell = self.cells.get(column).unwrap_or_default();
        let quoted = cell.strip_prefix(' ').and_then(|cell| cell.trim().strip_prefix('"')?.strip_suffix('"'));
        quoted.unwrap_or(cell).trim()
    }

    /// Whether a cell contains lines with `column_count` fields, as it does after an unclosed quote.
    fn spans_rows(&self, delimiter: u8, column_count: usize) -> bool {
        self.cells
            .iter()
            .any(|cell| cell.lines().skip(1).any(|line| line.split(char::from(delimiter)).count() == column_count))
    }

    /// Parses a number with a decimal point or a decimal comma.
    pub fn parse_number(&self, column: usize) -> Result<f64, ParseError> {
        let cell = self.get_cell(column);
        ensure!(
            cell.split_once(',').is_none_or(|(_, fraction)| fraction.len() != 3),
            "`{cell}` may have a decimal comma or a thousands separator; write it without the comma"
        );
        let number = cell.replace(',', ".").parse::<f64>().ok().filter(|number| number.abs() < 1e9);
        number.ok_or_else(|| format!("`{cell}` is not a coordinate").into())
    }
}
