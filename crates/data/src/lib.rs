//! Reads labelled grey or colour images from directories, manifests and array files, and splits them.
//!
//! [`Source::open`] recognises a path and lists its contents without decoding any image.
//! [`Listing::load`] then decodes on all cores, and keeps only the resized bytes. They are grey, unless
//! [`Listing::set_channel_mode`] selects colour. [`boxes`] reads object-detection annotations.
//!
//! | Feature, on by default | Effect |
//! |---|---|
//! | `codecs` | Decodes image files. Without it they are listed, and are unreadable; arrays are read as usual |
//! | `download` | Adds the module `fetch`. Implies `codecs` |
//! | `sample` | Embeds `sample:digits` |
//!
//! ```
//! # #[cfg(feature = "sample")] {
//! use pyranet_data::{Options, Size, Source};
//!
//! let source = Source::open("sample:digits", &Options::default())?;
//! let (digits, unreadable) = source.train.load(Size::new(14, 14), &|| ())?;
//! assert_eq!((digits.images.len(), digits.classes.len(), unreadable.len()), (6000, 10, 0));
//! # }
//! # Ok::<(), pyranet_data::Error>(())
//! ```

mod aliases;
mod array_file;
mod arrays;
pub mod boxes;
mod channel_mode;
mod class_names;
mod compression;
mod dataset;
mod decode;
mod decoded_image;
mod directory;
mod error;
#[cfg(feature = "download")]
pub mod fetch;
mod file_format;
mod file_loader;
mod formula;
mod image_reader;
mod label_pattern;
mod label_values;
mod labels;
mod layout;
mod leakage;
mod levels;
pub mod limits;
mod listing;
mod manifest;
mod manifest_writer;
mod merge;
mod npz_writer;
mod options;
mod panics;
mod patches;
mod pixel_buffer;
mod range_scope;
mod region;
mod sample;
mod shape;
mod source;
pub mod split;
mod split_kind;
mod split_name;
mod tree;
mod value_range;
mod words;

pub use arrays::in_memory::{ArrayView, ImageBatch, NumberKind};
pub use channel_mode::ChannelMode;
pub use class_names::{SimilarNames, find_unknown_classes, match_classes};
pub use dataset::{Dataset, Origins};
pub use decode::{read_image, read_image_as};
pub use decoded_image::DecodedImage;
pub use error::Error;
pub use formula::escape_formula;
pub use image_reader::ImageReader;
pub use leakage::{Overlap, OverlapError, Splits};
pub use listing::{Listing, LoadedImages};
pub use options::{BoxUnits, Options, spell_settings};
pub use panics::is_decoding;
pub use patches::PatchRule;
pub use pyranet_kernels::{
    Size,
    image::{Channels, ImageView, Images, SampleType, ValueRange},
};
pub use shape::{AxisPosition, ChannelOrder, Shape};
pub use source::Source;
pub use value_range::{AppliedRange, RangeOrigin, ValueRanges};
