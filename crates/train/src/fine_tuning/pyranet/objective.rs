//! The objective of feature replay: the loss on the new images plus distillation on replayed feature vectors.

use pyranet_kernels::{
    Score, ShapeError, ensure_shape,
    image::{AugmentedSample, Examples},
};
use pyranet_models::{Architecture, FeatureStatistics, Model, ModelParts, strongest_class};
use rand::SeedableRng;

use super::{extractor::LowerLayers, head::DenseHead, logit_loss::LogitLoss};
use crate::{
    Generator, Objective,
    fine_tuning::{
        features::{FeatureExtractor, choose_batch_size},
        gaussians::ClassGaussians,
        run::FineTuningRun,
    },
    trainers::AdamW,
};

/// Feature vectors replayed beside a mini-batch, and beside the whole training set.
const MINI_BATCH_REPLAY_COUNT: usize = 64;
const FULL_BATCH_REPLAY_COUNT: usize = 1024;

/// AdamW with the settings of `model`'s feature replay. Its batch size is [`ReplayObjective::BATCH_SIZE`].
pub fn create_replay_trainer(model: &Model) -> AdamW {
    let model = model.as_parts();
    let is_logistic = matches!(&model.architecture, Architecture::PyraNet(architecture)
        if LogitLoss::new(architecture.output_activation, model.loss) == LogitLoss::Logistic);
    let mut trainer = AdamW::default();
    // Networks with tanh outputs have weights about ten times as large.
    trainer.rate = if is_logistic { 0.02 } else { 0.003 };
    trainer.warmup_share = 0.05;
    trainer.weight_decay = 0.0;
    trainer
}

impl FineTuningRun<'_> {
    /// The objective of a PyraNet's feature replay. `step` is the number of mini-batches that a resumed run has taken.
    pub fn create_objective(&self, examples: Examples, seed: u64, step: u64) -> Result<ReplayObjective, ShapeError> {
        let statistics =
            self.statistics.as_ref().ok_or_else(|| ShapeError("the model has no feature statistics".into()))?;
        ReplayObjective::new(&self.initial_model, statistics, examples, seed, step)
    }
}

/// The objective of a PyraNet's dense layers. The layers below them get no gradient.
///
/// If only the output layer trains, the logits of the classes that the data lacks share their mean derivative. Their
/// weights then move together, which preserves their order even for images that the Gaussians describe badly.
pub struct ReplayObjective {
    examples: Examples,
    extractor: LowerLayers,
    head: DenseHead,
    gaussians: ClassGaussians,
    loss: LogitLoss,
    teacher_parameters: Vec<f32>,
    /// Classes in the data over classes in the model, so that a class weighs the same in both terms.
    image_weight: f64,
    /// The classes whose logits share their derivative.
    tied_classes: Vec<usize>,
    seed: u64,
    step: u64,
}

impl ReplayObjective {
    /// The images of a mini-batch.
    pub const BATCH_SIZE: usize = 64;
    /// A run with mini-batches takes at least this many epochs.
    pub const MIN_EPOCH_COUNT: usize = 3;
    /// A run with mini-batches takes at least this many steps.
    pub const MIN_STEP_COUNT: usize = 300;

    /// `model` is the teacher. It has an output for each class, and `statistics` describes its first classes.
    ///
    /// The replayed vectors are a function of `seed` and the number of mini-batches so far, which starts at `step`.
    fn new(
        model: &ModelParts,
        statistics: &FeatureStatistics,
        examples: Examples,
        seed: u64,
        step: u64,
    ) -> Result<Self, ShapeError> {
        let Architecture::PyraNet(architecture) = &model.architecture else {
            return Err(ShapeError("feature replay trains only a PyraNet".into()));
        };
        ensure_shape!(
            (examples.images().size(), examples.classes()) == (architecture.input, architecture.outputs),
            "the examples have size {} and {} classes, expected {} and {}",
            examples.images().size(),
            examples.classes(),
            architecture.input,
            architecture.outputs
        );
        let mut data_classes = examples.labels().to_vec();
        data_classes.sort_unstable();
        data_classes.dedup();
        // With a hidden layer, tying guarantees nothing and hinders learning.
        let trains_one_layer = statistics.layer_index == architecture.layers.len() + architecture.hidden.len();
        let is_tied = |class: &usize| trains_one_layer && data_classes.binary_search(class).is_err();
        let tied_classes = (0..architecture.outputs).filter(is_tied).collect();
        Ok(Self {
            extractor: LowerLayers::new(architecture, &model.parameters, model.normalization, statistics.layer_index)?,
            head: DenseHead::new(architecture, statistics.layer_index)?,
            gaussians: ClassGaussians::new(statistics),
            loss: LogitLoss::new(architecture.output_activation, model.loss),
            teacher_parameters: model.parameters.clone(),
            image_weight: data_classes.len() as f64 / examples.classes() as f64,
            tied_classes,
            examples,
            seed,
            step,
        })
    }

