//! The two loss functions, and the sensitivities of the output layer.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::{
    ActivationFunction, OutputEncoding, Real, ShapeError, ensure_shape,
    simd::{Isa, Stored, Wide},
};

/// The function that training minimises.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    strum::VariantArray,
)]
pub enum Loss {
    /// Equation 7: the mean over images and outputs, with targets +1 and −1. A single output
    /// represents two classes, and +1 is the second.
    #[serde(rename = "mse")]
    #[strum(serialize = "mse")]
    MeanSquare,
    /// Equation 10 as a mean over images, on the softmax (equation 11) of the outputs.
    #[serde(rename = "ce")]
    #[strum(serialize = "ce")]
    CrossEntropy,
}

impl Loss {
    /// The fewest outputs with which this loss can train `class_count` classes. A softmax needs one for each class.
    pub fn count_min_outputs(self, class_count: usize) -> usize {
        match self {
            Self::MeanSquare => OutputEncoding::for_classes(class_count).count_outputs(),
            Self::CrossEntropy => class_count,
        }
    }

    /// Checks that this loss can train `output_count` outputs on `class_count` classes.
    pub fn check_outputs(self, output_count: usize, class_count: usize) -> Result<(), ShapeError> {
        ensure_shape!(
            class_count >= 2 && [class_count, self.count_min_outputs(class_count)].contains(&output_count),
            "{output_count} outputs cannot represent {class_count} classes with the loss `{self}`"
        );
        Ok(())
    }
}

/// A network's loss and misclassification rate on a set of images.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The mean loss, weighted by class.
    pub loss: f64,
    /// The fraction of misclassified images, weighted by class.
    pub misclassified: f64,
}

impl Add for Score {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { loss: self.loss + other.loss, misclassified: self.misclassified + other.misclassified }
    }
}

/// The label and weight of the image in each lane.
#[derive(Clone, Copy)]
pub(crate) struct Targets<I: Isa, const N: usize> {
    pub isa: I,
    pub loss: Loss,
    /// The share of a cross-entropy target that is spread over all classes.
    pub label_smoothing: f64,
    /// The activation of the output layer.
    pub activation: ActivationFunction,
    pub label: Wide<I, N>,
    /// The image's weight in the mean; zero in unused lanes.
    pub weight: Wide<I, N>,
}

impl<I: Isa, const N: usize> Targets<I, N> {
    /// 1 where output `index` of `count` should be high, and 0 elsewhere.
    #[inline(always)]
    fn get_target(&self, index: usize, count: usize) -> Wide<I, N> {
        let class = OutputEncoding::new(count).get_class(index) as f64;
        let distance = self.label - self.label.constant(class);
        let one = distance.constant(1.0);
        (one - distance * distance).where_positive(one)
    }

    /// The largest output, and the logarithm of equation 11's denominator after it is subtracted.
    #[inline(always)]
    fn compute_softmax_terms(&self, outputs: &[Stored<I::T, N>]) -> (Wide<I, N>, Wide<I, N>) {
        let mut largest = Wide::load(self.isa, &outputs[0]);
        for output in outputs {
            largest = largest.max(Wide::load(self.isa, output));
        }
        let mut sum = Wide::zero(self.isa);
        for output in outputs {
            sum = sum + (Wide::load(self.isa, output) - largest).exp();
        }
        (largest, sum.ln())
    }

    #[inline(always)]
    fn misclassified(&self, outputs: &[Stored<I::T, N>]) -> I::T {
        let zero = Wide::zero(self.isa);
        let mut is_misclassified = zero;
        if OutputEncoding::new(outputs.len()).is_single_output() {
            let predicted = Wide::load(self.isa, &outputs[0]).where_positive(zero.constant(1.0));
            is_misclassified = (predicted - self.label) * (predicted - self.label);
        } else {
            let mut best = zero.constant(f64::NEG_INFINITY);
            for (index, output) in outputs.iter().enumerate() {
                let output = Wide::load(self.isa, output);
                let is_other_class = zero.constant(1.0) - self.get_target(index, outputs.len());
                is_misclassified = is_misclassified + (output - best).where_positive(is_other_class - is_misclassified);
                best = best.max(output);
            }
        }
        is_misclassified.dot(self.weight)
    }

    /// Scores `outputs`, and replaces them with their sensitivities (equations 14 and 15).
    #[inline(always)]
    pub fn score(&self, outputs: &mut [Stored<I::T, N>]) -> Score {
        let misclassified = self.misclassified(outputs).wide();
        let count = outputs.len();
        let mut loss = Wide::zero(self.isa);
        match self.loss {
            Loss::MeanSquare => {
                let mean = loss.constant(1.0 / count as f64);
                let (two, minus_one) = (loss.constant(2.0), loss.constant(-1.0));
                for (index, stored) in outputs.iter_mut().enumerate() {
                    let y = Wide::load(self.isa, stored);
                    let e = y - self.get_target(index, count).mul_add(two, minus_one);
                    loss = e.mul_add(e * mean, loss);
                    self.activation.chain(y, two * mean * e * self.weight).store(stored);
                }
            }
            Loss::CrossEntropy => {
                let (largest, log_sum) = self.compute_softmax_terms(outputs);
                let own_share = loss.constant(1.0 - self.label_smoothing);
                let spread_share = loss.constant(self.label_smoothing / count as f64);
                for (index, stored) in outputs.iter_mut().enumerate() {
                    let (y, d) =
                        (Wide::load(self.isa, stored), self.get_target(index, count).mul_add(own_share, spread_share));
                    let log_p = y - largest - log_sum;
                    loss = loss - d * log_p;
                    self.activation.chain(y, (log_p.exp() - d) * self.weight).store(stored);
                }
            }
        }
        Score { loss: loss.dot(self.weight).wide(), misclassified }
    }

    /// Replaces `outputs` with the sensitivities of equation 28 for output `q`, scaled so that JᵀJ
    /// is the Gauss-Newton matrix of the loss.
    ///
    /// For cross-entropy this uses diag p − ppᵀ = Σ p(q)·(1(q) − p)(1(q) − p)ᵀ.
    #[cfg(feature = "faer")]
    #[inline(always)]
    pub fn seed_jacobian(&self, outputs: &mut [Stored<I::T, N>], q: usize) {
        let zero = Wide::zero(self.isa);
        let (largest, log_sum) = self.compute_softmax_terms(outputs);
        let curvature = match self.loss {
            Loss::MeanSquare => zero.constant(2.0 / outputs.len() as f64),
            Loss::CrossEntropy => (Wide::load(self.isa, &outputs[q]) - largest - log_sum).exp(),
        };
        let scale = (curvature * self.weight).sqrt();
        for (index, stored) in outputs.iter_mut().enumerate() {
            let y = Wide::load(self.isa, stored);
            let mut direction = zero.constant(if index == q { 1.0 } else { 0.0 });
            if self.loss == Loss::CrossEntropy {
                direction = direction - (y - largest - log_sum).exp();
            }
            self.activation.chain(y, scale * direction).store(stored);
        }
    }
}
