//! The sequence of a detector's run.

use std::time::Instant;

use itertools::Itertools;
use pyranet_kernels::ShapeError;
use pyranet_models::{
    Architecture, Detector,
    detector::{Calibration, Cascade, DetectorParts, DetectorRecord, Stage, StageNetwork, WindowFormat},
};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{
    calibration::fit_calibration,
    composition::compose_scene,
    config::DetectorConfig,
    data::{DetectionData, ObjectSource, select_test_images},
    evaluation::{ALL_CANDIDATES, TestImages},
    loading::{Scenes, load_scenes},
    matching::{DetectionScores, MatchedImage},
    plan::{CascadePlan, plan_cascades},
    sampler::{WindowSampler, create_generator},
    scene::{Scene, SceneKind, count_objects},
    stage_trainer::StageTrainer,
    state::DetectorState,
};
use crate::run::{
    Checkpoint, DataRole, Event, TrainingError, TrainingObserver, Warning, WarningCollector, compute_checksum,
};

/// The photographs that are composed to calibrate a detector that was trained on crops, for each epoch and at most.
const COMPOSED_SCENES_PER_EPOCH: usize = 40;
const MAX_COMPOSED_SCENE_COUNT: usize = 2000;

/// What [`train_detector`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct DetectorResult {
    /// The trained detector.
    pub detector: Detector,
    /// Its scores on the test images, or else on the held-out ones, or else on the training images. Held-out crops are
    /// scored on held-out backgrounds.
    pub scores: DetectionScores,
    /// Which of those the scores are on.
    pub scored_role: DataRole,
    /// The time in mining, training and calibration.
    pub seconds: f64,
    /// Whatever makes the result doubtful.
    pub warnings: Vec<Warning>,
}

/// Reads `data`, trains a detector on the CPU kernels, calibrates it and scores it. It prints nothing and writes no
/// file. The same inputs give the same detector, at any number of threads and from any `checkpoint`.
pub fn train_detector(
    data: DetectionData,
    config: &DetectorConfig,
    checkpoint: Option<Checkpoint>,
    observer: &mut dyn TrainingObserver,
) -> Result<DetectorResult, TrainingError> {
    config.check()?;
    let observer = &mut WarningCollector { observer, warnings: Vec::new() };
    let test_images = find_test_images(&data, observer);
    let scenes = load_scenes(data, config, observer)?;
    test_images.as_ref().map(|images| images.match_classes(&scenes.classes)).transpose()?;
    let empty_classes = list_classes_without_objects(&scenes.classes, &scenes.train);
    if !empty_classes.is_empty() {
        return Err(TrainingError::EmptyClasses(empty_classes));
    }
    let data_checksum = compute_scene_checksum(&scenes);
    let identity = json!({ "the training data's checksum": data_checksum, "the configuration": config });
    let mut state =
        checkpoint.map(|checkpoint| checkpoint.restore_detector(&identity)).transpose()?.unwrap_or_default();

    observer.on_event(&Event::LearningStarted);
    let (start_time, mut cascades) = (Instant::now(), Vec::<Cascade>::new());
    for plan in plan_cascades(&scenes.train, scenes.classes.len(), config) {
        let first_index = cascades.iter().map(|cascade| cascade.stages.len()).sum();
        cascades.push(train_cascade(&scenes, &plan, first_index, config, &identity, &mut state, observer)?);
    }
    let record = DetectorRecord {
        program_version: env!("CARGO_PKG_VERSION").into(),
        data_checksum,
        objects: scenes.train.iter().flat_map(Scene::iter_objects).count(),
        epochs: config.epochs,
        max_roll: config.max_roll,
        seed: config.seed,
    };
    let mut value_ranges = Vec::new();
    scenes.value_ranges.record_in(&mut value_ranges);
    let parts = DetectorParts {
        classes: scenes.classes.clone(),
        channels: scenes.channels,
        cascades,
        value_ranges,
        history: vec![record],
    };
    let (detector, mut scores, mut scored_role) =
        calibrate_detector(Detector::from_parts(parts)?, &scenes, config, observer)?;
    let seconds = start_time.elapsed().as_secs_f64();
    drop(scenes);
    if let Some(images) = test_images {
        // An unreadable test image must not cost the trained detector.
        match images.score_detector(&detector, observer) {
            Ok(test_scores) => (scores, scored_role) = (test_scores, DataRole::Test),
            Err(error) => {
                observer.on_warning(&Warning::TestFailed([&[error.to_string()], error.get_details()].concat()))
            }
        }
    }
    Ok(DetectorResult { detector, scores, scored_role, seconds, warnings: std::mem::take(&mut observer.warnings) })
}

fn find_test_images(data: &DetectionData, observer: &mut dyn TrainingObserver) -> Option<TestImages> {
    match (&data.test, &data.objects) {
        (Some(source), _) => {
            source.notes.iter().for_each(|note| observer.on_warning(&Warning::SourceNote(note.clone())));
            Some(TestImages::new(source, select_test_images(source), data))
        }
        // A source with nothing but a test split is trained on.
        (None, ObjectSource::Boxes(source)) if source.train.len() + source.validation.len() > 0 => {
            (!source.test.is_empty()).then(|| TestImages::new(source, &source.test, data))
        }
        _ => None,
    }
}

fn list_classes_without_objects(classes: &[String], scenes: &[Scene]) -> Vec<String> {
    let counts = count_objects(scenes, classes.len());
    (0..classes.len()).filter(|&class| counts[class] == 0).map(|class| classes[class].clone()).collect()
}