    /// Sums the loss that `compare` gives each row, which also writes the gradient by that row's logits.
    fn accumulate_rows(
        &self,
        parameters: &[f32],
        features: &[f32],
        gradient: Option<&mut [f32]>,
        mut compare: impl FnMut(usize, &[f32], &mut [f32]) -> Score,
    ) -> Score {
        let outputs = self.head.forward(parameters, features);
        let (logits, output_count) = (&outputs[outputs.len() - 1], self.head.output_count);
        let (mut logit_gradient, mut score) = (vec![0.0; logits.len()], Score::default());
        for (row, derivatives) in logit_gradient.chunks_exact_mut(output_count).enumerate() {
            score = score + compare(row, &logits[row * output_count..][..output_count], derivatives);
            let tied_sum: f32 = self.tied_classes.iter().map(|&class| derivatives[class]).sum();
            for &class in &self.tied_classes {
                derivatives[class] = tied_sum / self.tied_classes.len() as f32;
            }
        }
        if let Some(gradient) = gradient {
            self.head.backward(parameters, features, &outputs, logit_gradient, gradient);
        }
        score
    }

    fn score_images(&self, parameters: &[f32], draws: &[AugmentedSample], mut gradient: Option<&mut [f32]>) -> Score {
        let mut score = Score::default();
        for batch in draws.chunks(self.extractor.get_batch_size()) {
            let compare = |row: usize, logits: &[f32], derivatives: &mut [f32]| {
                let label = self.examples.labels()[batch[row].index];
                let weight = self.examples.weight(batch[row].index) / draws.len() as f64;
                let loss = self.loss.compare_with_label(logits, label, derivatives);
                derivatives.iter_mut().for_each(|value| *value *= (weight * self.image_weight) as f32);
                let misclassified = if strongest_class(logits).0 == label { 0.0 } else { weight };
                Score { loss: loss * weight * self.image_weight, misclassified }
            };
            let features = self.extractor.extract_from_samples(&self.examples, batch);
            score = score + self.accumulate_rows(parameters, &features, gradient.as_deref_mut(), compare);
        }
        score
    }

    fn score_replay(&self, parameters: &[f32], count: usize, stream: u64, mut gradient: Option<&mut [f32]>) -> Score {
        let mut generator = Generator::seed_from_u64(self.seed.rotate_left(32) ^ stream);
        let (output_count, old_class_count) = (self.head.output_count, self.gaussians.count_classes());
        let mut score = Score::default();
        let batch_size = choose_batch_size(self.gaussians.count_features().max(output_count));
        for labels in self.gaussians.draw_labels(count, &mut generator).chunks(batch_size) {
            let features = self.gaussians.draw_features(labels, 1.0, &mut generator);
            let teacher_logits = self.head.compute_logits(&self.teacher_parameters, &features);
            let compare = |row: usize, logits: &[f32], derivatives: &mut [f32]| {
                let teacher_logits = &teacher_logits[row * output_count..][..old_class_count];
                let loss = self.loss.compare_with_teacher(logits, teacher_logits, derivatives);
                derivatives.iter_mut().for_each(|value| *value /= count as f32);
                Score { loss: loss / count as f64, misclassified: 0.0 }
            };
            score = score + self.accumulate_rows(parameters, &features, gradient.as_deref_mut(), compare);
        }
        score
    }
}

impl Objective for ReplayObjective {
    fn get_example_count(&self) -> usize {
        self.examples.labels().len()
    }

    fn evaluate(
        &mut self,
        parameters: &[f32],
        batch: Option<&[AugmentedSample]>,
        mut gradient: Option<&mut [f32]>,
    ) -> Score {
        if let Some(gradient) = &mut gradient {
            gradient.fill(0.0);
        }
        let Some(batch) = batch else {
            // Stream 0 every time: a line search needs a fixed function.
            let draws: Vec<_> = (0..self.get_example_count()).map(AugmentedSample::plain).collect();
            return self.score_images(parameters, &draws, gradient.as_deref_mut())
                + self.score_replay(parameters, FULL_BATCH_REPLAY_COUNT, 0, gradient);
        };
        self.step += 1;
        self.score_images(parameters, batch, gradient.as_deref_mut())
            + self.score_replay(parameters, MINI_BATCH_REPLAY_COUNT, self.step, gradient)
    }
}
