//! A table with a row for each image.

mod box_rows;
mod box_units;
mod columns;
mod image_paths;
mod label_columns;
mod pixels;
mod region_columns;
mod row_reference;
mod split_column;
mod table;

use std::path::Path;

pub(crate) use box_rows::{BoxRow, BoxTable, read_box_table};
use box_units::{check_boxes_in_pixels, convert_boxes};
use columns::{Columns, ImageColumns};
pub(crate) use image_paths::ImageLocator;
use image_paths::PathColumn;
use itertools::Itertools;
use label_columns::LabelColumns;
pub(crate) use row_reference::{RowReference, list_referenced_rows};
use table::{Row, Table};

use crate::{
    Listing, Options,
    directory::{Filter, get_file_name},
    error::{ParseError, ensure},
    formula::unescape_formula,
    labels::{Labels, hash_group_name},
    listing::{Content, Entry},
    options::Setting,
    split_kind::{PerSplit, SplitKind},
    split_name::SplitName,
    tree::Tree,
};

pub(crate) struct ManifestContext<'a> {
    pub options: &'a Options,
    pub filter: &'a Filter,
    /// Without labels, all rows are one listing, in their order.
    pub needs_labels: bool,
    /// The directory in which the manifest was found, unless the user named the file.
    pub tree: Option<&'a Tree>,
    /// The split that the manifest's name or directory gives it.
    pub split: Option<SplitKind>,
}

pub(crate) struct Manifest {
    pub splits: PerSplit<Listing>,
    /// Whether it has pixels, or names a file that exists.
    pub has_images: bool,
    /// Whether the labels are from a column whose name does not say so.
    pub is_label_inferred: bool,
    /// Why there are no labels, if it has columns that could be them.
    pub no_label_reason: Option<String>,
    pub notes: Vec<String>,
    pub explanations: Vec<String>,
}

/// The images of the rows that the filter selects.
struct SelectedRows<'a> {
    listing: Listing,
    rows: Vec<&'a Row>,
}

/// Reads the table at `path`; `None` if it neither names images nor has pixels.
pub(crate) fn read_manifest(path: &Path, context: &ManifestContext<'_>) -> Result<Option<Manifest>, ParseError> {
    let table = Table::read(path)?;
    let locator = ImageLocator::new(path, context.tree);
    let Some(columns) = Columns::find(&table, &locator, context.options, context.needs_labels)? else {
        return Ok(None);
    };
    let SelectedRows { mut listing, rows } = match &columns.images {
        ImageColumns::Path(column)
            if table.sample_rows().any(|row| locator.find_row(row.get_cell(column.index)).is_some()) =>
        {
            let references = parse_row_references(&table, column, path)?;
            select_all_rows(list_referenced_rows(path, &references, context.options.shape)?, &table, context)?
        }
        ImageColumns::Path(column) => list_files(path, &table, &columns, column, &locator, context)?,
        ImageColumns::Pixels(pixels) => {
            let content = Content::Array(pixels.read_rows(path, &table, context.options.shape)?);
            select_all_rows(Listing::new(path, content), &table, context)?
        }
    };

    listing.container_files.push(path.into());
    if let Some(labels) =
        columns.labels.as_ref().filter(|labels| rows.iter().any(|row| !labels.get_label(row).is_empty()))
    {
        listing.labels = Labels::from_names(rows.iter().map(|row| unescape_formula(labels.get_label(row))));
        listing.label_source = format!("{} of {}", labels.describe(&table), get_file_name(path));
    }
    if let Some(group_column) = columns.group {
        // A row with no group is grouped only with other crops of its file.
        let get_group = |row: &&Row| match (row.get_cell(group_column), &columns.images) {
            ("", ImageColumns::Path(path_column)) => hash_group_name(row.get_cell(path_column.index)),
            ("", ImageColumns::Pixels(_)) => hash_group_name(format!("{}:{}", path.display(), row.line)),
            (name, _) => hash_group_name(name),
        };
        listing.groups = rows.iter().map(get_group).collect();
    }

    let mut notes = columns.notes.iter().map(|note| format!("{}: {note}", path.display())).collect_vec();
    let uncropped_count = listing.content.get_entries().iter().filter(|entry| entry.region.is_none()).count();
    if (1..listing.len()).contains(&uncropped_count) {
        notes.push(format!(
            "{uncropped_count} rows of {} have no eyes or crop box, so their whole images are used",
            path.display()
        ));
    }
    let mut explanations = explain_columns(&table, &columns);
    let splits = match (&columns.split, find_directory_splits(&listing, context)) {
        (Some(column), _) => {
            let parse_split = |row: &&Row| column.parse_split(row).map_err(|error| add_line(row, &error));
            let kinds: Vec<_> = rows.iter().map(parse_split).collect::<Result<_, _>>()?;
            // A split whose rows the filter excludes is kept, so that it is reported as empty.
            divide_listing(&listing, &kinds, |kind| {
                table.rows.iter().any(|row| column.parse_split(row).ok() == Some(kind))
            })
        }
        (None, Some(kinds)) => {
            explanations.push("each image is in the split that its directory names".into());
            divide_listing(&listing, &kinds, |kind| kinds.contains(&kind))
        }
        (None, None) => [Some(listing), None, None],
    };
    Ok(Some(Manifest {
        splits,
        has_images: !matches!(columns.images, ImageColumns::Path(PathColumn { has_images: false, .. })),
        is_label_inferred: matches!(columns.labels, Some(LabelColumns::Inferred(_))),
        no_label_reason: columns.no_label_reason,
        notes,
        explanations: explanations.into_iter().map(|text| format!("in {}, {text}", path.display())).collect(),
    }))
}

