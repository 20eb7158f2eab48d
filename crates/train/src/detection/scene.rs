//! Decoded images with their objects.

use pyranet_data::boxes::LabelledBox;
use pyranet_models::detector::{ImagePyramid, Pose};

/// A labelled box.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Object {
    pub class: usize,
    pub pose: Pose,
    /// Neither finding it nor missing it counts.
    pub is_ignored: bool,
}

impl From<&LabelledBox> for Object {
    fn from(&LabelledBox { class, x, y, width, height, is_ignored }: &LabelledBox) -> Self {
        Self { class, pose: Pose::from_corner(x, y, width, height), is_ignored }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SceneKind {
    /// A photograph with boxes, which may have missed some objects.
    Labelled,
    /// A photograph without objects.
    Background,
    /// One object that fills the image or, if there is none, one negative.
    Crop,
}

#[derive(Debug, Clone)]
pub(super) struct Scene {
    pub name: String,
    pub kind: SceneKind,
    pub pyramid: ImagePyramid,
    pub objects: Vec<Object>,
}

impl Scene {
    /// The objects that are not ignored.
    pub fn iter_objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| !object.is_ignored)
    }
}

/// The number of objects of each class that are not ignored.
pub(super) fn count_objects(scenes: &[Scene], class_count: usize) -> Vec<usize> {
    let mut counts = vec![0; class_count];
    scenes.iter().flat_map(Scene::iter_objects).for_each(|object| counts[object.class] += 1);
    counts
}
