//! The losses of feature replay, as functions of the output layer's logits.

use pyranet_kernels::{ActivationFunction, Loss};

/// The temperature T of distillation (Hinton et al., 2015).
const TEMPERATURE: f32 = 2.0;

/// The loss that matches a model's output activation, so that its outputs keep their meaning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LogitLoss {
    /// Cross-entropy of the softmax.
    Softmax,
    /// Binary cross-entropy of each tanh output. Unlike the squared error, it has a gradient at a saturated output.
    Logistic,
    /// Half the squared error of each linear output.
    Square,
}

impl LogitLoss {
    pub fn new(output_activation: ActivationFunction, loss: Loss) -> Self {
        match (output_activation, loss) {
            (ActivationFunction::Tanh | ActivationFunction::Sigmoid, _) => Self::Logistic,
            (_, Loss::CrossEntropy) => Self::Softmax,
            (_, Loss::MeanSquare) => Self::Square,
        }
    }

    /// The loss of `logits` for an image of class `label`. Writes its derivatives to `gradient`.
    pub fn compare_with_label(self, logits: &[f32], label: usize, gradient: &mut [f32]) -> f64 {
        gradient.fill(if self == Self::Softmax { 0.0 } else { -1.0 });
        gradient[label] = 1.0;
        self.compare_with_targets(logits, 1.0, gradient)
    }

    /// The distillation loss of `logits`. The classes that `teacher_logits` lacks, at the end, get the lowest target.
    pub fn compare_with_teacher(self, logits: &[f32], teacher_logits: &[f32], gradient: &mut [f32]) -> f64 {
        let (old_targets, new_targets) = gradient.split_at_mut(teacher_logits.len());
        old_targets.copy_from_slice(teacher_logits);
        new_targets.fill(-1.0);
        match self {
            Self::Softmax => {
                new_targets.fill(teacher_logits.iter().copied().fold(f32::INFINITY, f32::min));
                let log_sum = compute_log_sum_exp(gradient, TEMPERATURE);
                gradient.iter_mut().for_each(|target| *target = (*target / TEMPERATURE - log_sum).exp());
            }
            Self::Logistic => old_targets.iter_mut().for_each(|target| *target = target.tanh()),
            Self::Square => {}
        }
        self.compare_with_targets(logits, TEMPERATURE, gradient)
    }

    /// Replaces `targets` with the loss's derivatives. Only the softmax has a `temperature`, and its loss is the
    /// Kullback-Leibler divergence.
    fn compare_with_targets(self, logits: &[f32], temperature: f32, targets: &mut [f32]) -> f64 {
        let log_sum = if self == Self::Softmax { compute_log_sum_exp(logits, temperature) } else { 0.0 };
        let output_weight = (logits.len() as f32).recip();
        let mut loss = 0.0;
        for (&logit, target) in logits.iter().zip(targets) {
            let (term, derivative) = match self {
                Self::Softmax => {
                    let log_probability = logit / temperature - log_sum;
                    let divergence = if *target > 0.0 { *target * (target.ln() - log_probability) } else { 0.0 };
                    (temperature.powi(2) * divergence, temperature * (log_probability.exp() - *target))
                }
                Self::Logistic => {
                    // ln(2·cosh z) − t·z, in a form that cannot overflow.
                    let term = logit.abs() - *target * logit + (-2.0 * logit.abs()).exp().ln_1p();
                    (output_weight * term, output_weight * (logit.tanh() - *target))
                }
                Self::Square => (output_weight * (logit - *target).powi(2) / 2.0, output_weight * (logit - *target)),
            };
            loss += f64::from(term);
            *target = derivative;
        }
        loss
    }
}

fn compute_log_sum_exp(logits: &[f32], temperature: f32) -> f32 {
    let max = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max) / temperature;
    max + logits.iter().map(|logit| (logit / temperature - max).exp()).sum::<f32>().ln()
}
