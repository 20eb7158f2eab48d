//! The augmented windows that one stage trains on.

use itertools::Itertools;
use pyranet_models::detector::{Pose, ScanRange, WindowFormat};
use rand::{RngExt, seq::IndexedRandom};
use rand_distr::StandardNormal;

use super::{
    augmentation::{blend_surroundings, compute_cutout_mask, draw_symmetric, vary_appearance},
    plan::CascadePlan,
    scene::{Scene, SceneKind},
    state::{Negative, OffsetErrors},
};
use crate::Generator;

/// The least deviation of a later stage's windows from their objects, since new objects are located less well.
const MIN_DEVIATIONS: OffsetErrors = [0.015, 0.015, 0.025, 0.015, 0.03];
const NEGATIVE_CUTOUT_RATE: f64 = 0.5;

/// An object in a window.
#[derive(Debug, Clone, Copy)]
pub(super) struct Positive {
    /// The index of its score.
    pub class: usize,
    pub window: Pose,
    /// The window that fits the object.
    pub target: Pose,
}

pub(super) struct WindowSampler<'a> {
    pub scenes: &'a [Scene],
    pub plan: &'a CascadePlan,
    pub format: WindowFormat,
    /// The previous stage's errors; `None` for the first stage, whose windows are those of the scan.
    pub offset_errors: Option<OffsetErrors>,
    /// For each class of the cascade, the scene and the window of each object.
    objects: Vec<Vec<(&'a Scene, Pose)>>,
    /// What surrounds a crop; empty if there are no crops.
    backgrounds: Vec<&'a Scene>,
}

impl<'a> WindowSampler<'a> {
    pub fn new(
        scenes: &'a [Scene],
        plan: &'a CascadePlan,
        format: WindowFormat,
        offset_errors: Option<OffsetErrors>,
    ) -> Self {
        let (classes, context) = (&plan.cascade.classes, plan.cascade.context);
        let mut objects = vec![Vec::new(); classes.len()];
        for scene in scenes {
            for object in scene.iter_objects() {
                if let Some(class) = classes.iter().position(|&class| class == object.class) {
                    let Pose { width, height, .. } = object.pose;
                    objects[class]
                        .push((scene, Pose { width: width * context, height: height * context, ..object.pose }));
                }
            }
        }
        let has_crops = scenes.iter().any(|scene| scene.kind == SceneKind::Crop);
        let backgrounds = scenes.iter().filter(|scene| has_crops && scene.kind == SceneKind::Background).collect_vec();
        Self { scenes, plan, format, offset_errors, objects, backgrounds }
    }

    /// Each class is as likely as any other.
    fn choose_object(&self, generator: &mut Generator) -> (usize, &'a Scene, Pose) {
        let class = generator.random_range(0..self.objects.len());
        let (scene, pose) = self.objects[class][generator.random_range(0..self.objects[class].len())];
        (class, scene, pose)
    }

    fn draw_mirroring(&self, pose: Pose, generator: &mut Generator) -> Pose {
        if self.plan.flips && generator.random() { pose.mirror() } else { pose }
    }

    /// A window as this stage would be given it for an object at `target`.
    fn draw_window(&self, target: &Pose, generator: &mut Generator) -> Pose {
        if let Some(errors) = self.offset_errors {
            let spread = 1.2 * generator.random_range(0.5..1.4);
            let [right, down, scale, stretch, roll] = std::array::from_fn(|axis| {
                spread * errors[axis].hypot(MIN_DEVIATIONS[axis]) * generator.sample::<f32, _>(StandardNormal)
            });
            return target.apply_offset([right, down, scale + stretch, scale - stretch, roll]);
        }
        // A little more than the gaps of the scan, in position and in scale.
        let [right, down] =
            [self.format.size.width, self.format.size.height].map(|side| draw_symmetric(generator, 0.65 / side as f32));
        let scale = draw_symmetric(generator, 0.65 * ScanRange::SCALE_STEP.ln());
        let stretch = (self.plan.cascade.aspect_ratio * target.height / target.width.abs()).ln() / 2.0
            + draw_symmetric(generator, 0.06);
        // Most objects are nearly upright.
        let max_roll = self.plan.max_roll * if generator.random_bool(0.4) { 0.3 } else { 1.0 };
        target.apply_offset([right, down, scale + stretch, scale - stretch, draw_symmetric(generator, max_roll)])
    }

