//! Which pixels gave an image its label: Shapley values, estimated by erasing cells of the image in random order.
//! Only the network's outputs are used, so it serves every family.

use itertools::Itertools;
use pyranet_kernels::{
    Loss, ShapeError, Size,
    image::{ImageView, Images},
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::{
    classifier::{Classifier, Prediction, expand_outputs},
    error::Error,
};

/// Each grid has its own offset, and is erased in a random order and in the reverse of it.
const GRID_COUNT: usize = 32;
/// The cells along each side of a grid, before its offset cuts the outer ones.
const CELLS_PER_SIDE: usize = 10;

/// Why an image got its label.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Explanation<'a> {
    /// What [`Classifier::classify_image`] gives.
    pub prediction: Prediction<'a>,
    /// The one image that the network saw, at its size and with its channels.
    pub image: Images,
    /// What an erased pixel becomes: the median level of each channel.
    pub baseline: Vec<u8>,
    /// The most likely class, and then the runners-up.
    pub classes: Vec<ClassAttribution<'a>>,
}

impl Explanation<'_> {
    /// The most images that [`Classifier::explain_image`] classifies at a time.
    pub const MAX_BATCH_SIZE: usize = (CELLS_PER_SIDE + 1).pow(2) + 1;
}

/// How much each pixel adds to the score of one class.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ClassAttribution<'a> {
    /// The class's name.
    pub label: &'a str,
    /// From 0 to 1, as [`Prediction::confidence`] is for the most likely class.
    pub confidence: f32,
    /// The class's output, less the mean of all outputs if they go through a softmax.
    pub score: f32,
    /// The score with every pixel erased.
    pub baseline_score: f32,
    /// A value for each pixel, in row-major order. They add up to `score − baseline_score`.
    pub attributions: Vec<f32>,
}

impl Classifier {
    /// Attributes the scores of the `class_count` most likely classes to the pixels of `image`, which is resized as for
    /// [`Self::classify_image`]. It classifies several thousand copies of the image, and always gives the same result.
    pub fn explain_image(&self, image: ImageView<'_>, class_count: usize) -> Result<Explanation<'_>, Error> {
        let architecture = self.model().get_architecture();
        if architecture.as_faces().is_some() {
            return Err(ShapeError("a model of faces has no explanations".into()).into());
        }
        let (size, channels) = (architecture.input(), architecture.get_channels());
        let prediction = self.classify_image(image)?;
        let image = Images::with_channels(size, channels, image.convert(size, channels)?.into_owned())?;
        let eraser = Eraser::new(&image);

        let scores = self.compute_scores(&prediction.outputs);
        let classes = (0..scores.len()).sorted_by(|&a, &b| {
            (b == prediction.nearest).cmp(&(a == prediction.nearest)).then(scores[b].total_cmp(&scores[a]))
        });
        let classes = classes.take(class_count).collect_vec();
        let baseline_scores = self.compute_scores(&self.outputs(&eraser.create_baseline_image()?)?);
        let attributions = self.estimate_attributions(&eraser, &classes)?;
        let create_attribution = |(&class, attributions): (&usize, _)| ClassAttribution {
            label: &self.model().get_classes()[class],
            confidence: self.compute_class_confidence(&prediction, class),
            score: scores[class],
            baseline_score: baseline_scores[class],
            attributions,
        };
        let classes = classes.iter().zip(attributions).map(create_attribution).collect();
        let baseline = eraser.baseline;
        Ok(Explanation { prediction, image, baseline, classes })
    }

    /// A score for each class, from one image's `outputs`.
    fn compute_scores(&self, outputs: &[f32]) -> Vec<f32> {
        let mut scores = expand_outputs(outputs);
        let architecture = self.model().get_architecture();
        // A softmax ignores what all outputs have in common.
        if self.model().get_loss() == Loss::CrossEntropy && architecture.list_stage_planes().is_none() {
            let mean = scores.iter().sum::<f32>() / scores.len() as f32;
            scores.iter_mut().for_each(|score| *score -= mean);
        }
        scores
    }

    /// The confidence in `class`, lowered as that of the `prediction` is if it is out of distribution.
    fn compute_class_confidence(&self, prediction: &Prediction<'_>, class: usize) -> f32 {
        let (model, outputs) = (self.model(), &prediction.outputs);
        let class_outputs = expand_outputs(outputs);
        let compute_confidence = |class: usize| {
            let family = model.get_architecture().get_family();
            family
                .compute_confidence(outputs, class_outputs[class], model.get_loss(), model.get_temperature())
                .clamp(0.0, 1.0)
        };
        prediction.confidence
            * (compute_confidence(class) / compute_confidence(prediction.nearest).max(f32::MIN_POSITIVE))
    }

    /// For each of `classes`, the mean decrease of its score when a pixel's cell is erased, times the pixel's share of the cell.
    fn estimate_attributions(&self, eraser: &Eraser<'_>, classes: &[usize]) -> Result<Vec<Vec<f32>>, ShapeError> {
        let output_count = self.model().get_architecture().outputs();
        let mut attributions = vec![vec![0.0; eraser.differences.len()]; classes.len()];
        let mut generator = Xoshiro256PlusPlus::seed_from_u64(0);
        for _ in 0..GRID_COUNT {
            let mut cells = eraser.create_cells(generator.random(), generator.random());
            cells.shuffle(&mut generator);
            for _ in 0..2 {
                let outputs = self.outputs(&eraser.erase_in_order(&cells)?)?;
                let scores = outputs.chunks_exact(output_count).map(|row| self.compute_scores(row)).collect_vec();
                for (cell, [before, after]) in cells.iter().zip(scores.array_windows()) {
                    let total_difference: f32 = cell.iter().map(|&pixel| eraser.differences[pixel]).sum();
                    for (&class, attributions) in classes.iter().zip(&mut attributions) {
                        let scale = (before[class] - after[class]) / total_difference / (2 * GRID_COUNT) as f32;
                        cell.iter().for_each(|&pixel| attributions[pixel] += scale * eraser.differences[pixel]);
                    }
                }
                cells.reverse();
            }
        }
        Ok(attributions)
    }
}

/// Replaces pixels of one image with its baseline.
struct Eraser<'a> {
    image: &'a Images,
    baseline: Vec<u8>,
    /// Each pixel's distance from the baseline, summed over the channels.
    differences: Vec<f32>,
}

