//! From the training boxes to the shape of each cascade.

use std::collections::HashMap;

use itertools::Itertools;
use pyranet_kernels::Size;
use pyranet_models::detector::{Cascade, Pose, Stage};

use super::{
    config::DetectorConfig,
    scene::{Scene, SceneKind},
};

/// Classes share a cascade if their median aspect ratios, and their median sides, are within these factors.
const MAX_ASPECT_FACTOR: f32 = 1.4;
const MAX_SIDE_FACTOR: f32 = 1.6;
/// They do not if more than this share of one's boxes is nested with a box of the other.
const MAX_NESTED_SHARE: f32 = 0.1;
/// The window over its object, where the data shows the surroundings.
const CONTEXT: f32 = 1.25;
/// The samples of a more elongated object are spaced unequally.
const MAX_WINDOW_ELONGATION: f32 = 4.0;

/// A stage before it is trained.
#[derive(Debug, Clone)]
pub(super) struct StagePlan {
    pub stage: Stage,
    pub step_count: usize,
    pub learning_rate: f32,
    pub weight_decay: f32,
    /// The share of the training windows of objects that its threshold keeps, at least.
    pub min_recall: f32,
    /// The share of the negatives that reach it that its threshold lets through, at least. They cost little time, and
    /// leave a margin for objects that are unlike the training ones.
    pub min_pass_rate: f32,
}

/// A cascade before it is trained.
#[derive(Debug, Clone)]
pub(super) struct CascadePlan {
    /// Without stages or calibrations.
    pub cascade: Cascade,
    pub stages: Vec<StagePlan>,
    pub flips: bool,
    /// In radians.
    pub max_roll: f32,
}

/// The value that `share` of `values` are below. `values` must not be empty.
pub(super) fn find_quantile(values: impl IntoIterator<Item = f32>, share: f32) -> f32 {
    let mut values = values.into_iter().collect_vec();
    let index = ((values.len() - 1) as f32 * share).round() as usize;
    *values.select_nth_unstable_by(index, f32::total_cmp).1
}

fn find_aspect_ratio(poses: &[Pose]) -> f32 {
    let ratio = find_quantile(poses.iter().map(|pose| pose.width / pose.height), 0.5);
    ratio.clamp(1.0 / Cascade::MAX_ELONGATION, Cascade::MAX_ELONGATION)
}

/// The number of boxes of each class that have most of their area in, or cover most of, a box of each class.
fn count_nested_boxes(scenes: &[Scene]) -> HashMap<[usize; 2], usize> {
    let are_nested = |a: &Pose, b: &Pose| a.compute_intersection(b) > 0.5 * a.get_area().min(b.get_area());
    let mut counts = HashMap::new();
    for scene in scenes {
        for object in scene.iter_objects() {
            let others = scene.iter_objects().filter(|other| are_nested(&object.pose, &other.pose));
            for class in others.map(|other| other.class).sorted().dedup() {
                *counts.entry([object.class, class]).or_default() += 1;
            }
        }
    }
    counts
}

/// A cascade for each set of classes with similar boxes. Each class must have an object in `scenes`.
pub(super) fn plan_cascades(scenes: &[Scene], class_count: usize, config: &DetectorConfig) -> Vec<CascadePlan> {
    let mut poses = vec![Vec::new(); class_count];
    scenes.iter().flat_map(Scene::iter_objects).for_each(|object| poses[object.class].push(object.pose));
    let is_crops = scenes.iter().any(|scene| scene.kind == SceneKind::Crop);
    let aspect_ratios = poses.iter().map(|poses| find_aspect_ratio(poses)).collect_vec();
    let sides = poses.iter().map(|poses| find_quantile(poses.iter().map(Pose::get_side), 0.5)).collect_vec();
    let is_within = |values: &[f32], a: usize, b: usize, factor: f32| (values[a] / values[b]).ln().abs() < factor.ln();
    let are_similar = |a, b| {
        is_within(&aspect_ratios, a, b, MAX_ASPECT_FACTOR) && (is_crops || is_within(&sides, a, b, MAX_SIDE_FACTOR))
    };

    // A cascade reports one object at each position.
    let nested_counts = count_nested_boxes(scenes);
    let is_nested = |a: usize, b: usize| {
        nested_counts.get(&[a, b]).is_some_and(|&count| count as f32 > MAX_NESTED_SHARE * poses[a].len() as f32)
    };

    let mut groups: Vec<Vec<usize>> = Vec::new();
    for class in 0..class_count {
        let is_separate = |&other: &usize| !is_nested(class, other) && !is_nested(other, class);
        match groups.iter_mut().find(|group| are_similar(group[0], class) && group.iter().all(is_separate)) {
            Some(group) => group.push(class),
            None => groups.push(vec![class]),
        }
    }
    let plan_group = |classes: Vec<usize>| {
        let poses = classes.iter().flat_map(|&class| &poses[class]).copied().collect_vec();
        plan_cascade(scenes, classes, &poses, is_crops, config)
    };
    groups.into_iter().map(plan_group).collect()
}

