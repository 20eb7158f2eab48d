//! The steps of one fine-tuning around the training loop.

use pyranet_kernels::{Loss, ShapeError};
use pyranet_models::{
    Classifier, FeatureStatistics, FineTuningMethod, Images, Model, ModelParts, OutputEncoding, ParameterLayout,
    strongest_class,
};

use super::{
    classes::{append_classes, replace_classes},
    dispatch::{get_family, get_family_mut},
    family::GuardInput,
    gaussians::ClassGaussians,
    guard::{Guard, GuardReport},
    plan::FineTuning,
    sample::ImageSample,
    statistics::{SampleMoments, estimate_statistics, merge_statistics},
};
use crate::{Generator, Segment};

/// A new class whose recall on its own training images is lower than this is reported.
const MIN_TRAINING_RECALL: f64 = 0.5;

/// What [`FineTuningRun::finish`] found.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FineTuningReport {
    /// What the guard of feature replay changed, if it ran.
    pub guard: Option<GuardReport>,
    /// The new classes of which feature replay recognises under half of the training images.
    pub unlearnt_classes: Vec<String>,
}

/// A [`FineTuning`] on one training set.
#[derive(Debug)]
pub struct FineTuningRun<'a> {
    pub(super) plan: &'a FineTuning,
    /// The source with the plan's classes. A Neocognitron's new classes have no planes until [`Self::enrol_classes`].
    pub initial_model: ModelParts,
    sample: ImageSample,
    /// Those of the old classes.
    pub(super) statistics: Option<FeatureStatistics>,
    pub(super) has_epochs: bool,
}

impl<'a> FineTuningRun<'a> {
    /// Starts a run on `images`, whose `labels` are indices into the plan's classes. `has_epochs` is whether it trains
    /// for at least one epoch.
    pub fn new(
        plan: &'a FineTuning,
        images: &Images,
        labels: &[usize],
        loss: Loss,
        has_epochs: bool,
        generator: &mut Generator,
    ) -> Result<Self, ShapeError> {
        let sample = ImageSample::new(images, labels, &plan.classes)?;
        let mut model = ModelParts { loss, ..plan.source.as_parts().clone() };
        let mut statistics = model.statistics.take();
        if plan.method == FineTuningMethod::FeatureReplay && statistics.is_none() && plan.absent_classes.is_empty() {
            statistics = Some(estimate_statistics(&plan.source, &sample.truncate_classes(model.classes.len()))?);
        }
        if plan.method == FineTuningMethod::ReplaceClasses {
            replace_classes(&mut model, &plan.classes, generator)?;
        } else {
            if plan.method == FineTuningMethod::FeatureReplay || loss == Loss::CrossEntropy {
                get_family_mut(&mut model.architecture)?.split_single_output(&mut model.parameters)?;
            }
            append_classes(&mut model, &plan.new_classes)?;
        }
        if let Some(hashes) = &mut model.training_images {
            hashes.insert_all(&select_learnt_images(images, labels, plan, has_epochs));
        }
        Ok(Self { plan, initial_model: model, sample, statistics, has_epochs })
    }

    /// Freezes what must not change among `segments`, which are those of the network after enrolment. Returns whether
    /// anything is left to train. If not, `segments` is unchanged and the loop must run no epoch.
    pub fn freeze_segments(&self, segments: &mut Vec<Segment>) -> Result<bool, ShapeError> {
        if self.plan.method != FineTuningMethod::FeatureReplay {
            return Ok(true);
        }
        let source = &self.plan.source;
        if !get_family(source.get_architecture())?.freeze_old_outputs(segments)? {
            return Ok(false);
        }
        let lower_layers = self.plan.list_lower_layers()?;
        for segment in segments {
            segment.frozen |= lower_layers.contains(&segment.tensor.layer());
        }
        Ok(true)
    }

    /// Whether the run minimises [`Self::create_objective`], and not the network's own loss.
    pub fn has_objective(&self) -> bool {
        self.plan.method == FineTuningMethod::FeatureReplay && !self.plan.enrols_classes()
    }

