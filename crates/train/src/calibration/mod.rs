//! What a PyraNet with input planes measures on images, beside its gradient.

mod distribution;
mod invariance;
mod planes;
mod temperature;

pub(crate) use distribution::{covers_descriptors, fit_region};
pub(crate) use invariance::{measure_invariance, transform_images};
pub(crate) use planes::standardize_planes;
pub(crate) use temperature::fit_temperature;
