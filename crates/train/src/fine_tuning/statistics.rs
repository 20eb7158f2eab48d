//! Estimates and merges [`FeatureStatistics`].

use half::f16;
use pyranet_kernels::{ShapeError, ensure_shape, image::AugmentedSample};
use pyranet_models::{FeatureStatistics, Model, ModelParts};

use super::{
    dispatch::get_family,
    features::MIN_STATISTICS_VALUE_LIMIT,
    low_rank::{Covariance, approximate_covariance},
    sample::ImageSample,
};

/// A sample with fewer images than this is extended with shifted copies, since it understates the variance.
const MIN_VIEW_COUNT: usize = 512;
const MAX_SHIFTED_COPIES: usize = 3;
/// In a smaller image, a shift of one pixel is too large.
const MIN_SHIFTED_SIDE: usize = 12;
const SHIFTS: [(isize, isize); 8] = [(0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)];
/// Limits on the matrix from which the covariance is estimated.
const MAX_COVARIANCE_ROWS: usize = 2048;
const MAX_COVARIANCE_VALUES: usize = 1 << 24;

/// The moments of a sample's features.
pub(super) struct SampleMoments {
    pub feature_count: usize,
    /// `[classes, features]`, with zeros for a class that has no images.
    means: Vec<f32>,
    /// Rows X for which XᵀX is the within-class covariance.
    deviations: Vec<f32>,
}

impl SampleMoments {
    pub fn new(model: &ModelParts, layer_index: usize, sample: &ImageSample) -> Result<Self, ShapeError> {
        let (size, input_size) = (sample.images.size(), model.architecture.input());
        ensure_shape!(size == input_size, "the images are {size}, but the network takes {input_size}");
        let (channels, expected) = (sample.images.channels(), model.architecture.get_channels());
        ensure_shape!(channels == expected, "the images are {channels}, but the network takes {expected}");
        let (class_count, expected) = (sample.image_counts.len(), model.classes.len());
        ensure_shape!(class_count == expected, "the sample has {class_count} classes, expected {expected}");
        let extractor =
            get_family(&model.architecture)?.create_extractor(&model.parameters, model.normalization, layer_index)?;
        let feature_count = FeatureStatistics::count_features(&model.architecture, layer_index)?;
        let views = list_views(sample);
        let row_stride = views.len().div_ceil((MAX_COVARIANCE_VALUES / feature_count).clamp(1, MAX_COVARIANCE_ROWS));

        let (mut means, mut view_counts) = (vec![0.0; class_count * feature_count], vec![0_usize; class_count]);
        let (mut deviations, mut row_labels, mut view_index) = (Vec::new(), Vec::new(), 0);
        for batch in views.chunks(extractor.get_batch_size()) {
            let mut pixels = vec![0; batch.len() * sample.images.count_image_bytes()];
            for (view, image) in batch.iter().zip(pixels.chunks_exact_mut(sample.images.count_image_bytes())) {
                view.apply(sample.images.get(view.index), size, image);
            }
            for (view, row) in batch.iter().zip(extractor.extract_features(&pixels).chunks_exact(feature_count)) {
                let label = sample.labels[view.index];
                means[label * feature_count..].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
                view_counts[label] += 1;
                if view_index % row_stride == 0 {
                    deviations.extend(row);
                    row_labels.push(label);
                }
                view_index += 1;
            }
        }
        for (sums, &count) in means.chunks_exact_mut(feature_count).zip(&view_counts) {
            sums.iter_mut().for_each(|sum| *sum /= count.max(1) as f32);
        }

        let degrees_of_freedom = (views.len() - sample.list_classes().len()).max(1);
        let scale = (views.len() as f32 / (degrees_of_freedom as f32 * row_labels.len() as f32)).sqrt();
        for (row, label) in deviations.chunks_exact_mut(feature_count).zip(row_labels) {
            row.iter_mut()
                .zip(&means[label * feature_count..])
                .for_each(|(value, mean)| *value = (*value - mean) * scale);
        }
        Ok(Self { feature_count, means, deviations })
    }

    pub fn get_mean(&self, class: usize) -> &[f32] {
        &self.means[class * self.feature_count..][..self.feature_count]
    }
}

