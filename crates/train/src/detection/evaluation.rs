//! Scoring a detector on labelled image files.

use itertools::Itertools;
use pyranet_data::{
    boxes::{BoxSource, BoxedImage},
    match_classes,
};
use pyranet_models::{DetectionOptions, Detector};

use super::{
    data::{DetectionData, ObjectSource, select_test_images},
    loading::list_boxed_images,
    matching::{DetectionScores, MatchedImage},
    scene::Object,
};
use crate::{
    run::{DataRole, Event, TrainingError, TrainingObserver, Warning},
    whole_images::map_whole_images,
};

/// Average precision is over every candidate.
pub(super) const ALL_CANDIDATES: DetectionOptions = DetectionOptions { threshold: 0.0, min_size: None };

/// Scores `detector` on the test split of `data`, or else on its validation split, or else on all of it.
pub fn evaluate_detector(
    detector: &Detector,
    data: &DetectionData,
    observer: &mut dyn TrainingObserver,
) -> Result<DetectionScores, TrainingError> {
    match &data.objects {
        ObjectSource::Boxes(source) => {
            source.notes.iter().for_each(|note| observer.on_warning(&Warning::SourceNote(note.clone())));
            TestImages::new(source, select_test_images(source), data).score_detector(detector, observer)
        }
        ObjectSource::Crops(source) => Err(TrainingError::NoBoxes(source.train.name().into())),
    }
}

/// Labelled image files, and how they are read.
pub(super) struct TestImages {
    /// The images are its test split.
    source: BoxSource,
    max_value: Option<f64>,
    skips_unreadable: bool,
}

impl TestImages {
    pub fn new(source: &BoxSource, images: &[BoxedImage], data: &DetectionData) -> Self {
        let source = BoxSource { test: images.to_vec(), ..source.clone() };
        Self { source, max_value: data.options.max_value, skips_unreadable: data.skips_unreadable }
    }

    /// The index among `known_classes` of each class of the data.
    pub fn match_classes(&self, known_classes: &[String]) -> Result<Vec<Option<usize>>, TrainingError> {
        let classes = &self.source.classes;
        // A manifest without labels has one class, whose name says nothing.
        if classes.len() <= 1 && known_classes.len() == 1 && (classes == &["object"] || known_classes == ["object"]) {
            return Ok(vec![Some(0)]);
        }
        let indices = match_classes(classes, known_classes);
        if !indices.is_empty() && indices.iter().all(Option::is_none) {
            return Err(TrainingError::UnknownClasses {
                name: self.source.name.display().to_string(),
                unknown_classes: classes.clone(),
                known_classes: known_classes.to_vec(),
            });
        }
        Ok(indices)
    }

    pub fn score_detector(
        &self,
        detector: &Detector,
        observer: &mut dyn TrainingObserver,
    ) -> Result<DetectionScores, TrainingError> {
        let BoxSource { name, description, classes, test: images, .. } = &self.source;
        let class_indices = self.match_classes(detector.get_classes())?;
        let unknown_classes = classes.iter().zip(&class_indices).filter(|(_, index)| index.is_none());
        let unknown_classes = unknown_classes.map(|(class, _)| class.clone()).collect_vec();
        if !unknown_classes.is_empty() {
            observer.on_warning(&Warning::ClassesNotScored(unknown_classes));
        }
        let mut listing = list_boxed_images(name, images);
        listing.set_channel_mode(detector.as_parts().channels.into());
        listing.set_max_value(self.max_value);
        listing.set_model_ranges(&detector.as_parts().value_ranges, false);
        let matched = map_whole_images(listing, self.skips_unreadable, observer, |index, image| {
            let BoxedImage { path, boxes } = &images[index];
            let objects =
                boxes.iter().filter_map(|found| Some(Object { class: class_indices[found.class]?, ..found.into() }));
            let detections = detector.detect(image.as_view()?, &ALL_CANDIDATES)?;
            Ok(MatchedImage::new(path.display().to_string(), objects.collect(), &detections))
        })?;
        let matched = matched.results.into_iter().map(|(_, image)| image).collect_vec();
        let scores = DetectionScores::new(detector.get_classes(), &matched);
        let (image_count, object_count) = (matched.len(), scores.evaluation.objects.iter().sum());
        observer.on_event(&Event::ObjectsLoaded { role: DataRole::Test, name, description, image_count, object_count });
        Ok(scores)
    }
}
