//! Files that store all their images in one array. Each format's reader returns arrays, which `variables`, `images`
//! and `labels` interpret for all formats.

pub(crate) mod idx;
pub(crate) mod in_memory;
pub(crate) mod mat;
pub(crate) mod names;
pub(crate) mod npz;
pub(crate) mod rows;

mod array;
mod axes;
mod images;
mod labels;
mod variables;
