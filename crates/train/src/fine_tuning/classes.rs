//! Removes, appends and replaces the classes of a valid model.

use pyranet_kernels::ShapeError;
use pyranet_models::ModelParts;

use super::{dispatch::get_family_mut, features::retain_rows};
use crate::Generator;

/// Appends `names`, without changing any predicted label.
pub(super) fn append_classes(model: &mut ModelParts, names: &[String]) -> Result<(), ShapeError> {
    if names.is_empty() {
        return Ok(());
    }
    model.classes.extend_from_slice(names);
    get_family_mut(&mut model.architecture)?.extend_classes(&mut model.parameters, model.classes.len())
}

/// Removes each class whose entry in `is_kept` is false. The other classes' outputs are unchanged.
pub(super) fn retain_classes(model: &mut ModelParts, is_kept: &[bool]) -> Result<(), ShapeError> {
    if !is_kept.contains(&false) {
        return Ok(());
    }
    model.classes = retain_rows(&model.classes, is_kept);
    if let Some(statistics) = &mut model.statistics {
        statistics.image_counts = retain_rows(&statistics.image_counts, is_kept);
        statistics.means = retain_rows(&statistics.means, is_kept);
    }
    get_family_mut(&mut model.architecture)?.retain_classes(&mut model.parameters, is_kept)
}

/// Replaces the last layer with an untrained one for `names`.
pub(super) fn replace_classes(
    model: &mut ModelParts,
    names: &[String],
    generator: &mut Generator,
) -> Result<(), ShapeError> {
    model.classes = names.to_vec();
    model.statistics = None;
    get_family_mut(&mut model.architecture)?.replace_classes(&mut model.parameters, names.len(), model.loss, generator)
}
