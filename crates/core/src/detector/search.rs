//! The search of one image by one cascade.

use itertools::iproduct;
use pyranet_kernels::{
    Size,
    detection::{ImagePyramid, Pose, WindowFormat, WindowGrid},
    map_in_parallel,
};

use super::stage::{Candidate, StageNetwork};

/// The share of a window that may lie beyond an edge of the image.
const MAX_OVERHANG: f32 = 0.2;
/// The windows that are scanned at once, whose samples stay in the cache.
const BLOCK_SIZE: Size = Size::new(16 * WindowGrid::TILE_SIZE.height, 16 * WindowGrid::TILE_SIZE.width);
/// A thread takes at least this many windows through all stages, so that few tiles of the later ones are part empty.
const MIN_JOB_WINDOW_COUNT: usize = 24_000;

/// The windows that the first stage scans: from `min_size` up to the size of the image.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ScanRange {
    /// The shorter side of the smallest window, in pixels.
    pub min_size: f32,
    /// A window's width over its height.
    pub aspect_ratio: f32,
}

impl ScanRange {
    /// The ratio between the sides of the windows of successive scales.
    pub const SCALE_STEP: f32 = 1.26;

    /// The windows of each scale. There are none in an image that is smaller than the smallest window.
    pub fn list_grids(&self, image_size: Size, format: WindowFormat) -> Vec<WindowGrid> {
        let (image_width, image_height) = (image_size.width as f32, image_size.height as f32);
        let mut width = self.min_size * self.aspect_ratio.max(1.0);
        let mut height = width / self.aspect_ratio;
        let mut grids = Vec::new();
        let mut overhang = 0.0;
        while width * (1.0 - 2.0 * overhang) <= image_width && height * (1.0 - 2.0 * overhang) <= image_height {
            overhang = MAX_OVERHANG;
            let [(column_count, x), (row_count, y)] =
                [(image_width, width, format.size.width), (image_height, height, format.size.height)].map(
                    |(image_side, side, sample_count)| {
                        let step = side / sample_count as f32;
                        let step_count = ((image_side - side * (1.0 - 2.0 * MAX_OVERHANG)) / step) as usize;
                        (step_count + 1, (image_side - step_count as f32 * step) / 2.0)
                    },
                );
            let first = Pose { x, y, width, height, roll: 0.0 };
            grids.push(WindowGrid { first, size: Size::new(row_count, column_count), format });
            width *= Self::SCALE_STEP;
            height *= Self::SCALE_STEP;
        }
        grids
    }
}

fn split_into_jobs(grids: &[WindowGrid]) -> Vec<Vec<WindowGrid>> {
    let (mut jobs, mut job, mut window_count) = (Vec::new(), Vec::new(), 0);
    for grid in grids {
        let Size { height, width } = grid.size;
        for (top, left) in iproduct!((0..height).step_by(BLOCK_SIZE.height), (0..width).step_by(BLOCK_SIZE.width)) {
            let size = Size::new(BLOCK_SIZE.height.min(height - top), BLOCK_SIZE.width.min(width - left));
            job.push(WindowGrid { first: grid.get_pose(top, left), size, ..*grid });
            window_count += size.area();
            if window_count >= MIN_JOB_WINDOW_COUNT {
                jobs.push(std::mem::take(&mut job));
                window_count = 0;
            }
        }
    }
    jobs.push(job);
    jobs
}

/// The windows of `range` that pass all of `stages`, in an order that does not depend on the number of threads.
pub fn find_candidates(stages: &[StageNetwork], pyramid: &ImagePyramid, range: ScanRange) -> Vec<Candidate> {
    let Some((first, later_stages)) = stages.split_first() else { return Vec::new() };
    let jobs = split_into_jobs(&range.list_grids(pyramid.get_size(), first.get_format()));
    let run_job = |blocks: &Vec<WindowGrid>| {
        let candidates: Vec<_> = blocks.iter().flat_map(|block| first.scan_windows(pyramid, block)).collect();
        later_stages.iter().fold(candidates, |candidates, stage| stage.refine_candidates(pyramid, &candidates))
    };
    map_in_parallel(jobs.iter(), run_job).concat()
}