fn plan_cascade(
    scenes: &[Scene],
    classes: Vec<usize>,
    poses: &[Pose],
    is_crops: bool,
    config: &DetectorConfig,
) -> CascadePlan {
    let aspect_ratio = find_aspect_ratio(poses);
    let stages = plan_stages(aspect_ratio, classes.len(), config);
    let last_window = stages[stages.len() - 1].stage.window;
    let mut cascade = Cascade {
        aspect_ratio,
        context: 1.0,
        min_size: last_window.height.min(last_window.width) as f32,
        source_side: None,
        max_overlap: find_max_overlap(scenes, &classes),
        classes,
        stages: Vec::new(),
        calibrations: Vec::new(),
    };
    if !is_crops {
        let elongation = aspect_ratio.max(1.0 / aspect_ratio);
        let min_side = find_quantile(poses.iter().map(Pose::get_side), 0.02);
        let labelled = scenes.iter().filter(|scene| scene.kind == SceneKind::Labelled);
        cascade.context = CONTEXT;
        cascade.min_size = (0.8 * min_side / elongation.sqrt()).max(Cascade::MIN_OBJECT_SIZE);
        cascade.source_side = Some(find_quantile(labelled.map(|scene| scene.pyramid.get_bounds().get_side()), 0.5));
    }
    // Mirroring could turn one class into another of the same shape.
    let flips = config.flip.unwrap_or(cascade.classes.len() == 1);
    CascadePlan { cascade, stages, flips, max_roll: config.max_roll.to_radians() as f32 }
}

/// The overlap that nearly all neighbouring objects stay below.
fn find_max_overlap(scenes: &[Scene], classes: &[usize]) -> f32 {
    let mut overlaps = Vec::new();
    for scene in scenes {
        let poses = scene.iter_objects().filter(|object| classes.contains(&object.class)).map(|object| object.pose);
        let poses = poses.collect_vec();
        for (index, pose) in poses.iter().enumerate() {
            overlaps.push(poses[..index].iter().map(|other| other.compute_overlap(pose)).fold(0.0, f32::max));
        }
    }
    find_quantile(overlaps, 0.98).clamp(0.3, 0.5)
}

/// Even sides, since a field moves by two samples, with about `side` squared samples in all.
fn choose_window(side: f32, aspect_ratio: f32) -> Size {
    let stretch = aspect_ratio.clamp(1.0 / MAX_WINDOW_ELONGATION, MAX_WINDOW_ELONGATION).sqrt();
    let [height, width] = [side / stretch, side * stretch].map(|side| 2 * (side / 2.0).round() as usize);
    Size::new(height, width)
}

fn plan_stages(aspect_ratio: f32, class_count: usize, config: &DetectorConfig) -> Vec<StagePlan> {
    let length_factor = config.epochs as f32 / 10.0 * (class_count as f32).sqrt();
    // Each further class needs hidden neurons of its own.
    let add_neurons = |hidden: usize| hidden + 5 * (class_count / 2).min(10);
    let create_stage =
        |window, planes, hidden| Stage { window, planes, hidden, threshold: 0.0, parameters: Vec::new() };
    let first = StagePlan {
        stage: create_stage(choose_window(10.0, aspect_ratio), 4, add_neurons(10)),
        step_count: (2500.0 * length_factor.powf(0.7)) as usize,
        learning_rate: 0.008,
        weight_decay: 0.01,
        min_recall: 0.83,
        min_pass_rate: 0.01,
    };
    let second = StagePlan {
        stage: create_stage(choose_window(14.0, aspect_ratio), 8, add_neurons(20)),
        step_count: (2500.0 * length_factor.powf(0.8)) as usize,
        learning_rate: 0.005,
        weight_decay: 0.03,
        min_recall: 0.92,
        min_pass_rate: 0.1,
    };
    let last_window = config.size.unwrap_or_else(|| choose_window(20.0, aspect_ratio));
    let last = StagePlan {
        stage: create_stage(last_window, config.planes, add_neurons(config.hidden[0])),
        step_count: (3000.0 * length_factor) as usize,
        learning_rate: 0.003,
        weight_decay: 0.05,
        min_recall: 0.99,
        min_pass_rate: 0.1,
    };
    vec![first, second, last]
}
