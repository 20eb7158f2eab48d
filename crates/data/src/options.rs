//! The options of the readers, and their names in messages.

use std::fmt;

use crate::shape::Shape;

/// How to read a source.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Options {
    /// The layout of the images in an array, if its rows are flat or its axes are ambiguous.
    pub shape: Option<Shape>,
    /// The pixel value that means white. Larger ones are clipped. It does not apply to files that cannot hold it.
    pub max_value: Option<f64>,
    /// Glob patterns. If there are any, only files that match one are read.
    pub include: Vec<String>,
    /// A regular expression whose first group, in an image's file name, is its class. A pattern that has a `/` and
    /// does not match the name is matched against the whole path.
    pub label_pattern: Option<String>,
    /// The name of the manifest column that has the labels, or its number from 1; or the name of the array that has them.
    pub label_column: Option<String>,
    /// Labels that mean "no label". The empty string declares that all others, such as `NA`, are classes.
    pub unlabelled: Vec<String>,
    /// The unit of a manifest's boxes. By default it is pixels, and boxes that seem to have another are refused.
    pub box_units: Option<BoxUnits>,
    /// The classes of the model that the data is for, if there is one. They tell a lone class directory from a
    /// directory that only wraps the classes.
    pub known_classes: Vec<String>,
}

/// The unit of the coordinates of a crop box.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum BoxUnits {
    /// Pixels of the upright image.
    Pixels,
    /// Hundredths of the image's width and height.
    Percent,
    /// Fractions of the image's width and height.
    Fraction,
}

/// An option that a message names. It displays as ``option `key` ``, which [`spell_settings`] replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Setting(&'static str);

impl Setting {
    pub const BOX_UNITS: Self = Self("box-units");
    pub const INCLUDE: Self = Self("include");
    pub const LABEL_COLUMN: Self = Self("label-column");
    pub const LABEL_PATTERN: Self = Self("label-pattern");
    pub const MAX_VALUE: Self = Self("max-value");
    pub const SHAPE: Self = Self("shape");
    pub const SIZE: Self = Self("size");
    pub const UNLABELLED: Self = Self("unlabelled");

    const ALL: [Self; 8] = [
        Self::BOX_UNITS,
        Self::INCLUDE,
        Self::LABEL_COLUMN,
        Self::LABEL_PATTERN,
        Self::MAX_VALUE,
        Self::SHAPE,
        Self::SIZE,
        Self::UNLABELLED,
    ];
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "option `{}`", self.0)
    }
}

/// An error or a note of this crate, with each option that it names spelt by `name`, which is given the option's key.
///
/// ```
/// let message = pyranet_data::spell_settings("set option `label-column`", |key| format!("--{key}"));
/// assert_eq!(message, "set --label-column");
/// ```
pub fn spell_settings(message: &str, name: fn(&str) -> String) -> String {
    Setting::ALL.iter().fold(message.to_owned(), |text, setting| text.replace(&setting.to_string(), &name(setting.0)))
}
