//! Finding a manifest's crop boxes and eye coordinates.

use itertools::{Itertools, iproduct};

use super::table::{Row, Table};
use crate::{
    BoxUnits,
    aliases::{
        BOX_PREFIXES, CENTRE_COLUMNS, CORNER_COLUMNS, EXTENT_COLUMNS, EYE_COLUMNS, IMAGE_SIZE_COLUMNS, ORIGIN_COLUMNS,
    },
    error::{ParseError, ensure},
    options::Setting,
    region::Region,
};

/// What the four numbers of a box are.
#[derive(Clone, Copy)]
enum BoxFormat {
    /// Left, top, right and bottom.
    Corners,
    /// Left, top, width and height.
    Origin,
    /// The centre's x and y, width and height.
    Centre,
}

#[derive(Default)]
pub(super) struct RegionColumns {
    crop_box: Option<(BoxFormat, [usize; 4])>,
    eyes: Option<[usize; 4]>,
    /// The width and height of the image that the box was drawn on.
    image_size: Option<[usize; 2]>,
}

/// The first of `name_sets` that is complete among the columns that are `is_free`, with one of `prefixes`.
fn find_column_set<const N: usize>(
    table: &Table,
    prefixes: &[&str],
    name_sets: &[[&str; N]],
    is_free: impl Fn(usize) -> bool,
) -> Option<[usize; N]> {
    iproduct!(prefixes, name_sets).find_map(|(prefix, names)| {
        let find_column = |name: &&str| table.names.iter().position(|column| column.strip_prefix(prefix) == Some(name));
        names.iter().filter_map(find_column).filter(|&column| is_free(column)).collect_array()
    })
}

impl RegionColumns {
    /// `used_columns` have other roles, as `x` and `y` have among the one-hot columns of an alphabet.
    pub fn find(table: &Table, used_columns: &[usize]) -> Result<Self, ParseError> {
        let is_free = |column| !used_columns.contains(&column);
        let find_pair = |name_sets| find_column_set(table, BOX_PREFIXES, name_sets, is_free);
        let find_with_extent = |format, name_sets| {
            let ([x, y], [width, height]) = (find_pair(name_sets)?, find_pair(EXTENT_COLUMNS)?);
            Some((format, [x, y, width, height]))
        };
        let has_any = |names: &[&str]| table.find_columns(names).into_iter().any(is_free);
        ensure!(
            !has_any(&["x3"]) || !has_any(&["x1"]),
            "the columns x1, x2 and x3 are a polygon or landmarks; give a crop box as two corners"
        );
        let crop_box = (find_column_set(table, BOX_PREFIXES, CORNER_COLUMNS, is_free)
            .map(|columns| (BoxFormat::Corners, columns)))
        .or_else(|| find_with_extent(BoxFormat::Origin, ORIGIN_COLUMNS))
        .or_else(|| find_with_extent(BoxFormat::Centre, CENTRE_COLUMNS));
        // `width` and `height` alone describe the whole image, so only a position requires a complete box.
        ensure!(
            crop_box.is_some() || !has_any(ORIGIN_COLUMNS.as_flattened()),
            "a crop box needs all of the columns x, y, width and height, or xmin, ymin, xmax and ymax; if one of them has the labels, set {}",
            Setting::LABEL_COLUMN
        );
        let eyes = find_column_set(table, &[""], &[EYE_COLUMNS], is_free);
        ensure!(
            eyes.is_some() || !has_any(&EYE_COLUMNS),
            "eyes need all of the columns left_eye_x, left_eye_y, right_eye_x and right_eye_y"
        );
        let is_outside_box = |column| is_free(column) && crop_box.is_none_or(|(_, columns)| !columns.contains(&column));
        Ok(Self { crop_box, eyes, image_size: find_column_set(table, &[""], IMAGE_SIZE_COLUMNS, is_outside_box) })
    }

    pub fn list_columns(&self) -> Vec<usize> {
        let quadruples = [self.crop_box.map(|(_, columns)| columns), self.eyes];
        quadruples.into_iter().flatten().flatten().chain(self.image_size.into_iter().flatten()).collect()
    }

    pub fn has_box(&self) -> bool {
        self.crop_box.is_some()
    }

    pub fn describe_box(&self, table: &Table) -> Option<String> {
        let (format, columns) = self.crop_box?;
        let meaning = match format {
            BoxFormat::Corners => "left, top, right and bottom",
            BoxFormat::Origin => "left, top, width and height",
            BoxFormat::Centre => "centre, width and height",
        };
        Some(format!("the columns {} are a crop box's {meaning}", table.quote_titles(columns)))
    }

    /// The width and height that `row` declares for its image.
    pub fn parse_image_size(&self, row: &Row) -> Option<[f64; 2]> {
        parse_numbers(row, self.image_size?).ok()?
    }

    /// The left, top, width and height of the row's box, which may be empty or inverted.
    pub fn parse_box(&self, row: &Row) -> Result<Option<[f64; 4]>, ParseError> {
        let Some((format, columns)) = self.crop_box else { return Ok(None) };
        let Some([x, y, third, fourth]) = parse_numbers(row, columns)? else { return Ok(None) };
        Ok(Some(match format {
            BoxFormat::Corners => [x, y, third - x, fourth - y],
            BoxFormat::Origin => [x, y, third, fourth],
            BoxFormat::Centre => [x - third / 2.0, y - fourth / 2.0, third, fourth],
        }))
    }

    /// The row's eyes if it has them, and otherwise its box, in `units`.
    pub fn parse_region(&self, row: &Row, units: Option<BoxUnits>) -> Result<Option<Region>, ParseError> {
        if let Some(eyes @ [x1, y1, x2, y2]) =
            self.eyes.map(|columns| parse_numbers(row, columns)).transpose()?.flatten()
        {
            ensure!(
                (x2 - x1).hypot(y2 - y1) >= 2.0,
                "the eyes are under 2 pixels apart; give them in pixels, or leave the cells empty"
            );
            return Ok(Some(Region::Eyes(eyes)));
        }
        let Some(crop_box @ [_, _, width, height]) = self.parse_box(row)? else { return Ok(None) };
        ensure!(width.min(height) > 0.0, "the crop box is {width} wide and {height} high, and both must be above 0");
        let is_in_pixels = matches!(units, None | Some(BoxUnits::Pixels));
        ensure!(
            !is_in_pixels || (width.min(height) >= 1.0 && width.max(height) > 1.0),
            "the crop box is too small; give it in pixels, or set {}",
            Setting::BOX_UNITS
        );
        Ok(Some(Region::Box(crop_box)))
    }
}

/// The numbers in `columns`; `None` if all are empty.
fn parse_numbers<const N: usize>(row: &Row, columns: [usize; N]) -> Result<Option<[f64; N]>, ParseError> {
    if columns.iter().all(|&column| row.get_cell(column).is_empty()) {
        return Ok(None);
    }
    let mut numbers = [0.0; N];
    for (number, column) in numbers.iter_mut().zip(columns) {
        *number = row.parse_number(column)?;
    }
    Ok(Some(numbers))
}
