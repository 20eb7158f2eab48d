//! A manifest with a row for each object's box.

use std::path::{Path, PathBuf};

use itertools::{Itertools, iproduct};

use super::{
    add_line,
    box_units::check_boxes_in_pixels,
    columns::{Columns, ImageColumns},
    image_paths::ImageLocator,
    label_columns::LabelColumns,
    table::{Row, Table},
};
use crate::{
    Options,
    aliases::{BOX_PREFIXES, CENTRE_COLUMNS, CORNER_COLUMNS, ORIGIN_COLUMNS},
    compression::read_decompressed,
    error::{ParseError, ensure},
    formula::unescape_formula,
    listing::Entry,
    options::Setting,
    region::Region,
    split_kind::SplitKind,
    words::join_words,
};

pub(crate) struct BoxTable {
    pub rows: Vec<BoxRow>,
    pub notes: Vec<String>,
}

pub(crate) struct BoxRow {
    pub line: u64,
    pub image: PathBuf,
    /// Left, top, width and height, in the manifest's units. `None` if the cells are empty.
    pub bounds: Option<[f64; 4]>,
    /// `None` if there is no label column.
    pub label: Option<String>,
    pub split: Option<SplitKind>,
    pub declared_size: Option<[f64; 2]>,
}

/// Reads the table at `path`; `None` if it lacks an image column or box columns. `split` is the one that its name gives.
pub(crate) fn read_box_table(
    path: &Path,
    split: Option<SplitKind>,
    options: &Options,
) -> Result<Option<BoxTable>, ParseError> {
    match parse_table(path, split, options) {
        // Another reader reports the errors of a table that is not about boxes.
        Err(_) if !has_position_titles(path)? => Ok(None),
        result => result,
    }
}

/// Whether the first lines have the titles of a box's x and y. Works on a table that cannot be parsed.
fn has_position_titles(path: &Path) -> Result<bool, ParseError> {
    const MAX_LINE_COUNT: usize = 20;
    let bytes = read_decompressed(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let cells = text.lines().take(MAX_LINE_COUNT).flat_map(|line| line.split([',', ';', '\t', ':']));
    let names = cells.map(join_words).collect_vec();
    let corners = CORNER_COLUMNS.iter().map(|&[x, y, ..]| [x, y]);
    let pairs = corners.chain(ORIGIN_COLUMNS.iter().chain(CENTRE_COLUMNS).copied());
    Ok(iproduct!(BOX_PREFIXES, pairs)
        .any(|(prefix, pair)| pair.iter().all(|name| names.contains(&format!("{prefix}{name}")))))
}

fn parse_table(path: &Path, split: Option<SplitKind>, options: &Options) -> Result<Option<BoxTable>, ParseError> {
    let table = Table::read(path)?;
    let locator = ImageLocator::new(path, None);
    // A file name cannot label each of several boxes.
    let options = Options { label_pattern: None, ..options.clone() };
    let Some(columns) = Columns::find(&table, &locator, &options, true)? else { return Ok(None) };
    let ImageColumns::Path(path_column) = &columns.images else { return Ok(None) };
    if !columns.regions.has_box() {
        return Ok(None);
    }
    if let (Some(_), Some(reason)) = (&options.label_column, &columns.no_label_reason) {
        return Err(reason.as_str().into());
    }

    let parse_row = |row: &Row| -> Result<_, ParseError> {
        let cell = row.get_cell(path_column.index);
        ensure!(!cell.is_empty(), "the path is empty");
        let row_split = columns.split.as_ref().map(|column| column.parse_split(row)).transpose()?;
        let bounds = columns.regions.parse_box(row)?;
        // Beside two corners, `width` and `height` may be those of the box.
        let is_box_extent = |size: &[f64; 2]| {
            bounds.is_some_and(|[_, _, width, height]| (size[0] - width).abs().max((size[1] - height).abs()) <= 1.0)
        };
        Ok(BoxRow {
            line: row.line,
            image: locator.locate_image(cell, path_column, row_split.or(split))?,
            bounds,
            label: columns.labels.as_ref().map(|labels| unescape_formula(labels.get_label(row)).into()),
            split: row_split,
            declared_size: columns.regions.parse_image_size(row).filter(|size| !is_box_extent(size)),
        })
    };
    let rows: Vec<_> =
        table.rows.iter().map(|row| parse_row(row).map_err(|error| add_line(row, &error))).try_collect()?;
    if options.box_units.is_none() {
        check_units(&rows)?;
    }
    let mut notes = columns.notes.clone();
    if let Some(labels @ LabelColumns::Inferred(_)) = &columns.labels {
        notes.push(format!("the classes are read from {}, the only one with no other role", labels.describe(&table)));
    }
    Ok(Some(BoxTable { rows, notes }))
}

/// Fails if the boxes seem to be fractions or percentages.
fn check_units(rows: &[BoxRow]) -> Result<(), ParseError> {
    let boxes = rows.iter().filter_map(|row| Some((row, row.bounds?)));
    let boxes = boxes.filter(|(_, [_, _, width, height])| width.min(*height) > 0.0).collect_vec();
    ensure!(
        boxes.is_empty() || boxes.iter().any(|(_, bounds)| bounds.iter().any(|&value| value > 1.0)),
        "every box is within 0 to 1; set {} to `fraction`",
        Setting::BOX_UNITS
    );
    let create_entry =
        |&(row, bounds): &(&BoxRow, _)| Entry { path: row.image.clone(), region: Some(Region::Box(bounds)) };
    // The caller compares the declared sizes, as it does for every format.
    check_boxes_in_pixels(&boxes.iter().map(create_entry).collect_vec(), &vec![None; boxes.len()])
}
