//! Images as bytes: storage, resizing, normalisation and augmentation.

mod channels;
mod examples;
mod images;
mod normalize;
mod resize;
mod sample;
mod value_range;
mod view;

pub use channels::{Channels, GREY_FACTORS, grey};
pub use examples::Examples;
pub use images::Images;
pub use normalize::{Affine, Normalization};
pub use resize::resize;
pub use sample::AugmentedSample;
pub use value_range::{SampleType, ValueRange};
pub use view::ImageView;
