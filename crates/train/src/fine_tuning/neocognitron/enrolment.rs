//! The planes that a fine-tuning adds to a Neocognitron's last stage.

use pyranet_kernels::ShapeError;
use pyranet_models::{Architecture, Engine, FineTuningMethod, Images, strongest_class};

use crate::{
    Error,
    fine_tuning::{features::choose_batch_size, run::FineTuningRun},
    self_organisation::{Organised, SelfOrganizer},
};

impl FineTuningRun<'_> {
    /// Grows a Neocognitron's last stage: planes for the classes that have none and, in feature replay, for the
    /// misclassified images of old classes. No existing plane changes.
    pub fn enrol_classes(&self, organizer: SelfOrganizer<'_>) -> Result<Organised, Error> {
        let Architecture::Neocognitron(mut config) = self.initial_model.architecture.clone() else {
            return Err(Error::Unsuitable("only a Neocognitron enrols classes".into()));
        };
        // A class with planes is not enrolled again, so an old class's misclassified images get a temporary label.
        let (class_count, mut labels) = (config.classes, organizer.labels.to_vec());
        let mut label_map: Vec<_> = (0..class_count).collect();
        if self.plan.method == FineTuningMethod::FeatureReplay && self.has_epochs {
            for index in self.find_misclassified(organizer.images, organizer.labels, organizer.engine)? {
                let position = label_map[class_count..].iter().position(|&label| label == labels[index]);
                let temporary_label = position.map_or(label_map.len(), |position| class_count + position);
                if position.is_none() {
                    label_map.push(labels[index]);
                }
                labels[index] = temporary_label;
            }
        }
        config.classes = label_map.len();
        let SelfOrganizer { images, engine, observer, .. } = organizer;
        let enrolled =
            SelfOrganizer { images, labels: &labels, engine, observer }.enrol(config, &self.initial_model.parameters);
        let mut enrolled = enrolled.map_err(|error| match error {
            Error::BlankClass { class } => Error::BlankClass { class: label_map[class] },
            error => error,
        })?;
        enrolled.config.classes = class_count;
        enrolled.config.labels.iter_mut().for_each(|label| *label = label_map[*label]);
        Ok(enrolled)
    }

    /// The images of old classes that the source misclassifies, except for blank ones.
    fn find_misclassified(&self, images: &Images, labels: &[usize], engine: &Engine) -> Result<Vec<usize>, ShapeError> {
        let classifier = engine.create_classifier(self.plan.source.clone())?;
        let old_class_count = self.plan.source.get_classes().len();
        let old_indices: Vec<_> = (0..labels.len()).filter(|&index| labels[index] < old_class_count).collect();
        let mut misclassified = Vec::new();
        for indices in old_indices.chunks(choose_batch_size(old_class_count)) {
            let outputs = classifier.outputs(&images.select(indices))?;
            for (outputs, &index) in outputs.chunks_exact(old_class_count).zip(indices) {
                let (predicted, cosine) = strongest_class(outputs);
                if predicted != labels[index] && cosine > 0.0 {
                    misclassified.push(index);
                }
            }
        }
        Ok(misclassified)
    }
}
