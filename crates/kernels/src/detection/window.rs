use super::pyramid::ImagePyramid;
use crate::{InstructionSet, Size, image::Channels, simd::LANES};

/// What a detector's network reads of a window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WindowFormat {
    /// The samples in each plane.
    pub size: Size,
    /// Luma alone, or with two chroma planes.
    pub channels: Channels,
}

impl WindowFormat {
    /// Added to the luma's variance, so that the noise of a flat window is not amplified.
    pub const VARIANCE_OFFSET: f32 = 25.0;
    /// The factor on chroma, which keeps its absolute level.
    pub const CHROMA_SCALE: f32 = 1.0 / 16.0;
    pub(super) const CHROMA_OFFSET: f32 = -(ImagePyramid::NEUTRAL_CHROMA as f32) * Self::CHROMA_SCALE;

    /// The number of values in a window.
    pub fn count_values(&self) -> usize {
        self.size.area() * self.channels.count()
    }

    /// The size of the network's input, in which the planes' rows alternate. A field that is as many times taller
    /// sums the planes.
    pub fn get_input_size(&self) -> Size {
        Size::new(self.size.height * self.channels.count(), self.size.width)
    }

    /// Converts the result of [`ImagePyramid::sample`] to the network's `inputs`: luma becomes
    /// (x − mean) / √(variance + [`Self::VARIANCE_OFFSET`]), and chroma is centred and scaled.
    pub fn standardize(&self, samples: &[f32], inputs: &mut [f32]) {
        let (area, width, plane_count) = (self.size.area(), self.size.width, self.channels.count());
        InstructionSet::vectorise(
            #[inline(always)]
            || {
                let mean = sum_terms(&samples[..area], |value| value) / area as f32;
                let variance = sum_terms(&samples[..area], |value| (value - mean) * (value - mean)) / area as f32;
                let scale = 1.0 / (variance + Self::VARIANCE_OFFSET).sqrt();
                let run_length = if plane_count == 1 { area } else { width };
                for (plane, samples) in samples.chunks_exact(area).enumerate().take(plane_count) {
                    let (scale, offset) =
                        if plane == 0 { (scale, -mean * scale) } else { (Self::CHROMA_SCALE, Self::CHROMA_OFFSET) };
                    for (row, samples) in samples.chunks_exact(run_length).enumerate() {
                        for (input, sample) in inputs[(row * plane_count + plane) * width..].iter_mut().zip(samples) {
                            *input = sample * scale + offset;
                        }
                    }
                }
            },
        );
    }
}

/// A sum for each lane lets the compiler vectorise it.
#[inline(always)]
fn sum_terms(values: &[f32], get_term: impl Fn(f32) -> f32) -> f32 {
    let ((vectors, rest), mut sums) = (values.as_chunks::<LANES>(), [0.0; LANES]);
    for vector in vectors {
        for (sum, &value) in sums.iter_mut().zip(vector) {
            *sum += get_term(value);
        }
    }
    sums.into_iter().chain(rest.iter().map(|&value| get_term(value))).sum()
}
