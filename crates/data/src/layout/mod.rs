//! Deciding what the files and directories of a data set mean.
//!
//! A directory is read twice: from its subdirectories, which are splits, shards, a wrapper or classes, and from its
//! manifests and array files. `reconcile` then chooses between the two readings.

mod classes;
mod data_files;
mod directories;
mod masks;
mod paths;
mod reader;
mod reconcile;
mod split_directories;

pub(crate) use data_files::list_split_arrays;
pub(crate) use reader::Reader;