    pub fn write_positive(&self, generator: &mut Generator, samples: &mut [f32]) -> Positive {
        let (class, scene, target) = self.choose_object(generator);
        let target = self.draw_mirroring(target, generator);
        let window = self.draw_window(&target, generator);
        scene.pyramid.sample(&window, self.format.size, samples);
        self.replace_surroundings(&target, &window, generator, samples);
        vary_appearance(samples, self.format.size, generator);
        Positive { class, window, target }
    }

    pub fn write_negative(&self, negative: &Negative, generator: &mut Generator, samples: &mut [f32]) {
        let offset = [0.04, 0.04, 0.06, 0.06, 0.08].map(|bound| draw_symmetric(generator, bound));
        let window = self.draw_mirroring(negative.pose, generator).apply_offset(offset);
        self.scenes[negative.scene_index].pyramid.sample(&window, self.format.size, samples);
        // If only objects had an outline, it would give them away.
        if !self.backgrounds.is_empty() && generator.random_bool(NEGATIVE_CUTOUT_RATE) {
            self.replace_surroundings(&window, &self.draw_window(&window, generator), generator, samples);
        }
        vary_appearance(samples, self.format.size, generator);
    }

    /// A small part of an object, which is no object.
    pub fn write_part(&self, generator: &mut Generator, samples: &mut [f32]) {
        let (_, scene, object) = self.choose_object(generator);
        let scale: f32 = generator.random_range(0.25..0.5) / self.plan.cascade.context;
        let [right, down] = [0; 2].map(|_| draw_symmetric(generator, 0.5 - scale / 2.0));
        let window = object.apply_offset([right, down, scale.ln(), scale.ln(), draw_symmetric(generator, 0.5)]);
        scene.pyramid.sample(&window, self.format.size, samples);
        vary_appearance(samples, self.format.size, generator);
    }

    /// A crop has nothing beyond its edges, so a background is shown there.
    fn replace_surroundings(&self, object: &Pose, window: &Pose, generator: &mut Generator, samples: &mut [f32]) {
        let Some(background) = self.backgrounds.choose(generator) else { return };
        let mut surroundings = vec![0.0; samples.len()];
        let pose = draw_random_window(&background.pyramid.get_bounds(), 1.0, 24.0, generator);
        background.pyramid.sample(&pose, self.format.size, &mut surroundings);
        let mask = compute_cutout_mask(object, window, self.format.size, generator);
        blend_surroundings(samples, &surroundings, &mask, generator);
    }
}

/// An upright window in `bounds`, whose shorter side is at least `min_size`. Small ones are the most frequent, as in a scan.
pub(super) fn draw_random_window(bounds: &Pose, aspect_ratio: f32, min_size: f32, generator: &mut Generator) -> Pose {
    let min_width = min_size * aspect_ratio.max(1.0);
    let max_width = bounds.width.min(bounds.height * aspect_ratio).max(min_width);
    let width = (min_width / (1.0 - generator.random::<f32>()).powf(0.75)).min(max_width);
    let height = width / aspect_ratio;
    let x = bounds.x + draw_symmetric(generator, (bounds.width - 0.6 * width).max(0.0) / 2.0);
    let y = bounds.y + draw_symmetric(generator, (bounds.height - 0.6 * height).max(0.0) / 2.0);
    Pose { x, y, width, height, roll: 0.0 }
}

/// A generator that depends only on `seed` and `position`, so that any thread makes the same choices.
pub(super) fn create_generator(seed: u64, position: [usize; 3]) -> Generator {
    let mix = |key: u64, &part: &usize| <Generator as rand::SeedableRng>::seed_from_u64(key ^ part as u64).random();
    let key = position.iter().fold(mix(seed, &0), mix);
    rand::SeedableRng::seed_from_u64(key)
}
