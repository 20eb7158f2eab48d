//! Photographs with boxes, made by pasting crops on backgrounds, for data that has no real ones.

use pyranet_kernels::Size;
use pyranet_models::detector::{ImagePyramid, Pose};
use rand::{RngExt, seq::IndexedRandom};

use super::{
    augmentation::{compute_cutout_mask, draw_symmetric},
    mining::draw_view,
    sampler::draw_random_window,
    scene::{Object, Scene, SceneKind},
};
use crate::Generator;

/// The shorter side of the smallest pasted crop, over that of the smallest window.
const MIN_SIZE_FACTOR: f32 = 1.1;

/// A view of one of `backgrounds` with one of `crops` in it; `None` if the crop does not fit.
pub(super) fn compose_scene(
    crops: &[&Scene],
    backgrounds: &[&Scene],
    min_size: f32,
    max_roll: f32,
    generator: &mut Generator,
) -> Option<Scene> {
    let (crop, background) = (crops.choose(generator)?, backgrounds.choose(generator)?);
    let (mut samples, size, _) = draw_view(&background.pyramid, generator);
    let object = crop.objects[0];
    // With this margin, the crop stays inside the view at any rotation.
    let inner_side = 0.7 * size.width as f32;
    let inner = Pose {
        x: size.width as f32 / 2.0,
        y: size.height as f32 / 2.0,
        width: inner_side,
        height: inner_side,
        roll: 0.0,
    };
    let mut pose =
        draw_random_window(&inner, object.pose.width / object.pose.height, MIN_SIZE_FACTOR * min_size, generator);
    pose.roll = draw_symmetric(generator, max_roll) * generator.random::<f32>();

    let reach = pose.width.hypot(pose.height) * 0.6;
    let [columns, rows] = [(pose.x, size.width), (pose.y, size.height)]
        .map(|(centre, side)| (centre - reach) as usize..((centre + reach) as usize).min(side));
    let region_size = Size::new(rows.len(), columns.len());
    let region = Pose::from_corner(columns.start as f32, rows.start as f32, columns.len() as f32, rows.len() as f32);
    if region_size.height.min(region_size.width) < 4 || pose.width.max(pose.height) > inner_side {
        return None;
    }
    let mut pasted = vec![0.0; region_size.area() * crop.pyramid.get_channels().count()];
    crop.pyramid.sample(&object.pose.apply_offset(pose.find_offset(&region)), region_size, &mut pasted);
    let mask = compute_cutout_mask(&pose, &region, region_size, generator);
    for (plane, pasted) in samples.chunks_exact_mut(size.area()).zip(pasted.chunks_exact(mask.len())) {
        for (index, (pasted, share)) in pasted.iter().zip(&mask).enumerate() {
            let (row, column) = (rows.start + index / columns.len(), columns.start + index % columns.len());
            let sample = &mut plane[row * size.width + column];
            *sample = pasted + (*sample - pasted) * share;
        }
    }
    Some(Scene {
        name: format!("{} pasted on {}", crop.name, background.name),
        kind: SceneKind::Labelled,
        pyramid: ImagePyramid::from_samples(&samples, size),
        objects: vec![Object { pose, ..object }],
    })
}