fn compute_scene_checksum(scenes: &Scenes) -> String {
    let describe_scene = |scene: &Scene| {
        let objects = format!("{:?} {:?}", scene.kind, scene.objects).into_bytes();
        compute_checksum(scene.pyramid.list_smallest_planes().iter().chain([&objects]))
    };
    let checksums: Vec<_> = scenes.train.par_iter().map(describe_scene).collect();
    compute_checksum(checksums.iter().chain(&scenes.classes))
}

/// Trains the stages of `plan` that `state` has not finished. `first_index` is that of its first in `state`.
fn train_cascade(
    scenes: &Scenes,
    plan: &CascadePlan,
    first_index: usize,
    config: &DetectorConfig,
    identity: &Value,
    state: &mut DetectorState,
    observer: &mut dyn TrainingObserver,
) -> Result<Cascade, TrainingError> {
    let classes = plan.cascade.classes.iter().map(|&class| scenes.classes[class].clone()).collect_vec();
    let (mut networks, mut offset_errors) = (Vec::new(), None);
    for (stage_index, stage_plan) in plan.stages.iter().enumerate() {
        let index = first_index + stage_index;
        if index == state.finished.len() {
            let architecture =
                &Architecture::PyraNet(stage_plan.stage.create_architecture(scenes.channels, classes.len()));
            let step_count = stage_plan.step_count;
            observer.on_event(&Event::StageStarted { classes: &classes, stage_index, architecture, step_count });
            let format = WindowFormat { size: stage_plan.stage.window, channels: scenes.channels };
            let trainer = StageTrainer {
                plan: stage_plan,
                sampler: &WindowSampler::new(&scenes.train, plan, format, offset_errors),
                earlier_stages: &networks,
                index,
                epoch_count: config.epochs,
                seed: config.seed,
                identity,
            };
            trainer.train(state, observer)?;
        }
        let finished = &state.finished[index];
        let stage =
            Stage { parameters: finished.parameters.clone(), threshold: finished.threshold, ..stage_plan.stage };
        networks.push(StageNetwork::new(stage, scenes.channels, classes.len())?);
        offset_errors = Some(finished.offset_errors);
    }
    Ok(Cascade {
        stages: networks.iter().map(|network| network.get_stage().clone()).collect(),
        calibrations: vec![Calibration { slope: 0.1, intercept: 0.0 }; classes.len()],
        ..plan.cascade.clone()
    })
}

/// Fits each class's confidence, and scores the images that it is fitted to.
fn calibrate_detector(
    detector: Detector,
    scenes: &Scenes,
    config: &DetectorConfig,
    observer: &mut dyn TrainingObserver,
) -> Result<(Detector, DetectionScores, DataRole), ShapeError> {
    let uncalibrated_classes = list_classes_without_objects(&scenes.classes, &scenes.validation);
    let mut images = match_scenes(&detector, &scenes.validation, scenes, config)?;
    let mut training_images = Vec::new();
    if !uncalibrated_classes.is_empty() {
        training_images = match_scenes(&detector, &scenes.train, scenes, config)?;
        observer.on_warning(&Warning::ClassesNotCalibrated(uncalibrated_classes.clone()));
    }
    if images.is_empty() && training_images.is_empty() {
        observer.on_warning(&Warning::BackgroundTooSmall);
    }
    let mut parts = detector.into_parts();
    for cascade in &mut parts.cascades {
        for (calibration, &class) in cascade.calibrations.iter_mut().zip(&cascade.classes) {
            let source = if uncalibrated_classes.contains(&scenes.classes[class]) { &training_images } else { &images };
            let matches = source.iter().flat_map(|image| &image.matches).filter(|found| found.class == class);
            *calibration = fit_calibration(matches.map(|found| (found.score, found.object_index.is_some())));
            let matches = images.iter_mut().chain(&mut training_images).flat_map(|image| &mut image.matches);
            for found in matches.filter(|found| found.class == class) {
                found.confidence = calibration.compute_confidence(found.score);
            }
        }
    }
    let is_validated = uncalibrated_classes.len() < scenes.classes.len();
    let (images, role) =
        if is_validated { (images, DataRole::Validation) } else { (training_images, DataRole::Training) };
    Ok((Detector::from_parts(parts)?, DetectionScores::new(&scenes.classes, &images), role))
}

/// Runs `detector` on the labelled photographs of `split`, or on ones that are composed of its crops.
fn match_scenes(
    detector: &Detector,
    split: &[Scene],
    scenes: &Scenes,
    config: &DetectorConfig,
) -> Result<Vec<MatchedImage>, ShapeError> {
    let match_scene = |scene: &Scene| {
        let detections = detector.detect_in_pyramid(&scene.pyramid, &ALL_CANDIDATES)?;
        Ok(MatchedImage::new(scene.name.clone(), scene.objects.clone(), &detections))
    };
    let crops = split.iter().filter(|scene| scene.kind == SceneKind::Crop && !scene.objects.is_empty()).collect_vec();
    if crops.is_empty() {
        return split.par_iter().filter(|scene| scene.kind == SceneKind::Labelled).map(match_scene).collect();
    }
    let is_background = |scene: &&Scene| scene.kind == SceneKind::Background;
    let mut backgrounds = split.iter().filter(is_background).collect_vec();
    if backgrounds.is_empty() {
        backgrounds = scenes.train.iter().filter(is_background).collect();
    }
    let min_size = detector.as_parts().cascades.iter().map(|cascade| cascade.min_size).fold(0.0, f32::max);
    let compose = |index| {
        let mut generator = create_generator(config.seed, [usize::MAX, index, 0]);
        compose_scene(&crops, &backgrounds, min_size, config.max_roll.to_radians() as f32, &mut generator)
    };
    let scene_count = (COMPOSED_SCENES_PER_EPOCH * config.epochs).min(MAX_COMPOSED_SCENE_COUNT);
    (0..scene_count).into_par_iter().filter_map(compose).map(|scene| match_scene(&scene)).collect()
}
