//! The identification rate against the false accept rate.

use itertools::Itertools;
use pyranet_data::{Listing, match_classes};
use pyranet_models::{Classifier, Prediction, compute_identity_confidence};
use serde::Serialize;

use super::config::FacesConfig;
use crate::{
    metrics::Evaluation,
    run::{TrainingError, TrainingObserver, check_classes},
    whole_images::map_whole_images,
};

/// The false accept rates of the curve.
const CURVE_RATES: [f64; 10] = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0];

/// The result of one threshold.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct IdentificationPoint {
    /// At most this share of impostors is given a name.
    pub false_accept_rate: f64,
    /// The share of the images of enrolled people that get the right name.
    pub identification_rate: f64,
    /// The confidence that a face must exceed.
    pub threshold: f32,
}

/// The scores of a model that recognises faces.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FaceEvaluation {
    /// The counts at the model's threshold. An image without a face is rejected.
    #[serde(flatten)]
    pub counts: Evaluation,
    /// The images in which no face was found.
    pub faces_not_found: usize,
    /// The share of the images of enrolled people that get the right name at the model's threshold.
    pub identification_rate: Option<f64>,
    /// The share of impostors that get a name at that threshold.
    pub false_accept_rate: Option<f64>,
    /// Whether the data has no impostors, so that each face was scored as if its own person were not enrolled.
    pub simulated_impostors: bool,
    /// From the lowest false accept rate to 1; empty without enrolled people's faces, or without impostors.
    pub curve: Vec<IdentificationPoint>,
}

/// A prediction without its outputs.
struct Trial {
    true_class: Option<usize>,
    nearest: usize,
    is_accepted: bool,
    /// `None` if there is no face.
    confidence: Option<f32>,
    /// The confidence if the true class were not enrolled.
    impostor_confidence: Option<f32>,
}

impl Trial {
    fn new(mut prediction: Prediction<'_>, true_class: Option<usize>) -> Self {
        if let Some(class) = true_class {
            prediction.outputs.remove(class);
        }
        let (scores, has_face) = (&prediction.outputs, prediction.face_found == Some(true));
        let best_score = scores.iter().copied().reduce(f32::max).filter(|_| has_face);
        Self {
            true_class,
            nearest: prediction.nearest,
            is_accepted: prediction.label.is_some(),
            confidence: has_face.then_some(prediction.confidence),
            impostor_confidence: best_score.map(|score| compute_identity_confidence(scores, score)),
        }
    }
}

/// Scores `classifier`, which recognises faces, on `listing`. An image of nobody that it knows is an impostor's.
pub fn evaluate_faces(
    classifier: &Classifier,
    mut listing: Listing,
    config: &FacesConfig,
    observer: &mut dyn TrainingObserver,
) -> Result<FaceEvaluation, TrainingError> {
    let (model, classes) = (classifier.model(), classifier.model().get_classes());
    // One person's directory is labelled as it is for enrolment.
    let is_enrolled = |labelled: &Listing| match_classes(labelled.classes(), classes).iter().any(Option::is_some);
    if let Some(labelled) = listing.label_by_directory().filter(is_enrolled) {
        listing = labelled;
    }
    check_classes(listing.classes(), classes, &listing.name().display().to_string(), true)?;
    let indices = match_classes(listing.classes(), classes);
    let true_classes = (0..listing.len()).map(|index| indices[listing.get_label(index)?]).collect_vec();
    listing.set_model_ranges(model.get_value_ranges(), false);
    let images = map_whole_images(listing, config.skip_unreadable, observer, |index, image| {
        let view = image.as_view()?;
        let prediction = if config.cropped { classifier.classify_crop(view) } else { classifier.classify_image(view) };
        Ok(Trial::new(prediction?, true_classes[index]))
    })?;
    let trials = images.results.into_iter().map(|(_, trial)| trial).collect_vec();

    let counts = Evaluation::new(
        classes,
        trials.iter().map(|trial| (trial.true_class, trial.is_accepted.then_some(trial.nearest))),
    );
    let simulated_impostors = !trials.iter().any(|trial| trial.true_class.is_none() && trial.confidence.is_some());
    let impostors = trials.iter().filter(|trial| simulated_impostors || trial.true_class.is_none());
    let impostor_confidences =
        impostors.filter_map(|trial| trial.impostor_confidence).sorted_by(|a, b| b.total_cmp(a)).collect_vec();
    let threshold = model.get_rejection().map_or(0.0, |rejection| rejection.threshold);
    let accepted_count = impostor_confidences.partition_point(|&confidence| confidence >= threshold);
    let find_point = |false_accept_rate: f64| {
        let allowed_count = (false_accept_rate * impostor_confidences.len() as f64) as usize;
        let threshold = impostor_confidences.get(allowed_count).copied().unwrap_or(0.0);
        let is_identified =
            |trial: &&Trial| trial.true_class == Some(trial.nearest) && trial.confidence > Some(threshold);
        let identification_rate = trials.iter().filter(is_identified).count() as f64 / counts.count as f64;
        IdentificationPoint { false_accept_rate, identification_rate, threshold }
    };
    let (has_known, has_impostors) = (counts.count > 0, !impostor_confidences.is_empty());
    Ok(FaceEvaluation {
        faces_not_found: trials.iter().filter(|trial| trial.confidence.is_none()).count(),
        identification_rate: has_known.then_some(counts.accuracy),
        false_accept_rate: has_impostors.then(|| accepted_count as f64 / impostor_confidences.len() as f64),
        simulated_impostors,
        curve: if has_known && has_impostors { CURVE_RATES.map(find_point).into() } else { Vec::new() },
        counts,
    })
}
