//! The embedded data sets, named `sample:NAME`.

use std::path::Path;

use crate::{Listing, Shape, error::ParseError, split_kind::PerSplit};

/// Whether `path` has the form `sample:NAME`.
pub(crate) fn is_sample(path: &Path) -> bool {
    path.to_str().is_some_and(|path| path.starts_with("sample:"))
}

#[cfg(feature = "sample")]
pub(crate) fn read_sample(path: &Path, shape: Option<Shape>) -> Result<PerSplit<Listing>, ParseError> {
    use crate::{arrays::idx::parse_listing, error::ensure, split_kind::SplitKind};

    ensure!(path == "sample:digits", "unknown sample; the only one is sample:digits");
    let train = parse_listing(
        &SplitKind::Train.qualify_path(path),
        include_bytes!("../digits/train-images.gz"),
        include_bytes!("../digits/train-labels.gz"),
        shape,
    )?;
    let test = parse_listing(
        &SplitKind::Test.qualify_path(path),
        include_bytes!("../digits/test-images.gz"),
        include_bytes!("../digits/test-labels.gz"),
        shape,
    )?;
    Ok([Some(train), None, Some(test)])
}

#[cfg(not(feature = "sample"))]
pub(crate) fn read_sample(_: &Path, _: Option<Shape>) -> Result<PerSplit<Listing>, ParseError> {
    Err("the samples require the feature `sample` of pyranet-data".into())
}
