//! The role of each column of a manifest.

use itertools::Itertools;

use super::{
    image_paths::{ImageLocator, PathColumn},
    label_columns::LabelColumns,
    pixels::PixelColumns,
    region_columns::RegionColumns,
    split_column::SplitColumn,
    table::Table,
};
use crate::{
    Options,
    aliases::{BOX_LIST_COLUMNS, GROUP_COLUMNS, PATH_COLUMNS},
    directory::has_image_extension,
    error::ParseError,
    options::Setting,
};

pub(super) enum ImageColumns {
    Path(PathColumn),
    Pixels(PixelColumns),
}

pub(super) struct Columns<'a> {
    pub images: ImageColumns,
    pub labels: Option<LabelColumns>,
    pub split: Option<SplitColumn<'a>>,
    pub group: Option<usize>,
    pub regions: RegionColumns,
    /// Why there are no labels, if the table has columns that could be them.
    pub no_label_reason: Option<String>,
    pub notes: Vec<String>,
}

impl<'a> Columns<'a> {
    /// `None` if `table` is not about images. Without `needs_labels`, no fault of its labels or splits is an error.
    pub fn find(
        table: &'a Table,
        locator: &ImageLocator<'_>,
        options: &Options,
        needs_labels: bool,
    ) -> Result<Option<Self>, ParseError> {
        let chosen_column = options.label_column.as_ref().and_then(|name| table.find_named_column(name));
        let Some(images) = find_image_columns(table, locator, chosen_column, options)? else { return Ok(None) };
        let mut is_used = table.names.iter().map(String::is_empty).collect_vec();
        let mut mark_used = |columns: &[usize]| {
            columns.iter().for_each(|&column| is_used[column] = true);
            is_used.iter().positions(|is_used| !is_used).collect_vec()
        };
        let split = if needs_labels {
            SplitColumn::find(table)?.filter(|split| Some(split.index) != chosen_column)
        } else {
            None
        };
        mark_used(split.as_ref().map(|split| split.index).as_slice());
        let unused_columns = match &images {
            ImageColumns::Path(path) => mark_used(&[path.index]),
            ImageColumns::Pixels(pixels) => mark_used(&pixels.list_columns()),
        };

        let mut notes = Vec::new();
        let labels = match (&options.label_column, LabelColumns::find_named(table, &mut notes)) {
            (Some(_), _) => Ok(chosen_column.map(LabelColumns::Named)),
            (None, Ok(None)) => LabelColumns::find_one_hot(table, &unused_columns),
            (None, named) => named,
        };
        let uses_labels = needs_labels && options.label_pattern.is_none();
        if !uses_labels || options.label_column.is_some() {
            notes.clear();
        }
        let labels = if uses_labels { labels? } else { labels.unwrap_or_default() };
        let label_columns = labels.as_ref().map(LabelColumns::list_columns).unwrap_or_default();
        let regions = match &images {
            ImageColumns::Path(path) => RegionColumns::find(table, &[&label_columns[..], &[path.index]].concat())?,
            ImageColumns::Pixels(_) => RegionColumns::default(),
        };
        if let Some(column) =
            table.find_column(BOX_LIST_COLUMNS)?.filter(|column| !regions.has_box() && !label_columns.contains(column))
        {
            notes.push(format!(
                "column `{}` is ignored; give a crop box as four columns, whose names say what they are",
                table.titles[column]
            ));
        }
        let group = table.find_column(GROUP_COLUMNS)?.filter(|column| !label_columns.contains(column));
        let unused_columns = mark_used(&[&label_columns, &regions.list_columns(), group.as_slice()].concat());

        let labels =
            labels.or_else(|| LabelColumns::infer(table, &unused_columns).filter(|_| options.label_column.is_none()));
        let titles = table.quote_titles(unused_columns);
        let no_label_reason = match &options.label_column {
            _ if labels.is_some() || !uses_labels => None,
            Some(name) => Some(format!(
                "there is no column `{name}`, which {} names; the unused ones are {titles}",
                Setting::LABEL_COLUMN
            )),
            None if titles.is_empty() => None,
            None => {
                Some(format!("no column is named as one of labels; set {} to one of {titles}", Setting::LABEL_COLUMN))
            }
        };
        Ok(Some(Self { images, labels: labels.filter(|_| uses_labels), split, group, regions, no_label_reason, notes }))
    }
}

fn find_image_columns(
    table: &Table,
    locator: &ImageLocator<'_>,
    label_column: Option<usize>,
    options: &Options,
) -> Result<Option<ImageColumns>, ParseError> {
    // One-hot columns may be called 0, 1, 2 and so on, as pixels are.
    let names_files = table
        .rows
        .first()
        .is_some_and(|row| (0..table.names.len()).any(|column| has_image_extension(row.get_cell(column))));
    let pixels = if names_files { None } else { PixelColumns::find(table, label_column, options.shape)? };
    let may_have_paths = !matches!(pixels, Some(PixelColumns::List(_)))
        && (pixels.is_none() || !table.find_columns(PATH_COLUMNS).is_empty());
    let path = if may_have_paths { locator.find_path_column(table)? } else { None };
    Ok(match (path, pixels) {
        (Some(path), pixels) if path.has_images || pixels.is_none() => Some(ImageColumns::Path(path)),
        (_, pixels) => pixels.map(ImageColumns::Pixels),
    })
}