impl<'a> Eraser<'a> {
    fn new(image: &'a Images) -> Self {
        let channel_count = image.channels().count();
        let find_median = |channel| {
            let mut levels = image.pixels().iter().copied().skip(channel).step_by(channel_count).collect_vec();
            *levels.select_nth_unstable(image.size().area() / 2).1
        };
        let baseline = (0..channel_count).map(find_median).collect_vec();
        let compute_difference =
            |pixel: &[u8]| pixel.iter().zip(&baseline).map(|(level, &median)| f32::from(level.abs_diff(median))).sum();
        let differences = image.pixels().chunks_exact(channel_count).map(compute_difference).collect();
        Self { image, baseline, differences }
    }

    fn create_baseline_image(&self) -> Result<Images, ShapeError> {
        Images::with_channels(self.image.size(), self.image.channels(), self.baseline.repeat(self.differences.len()))
    }

    /// The pixels in each cell of a grid whose offsets are shares of a cell. Pixels that equal the baseline are left
    /// out, and so are empty cells.
    fn create_cells(&self, vertical_offset: f32, horizontal_offset: f32) -> Vec<Vec<usize>> {
        let Size { height, width } = self.image.size();
        let find_cell = |position: usize, side: usize, offset: f32| {
            (((position * CELLS_PER_SIDE) as f32 / side as f32 + offset) as usize).min(CELLS_PER_SIDE)
        };
        let mut cells = vec![Vec::new(); (CELLS_PER_SIDE + 1).pow(2)];
        for pixel in self.differences.iter().positions(|&difference| difference > 0.0) {
            let row = find_cell(pixel / width, height, vertical_offset);
            let column = find_cell(pixel % width, width, horizontal_offset);
            cells[row * (CELLS_PER_SIDE + 1) + column].push(pixel);
        }
        cells.retain(|cell| !cell.is_empty());
        cells
    }

    /// The image, and a copy of it after each of `cells` is erased in turn.
    fn erase_in_order(&self, cells: &[Vec<usize>]) -> Result<Images, ShapeError> {
        let channel_count = self.baseline.len();
        let mut current = self.image.pixels().to_vec();
        let mut pixels = Vec::with_capacity((cells.len() + 1) * current.len());
        pixels.extend(&current);
        for cell in cells {
            for &pixel in cell {
                current[pixel * channel_count..][..channel_count].copy_from_slice(&self.baseline);
            }
            pixels.extend(&current);
        }
        Images::with_channels(self.image.size(), self.image.channels(), pixels)
    }
}
