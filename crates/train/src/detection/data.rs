//! What a detector's run reads.

use std::path::{Path, PathBuf};

use pyranet_data::{
    Options, Source,
    boxes::{BoxSource, BoxedImage},
};

use crate::run::TrainingError;

#[derive(Debug, Clone)]
pub(super) enum ObjectSource {
    Boxes(BoxSource),
    Crops(Box<Source>),
}

/// The inputs of [`train_detector`](super::train_detector) and [`evaluate_detector`](super::evaluate_detector).
#[derive(Debug, Clone)]
pub struct DetectionData {
    pub(super) objects: ObjectSource,
    pub(super) background: Option<(PathBuf, Vec<pyranet_data::Listing>)>,
    pub(super) test: Option<BoxSource>,
    pub(super) options: Options,
    pub(super) skips_unreadable: bool,
}

impl From<BoxSource> for DetectionData {
    fn from(source: BoxSource) -> Self {
        Self::new(ObjectSource::Boxes(source), Options::default())
    }
}

/// The split of `source` to score: its test split, or else its validation split, or else all of it.
pub(super) fn select_test_images(source: &BoxSource) -> &[BoxedImage] {
    [&source.test, &source.validation].into_iter().find(|images| !images.is_empty()).unwrap_or(&source.train)
}

impl DetectionData {
    fn new(objects: ObjectSource, options: Options) -> Self {
        Self { objects, background: None, test: None, options, skips_unreadable: false }
    }

    /// Lists the boxes at `paths`. If there are none, each image is a crop of one object.
    pub fn open(paths: &[impl AsRef<Path>], options: Options) -> Result<Self, TrainingError> {
        let objects = match BoxSource::open(paths, &options)? {
            Some(source) => ObjectSource::Boxes(source),
            None => ObjectSource::Crops(Source::open_all(paths, &options)?.into()),
        };
        Ok(Self::new(objects, options))
    }

    /// Adds the photographs at `path`, which hold none of the objects.
    pub fn with_background(self, path: &Path) -> Result<Self, TrainingError> {
        let options = Options { max_value: self.options.max_value, ..Options::default() };
        let listings = Source::stream(path, &options, usize::MAX)?.collect::<Result<_, _>>()?;
        Ok(Self { background: Some((path.into(), listings)), ..self })
    }

    /// Scores the detector on the boxes at `path`, in place of the data's own test split.
    pub fn with_test(self, path: &Path) -> Result<Self, TrainingError> {
        let source = BoxSource::open(&[path], &self.options)?.ok_or_else(|| TrainingError::NoBoxes(path.into()))?;
        Ok(Self { test: Some(source), ..self })
    }

    /// Whether unreadable images are left out with a warning. By default they are an error.
    pub fn with_skip_unreadable(self, skips_unreadable: bool) -> Self {
        Self { skips_unreadable, ..self }
    }

    /// Every file that is read.
    pub fn list_files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> = match &self.objects {
            ObjectSource::Boxes(source) => source.list_files().collect(),
            ObjectSource::Crops(source) => source.list_files().collect(),
        };
        let background = self.background.iter().flat_map(|(_, listings)| listings);
        files.extend(background.flat_map(pyranet_data::Listing::list_files));
        files.extend(self.test.iter().flat_map(BoxSource::list_files));
        files.into_iter().map(Path::to_owned).collect()
    }
}
