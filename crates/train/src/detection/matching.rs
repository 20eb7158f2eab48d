//! Matching detections to labelled boxes, and average precision, as COCO defines them at an IoU of 0.5.

use itertools::Itertools;
use pyranet_models::{Detection, DetectionOptions, detector::Pose};
use serde::Serialize;

use super::scene::Object;

const MIN_OVERLAP: f32 = 0.5;
const RECALL_STEP_COUNT: usize = 100;

/// A detection that counts.
#[derive(Debug, Clone, Copy)]
pub(super) struct Match {
    pub class: usize,
    pub bounds: Pose,
    pub score: f32,
    pub confidence: f32,
    /// The index of the object that it found; `None` for a false box.
    pub object_index: Option<usize>,
}

/// One image's objects and matches.
#[derive(Debug, Clone)]
pub(super) struct MatchedImage {
    pub name: String,
    pub objects: Vec<Object>,
    pub matches: Vec<Match>,
}

impl MatchedImage {
    /// Each of `detections`, which are most confident first, takes the free object that it overlaps most. One that
    /// finds none, and lies mostly in an ignored box, does not count.
    pub fn new(name: String, objects: Vec<Object>, detections: &[Detection<'_>]) -> Self {
        let (mut is_taken, mut matches) = (vec![false; objects.len()], Vec::new());
        for detection @ &Detection { class, score, confidence, .. } in detections {
            let bounds = detection.get_bounds();
            let own_class = objects.iter().enumerate().filter(|(_, object)| object.class == class);
            let free = own_class.clone().filter(|&(index, object)| !object.is_ignored && !is_taken[index]);
            let best = free
                .map(|(index, object)| (index, object.pose.compute_overlap(&bounds)))
                .max_by(|a, b| a.1.total_cmp(&b.1));
            let object_index = best.filter(|&(_, overlap)| overlap >= MIN_OVERLAP).map(|(index, _)| index);
            let mut ignored = own_class.filter(|(_, object)| object.is_ignored);
            match object_index {
                Some(index) => is_taken[index] = true,
                None if ignored.any(|(_, object)| {
                    object.pose.compute_intersection(&bounds) >= MIN_OVERLAP * bounds.get_area()
                }) =>
                {
                    continue;
                }
                None => {}
            }
            matches.push(Match { class, bounds, score, confidence, object_index });
        }
        Self { name, objects, matches }
    }
}

/// A detector's scores. Each list has an entry for each class.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DetectionEvaluation {
    /// The number of images.
    pub count: usize,
    /// The class names.
    pub classes: Vec<String>,
    /// The area under precision against recall, from 0 to 1; `None` for a class without objects.
    pub average_precision: Vec<Option<f64>>,
    /// The mean of those.
    pub mean_average_precision: Option<f64>,
    /// The number of labelled objects.
    pub objects: Vec<usize>,
    /// How many are found at the default threshold.
    pub found: Vec<usize>,
    /// The boxes at that threshold that find none.
    pub false_boxes: Vec<usize>,
}

/// A missed object, or a false box.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct BoxMistake {
    /// The image's path.
    pub source: String,
    /// The index of the class.
    pub class: usize,
    /// The box.
    pub bounds: Pose,
    /// For a miss, that of the detection below the threshold that found it, or 0.
    pub confidence: f32,
}

/// A detector's results on labelled images.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DetectionScores {
    /// The figures.
    pub evaluation: DetectionEvaluation,
    /// For each class, the precision at each hundredth of recall that is reached, as (recall, precision).
    pub curves: Vec<Vec<(f64, f64)>>,
    /// At the default threshold, least confident first.
    pub misses: Vec<BoxMistake>,
    /// At the default threshold, most confident first.
    pub false_boxes: Vec<BoxMistake>,
}

/// The best precision at or beyond each step of recall. `is_found` is for each detection, most confident first.
fn compute_curve(is_found: impl Iterator<Item = bool>, object_count: usize) -> Vec<(f64, f64)> {
    let mut precisions = Vec::new();
    for rank in is_found.positions(|is_found| is_found) {
        precisions.push((precisions.len() + 1) as f64 / (rank + 1) as f64);
    }
    for index in (1..precisions.len()).rev() {
        precisions[index - 1] = precisions[index - 1].max(precisions[index]);
    }
    let find_point = |step: usize| {
        let found_count = (step * object_count).div_ceil(RECALL_STEP_COUNT).max(1);
        Some((step as f64 / RECALL_STEP_COUNT as f64, *precisions.get(found_count - 1)?))
    };
    (0..=RECALL_STEP_COUNT).map_while(find_point).collect()
}

impl DetectionScores {
    pub(super) fn new(classes: &[String], images: &[MatchedImage]) -> Self {
        let threshold = DetectionOptions::default().threshold;
        let (mut misses, mut false_boxes, mut object_counts) = (Vec::new(), Vec::new(), vec![0; classes.len()]);
        for MatchedImage { name, objects, matches } in images {
            let create_mistake =
                |class, bounds, confidence| BoxMistake { source: name.clone(), class, bounds, confidence };
            let mut confidences = vec![0.0; objects.len()];
            for found in matches {
                match found.object_index {
                    Some(index) => confidences[index] = found.confidence,
                    None if found.confidence < threshold => {}
                    None => false_boxes.push(create_mistake(found.class, found.bounds, found.confidence)),
                }
            }
            for (object, confidence) in objects.iter().zip(confidences).filter(|(object, _)| !object.is_ignored) {
                object_counts[object.class] += 1;
                if confidence < threshold {
                    misses.push(create_mistake(object.class, object.pose, confidence));
                }
            }
        }
        misses.sort_by(|a, b| a.confidence.total_cmp(&b.confidence));
        false_boxes.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));

        let ranked =
            images.iter().flat_map(|image| &image.matches).sorted_by(|a, b| b.confidence.total_cmp(&a.confidence));
        let ranked = ranked.collect_vec();
        let (mut curves, mut average_precision) = (Vec::new(), Vec::new());
        for (class, &object_count) in object_counts.iter().enumerate() {
            let is_found = ranked.iter().filter(|found| found.class == class).map(|found| found.object_index.is_some());
            let curve = compute_curve(is_found, object_count);
            let area = curve.iter().fold(0.0, |sum, (_, precision)| sum + precision) / (RECALL_STEP_COUNT + 1) as f64;
            average_precision.push((object_count > 0).then_some(area));
            curves.push(curve);
        }
        let count_class =
            |mistakes: &[BoxMistake], class| mistakes.iter().filter(|mistake| mistake.class == class).count();
        let areas = average_precision.iter().flatten().collect_vec();
        let evaluation = DetectionEvaluation {
            count: images.len(),
            classes: classes.to_vec(),
            mean_average_precision: (!areas.is_empty())
                .then(|| areas.iter().copied().sum::<f64>() / areas.len() as f64),
            found: (0..classes.len()).map(|class| object_counts[class] - count_class(&misses, class)).collect(),
            false_boxes: (0..classes.len()).map(|class| count_class(&false_boxes, class)).collect(),
            average_precision,
            objects: object_counts,
        };
        Self { evaluation, curves, misses, false_boxes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn precision_is_the_best_at_or_beyond_each_recall() {
        let curve = compute_curve([true, false, false, true, true].into_iter(), 4);
        assert_eq!(curve.len(), 76);
        assert_eq!([curve[25], curve[26], curve[75]], [(0.25, 1.0), (0.26, 0.6), (0.75, 0.6)]);
    }
}
