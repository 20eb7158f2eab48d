//! How a stage's cap is shared among the images.

#[derive(Debug, Clone, Copy)]
pub(super) enum Quota {
    /// Any image may seed planes up to the cap.
    Greedy { cap: usize },
    /// The limit rises evenly from `initial_count` to the cap over `image_count` images.
    Paced { cap: usize, initial_count: usize, image_count: usize },
}

impl Quota {
    /// The maximum number of planes after `presented_count` images.
    pub fn get_limit(self, presented_count: usize) -> usize {
        match self {
            Self::Greedy { cap } => cap,
            Self::Paced { cap, initial_count, image_count } => {
                let spare_count = cap.saturating_sub(initial_count);
                initial_count + spare_count.saturating_mul(presented_count.min(image_count)).div_ceil(image_count)
            }
        }
    }
}