fn add_line(row: &Row, error: &ParseError) -> String {
    format!("line {}: {error}", row.line)
}

fn parse_row_references(table: &Table, column: &PathColumn, path: &Path) -> Result<Vec<RowReference>, String> {
    let parse_row = |row: &Row| {
        let cell = row.get_cell(column.index);
        RowReference::parse(cell, path.parent().unwrap_or(path))
            .ok_or_else(|| format!("line {}: `{cell}` is not an array's row, as other lines have", row.line))
    };
    table.rows.iter().map(parse_row).collect()
}

/// `listing` has an array's row for each row of `table`.
fn select_all_rows<'a>(
    listing: Listing,
    table: &'a Table,
    context: &ManifestContext<'_>,
) -> Result<SelectedRows<'a>, ParseError> {
    ensure!(
        context.options.include.is_empty(),
        "{} selects image files, but this table has pixels or rows of arrays",
        Setting::INCLUDE
    );
    Ok(SelectedRows { listing, rows: table.rows.iter().collect() })
}

fn list_files<'a>(
    manifest_path: &Path,
    table: &'a Table,
    columns: &Columns<'_>,
    path_column: &PathColumn,
    locator: &ImageLocator<'_>,
    context: &ManifestContext<'_>,
) -> Result<SelectedRows<'a>, ParseError> {
    let create_entry = |row: &Row| -> Result<_, ParseError> {
        let cell = row.get_cell(path_column.index);
        ensure!(!cell.is_empty(), "the path is empty");
        let split = columns.split.as_ref().and_then(|column| column.parse_split(row).ok()).or(context.split);
        let path = locator.locate_image(cell, path_column, split)?;
        let is_selected = if context.options.include.is_empty() {
            true
        } else if path_column.is_literal {
            context.filter.is_match(cell.replace('\\', "/").as_ref())
        } else {
            context.filter.is_match(&path)
        };
        if !is_selected {
            return Ok(None);
        }
        Ok(Some(Entry { path, region: columns.regions.parse_region(row, context.options.box_units)? }))
    };
    let (mut entries, mut rows) = (Vec::new(), Vec::new());
    for row in &table.rows {
        if let Some(entry) = create_entry(row).map_err(|error| add_line(row, &error))? {
            entries.push(entry);
            rows.push(row);
        }
    }
    if columns.regions.has_box() {
        match context.options.box_units {
            Some(units) => convert_boxes(&mut entries, units),
            None => check_boxes_in_pixels(
                &entries,
                &rows.iter().map(|row| columns.regions.parse_image_size(row)).collect_vec(),
            )?,
        }
    }
    Ok(SelectedRows { listing: Listing::new(manifest_path, Content::Files(entries)), rows })
}

/// Each image's split, if the manifest was found beside split directories that hold all of its images.
fn find_directory_splits(listing: &Listing, context: &ManifestContext<'_>) -> Option<Vec<SplitKind>> {
    let root = &context.tree.filter(|_| context.split.is_none() && context.needs_labels)?.path;
    let find_split = |directory: Option<&Path>| {
        let mut names = directory?.strip_prefix(root).ok()?.iter();
        names.find_map(|name| SplitName::parse(&name.to_string_lossy()))
    };
    let runs = listing.iter_paths().map(Path::parent).dedup_with_count();
    let mut runs: Vec<_> =
        runs.map(|(count, directory)| Some((count, find_split(directory)?))).collect::<Option<_>>()?;
    SplitName::resolve_held_out(runs.iter_mut().map(|(_, name)| name));
    let kinds = runs.iter().flat_map(|(count, name)| std::iter::repeat_n(name.kind, *count)).collect_vec();
    // `seg_train` and `seg_test` are splits, and `train_station` and `test_tube` are not.
    runs.iter().map(|(_, name)| &name.stem).all_equal_value().is_ok().then_some(kinds)
}

/// Divides `listing` by each image's split in `kinds`, into the splits that are `is_declared`.
fn divide_listing(
    listing: &Listing,
    kinds: &[SplitKind],
    is_declared: impl Fn(SplitKind) -> bool,
) -> PerSplit<Listing> {
    SplitKind::ALL.map(|kind| {
        let indices = kinds.iter().positions(|&own| own == kind).collect_vec();
        is_declared(kind).then(|| Listing { name: kind.qualify_path(&listing.name), ..listing.select(&indices) })
    })
}

fn explain_columns(table: &Table, columns: &Columns<'_>) -> Vec<String> {
    let images = match &columns.images {
        ImageColumns::Path(PathColumn { index, is_literal: true, .. }) => {
            format!("column `{}` has the images' paths", table.titles[*index])
        }
        ImageColumns::Path(path) => format!(
            "column `{}` names the images, which are found in the directories below it",
            table.titles[path.index]
        ),
        ImageColumns::Pixels(pixels) => {
            format!("the pixels start in column `{}`", table.titles[pixels.list_columns()[0]])
        }
    };
    let labels = columns.labels.as_ref().map(|labels| {
        let reason = if matches!(labels, LabelColumns::Inferred(_)) { ", the only one with no other role" } else { "" };
        format!("the labels are in {}{reason}", labels.describe(table))
    });
    let split = columns.split.as_ref().map(|split| format!("column `{}` gives the splits", table.titles[split.index]));
    let group = columns.group.map(|column| format!("column `{}` gives the groups", table.titles[column]));
    [Some(images), labels, split, group, columns.regions.describe_box(table)].into_iter().flatten().collect()
}