fn list_views(sample: &ImageSample) -> Vec<AugmentedSample> {
    let (image_count, size) = (sample.labels.len(), sample.images.size());
    // A class of one image has no variance of its own.
    let min_copy_count = usize::from(image_count < 2 * sample.list_classes().len());
    let copy_count = if size.height.min(size.width) >= MIN_SHIFTED_SIDE {
        (MIN_VIEW_COUNT / image_count).clamp(min_copy_count, MAX_SHIFTED_COPIES)
    } else {
        0
    };
    let mut views: Vec<_> = (0..image_count).map(AugmentedSample::plain).collect();
    for position in 0..image_count * copy_count {
        let (down, right) = SHIFTS[position % SHIFTS.len()];
        views.push(AugmentedSample { down, right, ..AugmentedSample::plain(position / copy_count) });
    }
    views
}

fn choose_rank(model: &ModelParts, feature_count: usize) -> usize {
    (model.parameters.len().max(MIN_STATISTICS_VALUE_LIMIT) / feature_count).min(FeatureStatistics::MAX_RANK)
}

/// The statistics of `model`'s features on `sample`, which needs images of every class.
pub fn estimate_statistics(model: &Model, sample: &ImageSample) -> Result<FeatureStatistics, ShapeError> {
    let model = model.as_parts();
    ensure_shape!(!sample.image_counts.contains(&0), "feature statistics need images of every class");
    let layer_index = get_family(&model.architecture)?.choose_statistics_layer(model.classes.len())?;
    let SampleMoments { feature_count, means, deviations } = SampleMoments::new(model, layer_index, sample)?;
    let mut statistics = FeatureStatistics {
        layer_index,
        rank: 0,
        image_counts: sample.image_counts.clone(),
        fine_tuning_counts: [(sample.checksum.clone(), 0)].into(),
        accuracy_loss: 0.0,
        means: convert_to_f16(&means),
        directions: Vec::new(),
        residual_deviations: Vec::new(),
    };
    set_covariance(
        &mut statistics,
        approximate_covariance(&deviations, feature_count, choose_rank(model, feature_count)),
    );
    Ok(statistics)
}

/// Adds `sample`, whose classes extend those of `statistics`, unless it is already included.
pub(super) fn merge_statistics(
    statistics: &mut FeatureStatistics,
    model: &ModelParts,
    sample: &ImageSample,
    moments: &SampleMoments,
) {
    // The classes before this index already include the sample's images.
    let first_class =
        if statistics.fine_tuning_counts.contains_key(&sample.checksum) { statistics.image_counts.len() } else { 0 };
    if first_class == sample.image_counts.len() {
        return;
    }
    statistics.fine_tuning_counts.entry(sample.checksum.clone()).or_default();
    let sum_counts = |counts: &[u32]| counts.iter().map(|&count| count as f32).sum::<f32>();
    let new_share =
        sum_counts(&sample.image_counts) / (sum_counts(&sample.image_counts) + sum_counts(&statistics.image_counts));

    let feature_count = moments.feature_count;
    let mut rows: Vec<_> =
        statistics.directions.iter().map(|value| value.to_f32() * (1.0 - new_share).sqrt()).collect();
    rows.extend(moments.deviations.iter().map(|value| value * new_share.sqrt()));
    let mut covariance = approximate_covariance(&rows, feature_count, choose_rank(model, feature_count));
    for (variance, deviation) in covariance.residual_variances.iter_mut().zip(&statistics.residual_deviations) {
        *variance += (1.0 - new_share) * deviation.to_f32().powi(2);
    }
    set_covariance(statistics, covariance);

    statistics.image_counts.resize(sample.image_counts.len(), 0);
    statistics.means.resize(moments.means.len(), f16::ZERO);
    for class in sample.list_classes().into_iter().filter(|&class| class >= first_class) {
        let (count, added_count) = (&mut statistics.image_counts[class], sample.image_counts[class]);
        *count = count.saturating_add(added_count);
        let weight = added_count as f32 / *count as f32;
        for (mean, added_mean) in statistics.means[class * feature_count..].iter_mut().zip(moments.get_mean(class)) {
            *mean = round_to_f16(mean.to_f32() + weight * (added_mean - mean.to_f32()));
        }
    }
}

fn set_covariance(statistics: &mut FeatureStatistics, covariance: Covariance) {
    statistics.rank = covariance.directions.len() / covariance.residual_variances.len();
    statistics.directions = convert_to_f16(&covariance.directions);
    statistics.residual_deviations =
        covariance.residual_variances.iter().map(|variance| round_to_f16(variance.sqrt())).collect();
}

fn convert_to_f16(values: &[f32]) -> Vec<f16> {
    values.iter().copied().map(round_to_f16).collect()
}

/// Saturates, so that a network with huge features can still be saved.
fn round_to_f16(value: f32) -> f16 {
    let max = f16::MAX.to_f32();
    if value.is_nan() { f16::ZERO } else { f16::from_f32(value.clamp(-max, max)) }
}
