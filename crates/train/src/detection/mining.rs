//! Finding the windows without an object that a cascade lets through.

use std::f32::consts::{FRAC_PI_2, PI};

use itertools::Itertools;
use pyranet_kernels::Size;
use pyranet_models::detector::{ImagePyramid, Pose, ScanRange, StageNetwork, find_candidates};
use rand::{RngExt, seq::SliceRandom};

use super::{
    augmentation::draw_symmetric,
    sampler::{WindowSampler, draw_random_window},
    scene::{Scene, SceneKind},
    state::Negative,
};
use crate::Generator;

/// A window with a larger intersection over union with an object is not a negative.
const MAX_NEGATIVE_OVERLAP: f32 = 0.35;
const MAX_VIEW_SIDE: f32 = 384.0;

/// A random square of `background`, scaled, rotated and mirrored, which multiplies the negatives that it has. Returns
/// it as an image, with its pose in `background`.
pub(super) fn draw_view(background: &ImagePyramid, generator: &mut Generator) -> (Vec<f32>, Size, Pose) {
    let bounds = background.get_bounds();
    let shorter_side = bounds.width.min(bounds.height);
    let side = shorter_side * generator.random_range(0.5..1.1);
    let size = Size::square((side * generator.random_range(0.8..1.5)).clamp(32.0, MAX_VIEW_SIDE) as usize);
    // Built things have mostly upright edges.
    let roll = if generator.random() {
        draw_symmetric(generator, PI)
    } else {
        FRAC_PI_2 * generator.random_range(0..4) as f32
    };
    let pose = Pose {
        x: bounds.x + draw_symmetric(generator, (bounds.width - side).max(0.0) / 2.0),
        y: bounds.y + draw_symmetric(generator, (bounds.height - side).max(0.0) / 2.0),
        width: if generator.random() { side } else { -side },
        height: side,
        roll,
    };
    let mut samples = vec![0.0; size.area() * background.get_channels().count()];
    background.sample(&pose, size, &mut samples);
    (samples, size, pose)
}

/// Searches one stage's training images.
pub(super) struct Miner<'a> {
    pub sampler: &'a WindowSampler<'a>,
    /// The stages before it.
    pub earlier_stages: &'a [StageNetwork],
}

impl Miner<'_> {
    /// Up to `max_count` windows of a scene that reach this stage, and the number of windows that were searched.
    pub fn mine_scene(
        &self,
        scene_index: usize,
        max_count: usize,
        generator: &mut Generator,
    ) -> (Vec<Negative>, usize) {
        let (scene, plan) = (&self.sampler.scenes[scene_index], self.sampler.plan);
        let (mut poses, window_count) = if scene.kind == SceneKind::Background {
            let (samples, size, view_pose) = draw_view(&scene.pyramid, generator);
            let view = ImagePyramid::from_samples(&samples, size);
            let last_window = plan.stages[plan.stages.len() - 1].stage.window;
            let min_size = last_window.height.min(last_window.width) as f32;
            let (poses, window_count) = self.find_windows(&view, min_size, max_count, generator);
            let to_source = |pose| view_pose.apply_offset(view.get_bounds().find_offset(&pose));
            (poses.into_iter().map(to_source).collect_vec(), window_count)
        } else {
            // Another scale gives other windows on each pass.
            let factor = plan.cascade.context * ScanRange::SCALE_STEP.powf(draw_symmetric(generator, 0.5));
            let min_size = plan.cascade.get_min_size(scene.pyramid.get_size()) * factor;
            self.find_windows(&scene.pyramid, min_size, max_count, generator)
        };
        poses.shuffle(generator);
        let negatives = poses.into_iter().filter(|pose| !self.has_object(scene, pose)).take(max_count);
        (negatives.map(|pose| Negative { scene_index, pose }).collect(), window_count)
    }

    /// The first stage gets `random_count` windows at random, since any window reaches it.
    fn find_windows(
        &self,
        pyramid: &ImagePyramid,
        min_size: f32,
        random_count: usize,
        generator: &mut Generator,
    ) -> (Vec<Pose>, usize) {
        let range = ScanRange { min_size, aspect_ratio: self.sampler.plan.cascade.aspect_ratio };
        let Some(first) = self.earlier_stages.first() else {
            let draw = |_| draw_random_window(&pyramid.get_bounds(), range.aspect_ratio, min_size, generator);
            return ((0..random_count).map(draw).collect(), random_count);
        };
        let window_count =
            range.list_grids(pyramid.get_size(), first.get_format()).iter().map(|grid| grid.size.area()).sum();
        let candidates = find_candidates(self.earlier_stages, pyramid, range);
        (candidates.into_iter().map(|candidate| candidate.pose).collect(), window_count)
    }

    fn has_object(&self, scene: &Scene, window: &Pose) -> bool {
        let cascade = &self.sampler.plan.cascade;
        let pose = Pose { width: window.width / cascade.context, height: window.height / cascade.context, ..*window };
        scene.objects.iter().filter(|object| cascade.classes.contains(&object.class)).any(|object| {
            object.pose.compute_overlap(&pose) > MAX_NEGATIVE_OVERLAP
                || (object.is_ignored && object.pose.compute_intersection(&pose) > 0.5 * pose.get_area())
        })
    }
}