    /// Completes `model`, which is the initial model after enrolment and training.
    ///
    /// Its statistics are `None` if its features have changed and the data lacks a class.
    pub fn finish(mut self, model: &mut ModelParts) -> Result<FineTuningReport, ShapeError> {
        let layout = model.validate()?;
        let mut report = FineTuningReport::default();
        let is_feature_replay = self.plan.method == FineTuningMethod::FeatureReplay;
        let covers_all_classes = self.sample.list_classes().len() == model.classes.len();
        if !is_feature_replay && covers_all_classes {
            model.statistics = Some(estimate_statistics(&Model::from_parts(model.clone())?, &self.sample)?);
            return Ok(report);
        }
        if self.has_changed_features(&layout, &model.parameters)? {
            return Ok(report);
        }

        let layer_index = self.plan.get_statistics_layer()?;
        let moments = SampleMoments::new(model, layer_index, &self.sample)?;
        if is_feature_replay {
            report.guard = self.apply_guard(model, layer_index, &moments)?;
            if OutputEncoding::new(self.plan.source.get_architecture().outputs()).is_single_output() {
                get_family_mut(&mut model.architecture)?.join_two_outputs(&mut model.parameters)?;
            }
            report.unlearnt_classes = self.find_unlearnt_classes(model)?;
        }
        if let Some(statistics) = &mut self.statistics {
            merge_statistics(statistics, model, &self.sample, &moments);
            if let Some(guard) = report.guard {
                statistics.accuracy_loss = (statistics.accuracy_loss + guard.accuracy_loss).clamp(0.0, 1.0);
                let count = statistics.fine_tuning_counts.entry(self.sample.checksum).or_default();
                *count = count.saturating_add(u32::from(self.has_epochs));
            }
        }
        model.statistics = self.statistics;
        Ok(report)
    }

    /// Whether any tensor below the layer that the statistics describe differs from the source's.
    fn has_changed_features(&self, layout: &ParameterLayout, parameters: &[f32]) -> Result<bool, ShapeError> {
        let lower_layers = self.plan.list_lower_layers()?;
        let mut lower_tensors = layout.iter().filter(|(tensor, _)| lower_layers.contains(&tensor.layer()));
        Ok(lower_tensors.any(|(tensor, range)| self.plan.source.get_tensor(&tensor.name) != parameters.get(range)))
    }

    fn apply_guard(
        &self,
        model: &mut ModelParts,
        layer_index: usize,
        moments: &SampleMoments,
    ) -> Result<Option<GuardReport>, ShapeError> {
        let (source, family) = (&self.plan.source, get_family_mut(&mut model.architecture)?);
        let trained_classes = family.list_trained_classes(source, &self.sample, self.has_epochs);
        let data_means: Vec<_> = trained_classes.iter().map(|&class| moments.get_mean(class)).collect();
        let Some(first_mean) = data_means.first() else { return Ok(None) };
        let gaussians = match &self.statistics {
            Some(statistics) => ClassGaussians::new(statistics),
            None => {
                let norm = first_mean.iter().map(|value| value * value).sum::<f32>().sqrt();
                let means = family.reconstruct_means(&model.parameters, source.get_classes().len(), norm)?;
                ClassGaussians::from_means(means, moments.feature_count)
            }
        };
        let previous_loss = self.statistics.as_ref().map_or(0.0, |statistics| statistics.accuracy_loss);
        let repetition_count = self.count_repetitions();
        let guard = Guard {
            gaussians: &gaussians,
            data_classes: &trained_classes,
            data_means,
            previous_loss,
            repetition_count,
        };
        let input = GuardInput {
            source,
            initial_parameters: &self.initial_model.parameters,
            sample: &self.sample,
            layer_index,
        };
        family.apply_guard(&mut model.parameters, &guard, &input).map(Some)
    }

    /// The number of earlier fine-tunings on this data, or 0 if one of its classes has been dropped since.
    fn count_repetitions(&self) -> u32 {
        let statistics = self.statistics.as_ref().filter(|_| self.plan.new_classes.is_empty());
        statistics.and_then(|statistics| statistics.fine_tuning_counts.get(&self.sample.checksum)).copied().unwrap_or(0)
    }

    fn find_unlearnt_classes(&self, model: &ModelParts) -> Result<Vec<String>, ShapeError> {
        let classifier = Classifier::new(Model::from_parts(model.clone())?)?;
        let mut unlearnt_classes = Vec::new();
        for class in self.plan.source.get_classes().len()..model.classes.len() {
            let labels = &self.sample.labels;
            let indices: Vec<_> = (0..labels.len()).filter(|&index| labels[index] == class).collect();
            let outputs = classifier.outputs(&self.sample.images.select(&indices))?;
            let rows = outputs.chunks_exact(model.classes.len());
            let correct_count = rows.filter(|outputs| strongest_class(outputs).0 == class).count();
            if (correct_count as f64) < MIN_TRAINING_RECALL * indices.len() as f64 {
                unlearnt_classes.push(model.classes[class].clone());
            }
        }
        Ok(unlearnt_classes)
    }
}

/// Without epochs, only the images of classes that are enrolled change the network.
fn select_learnt_images(images: &Images, labels: &[usize], plan: &FineTuning, has_epochs: bool) -> Images {
    let first_label =
        if has_epochs || plan.method == FineTuningMethod::ReplaceClasses { 0 } else { plan.source.get_classes().len() };
    images.select(&(0..labels.len()).filter(|&index| labels[index] >= first_label).collect::<Vec<_>>())
}
