//! One stage on the CPU kernels.

use pyranet_kernels::{
    ShapeError,
    detection::{ImagePyramid, Pose, PoseOffset, WindowFormat, WindowGrid, scan_grid},
    ensure_shape,
    image::Channels,
    pyranet::{Network, TilePass},
};

use super::parts::Stage;

/// The [`PoseOffset`] that an output of 1 means, which gives all outputs a similar range.
pub const OFFSET_UNITS: PoseOffset = [0.1, 0.1, 0.1, 0.1, 0.2];
/// An output beyond this is no estimate, and would move the window off the object.
const MAX_OFFSET_OUTPUT: f32 = 7.0;

/// A scanned window with a higher score passes even beside a better one, which gives its object more votes.
const CONFIDENT_SCORE: f32 = 1.0;

/// A window that may hold an object.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Candidate {
    /// The object's estimated rectangle.
    pub pose: Pose,
    /// The index of its largest score.
    pub class: usize,
    /// That score, as a logit.
    pub score: f32,
}

/// A [`Stage`] that is ready to run.
#[derive(Debug, Clone)]
pub struct StageNetwork {
    stage: Stage,
    format: WindowFormat,
    class_count: usize,
    network: Network,
}

impl StageNetwork {
    /// Fails if the stage's layers do not fit together, or its parameters do not match them.
    pub fn new(stage: Stage, channels: Channels, class_count: usize) -> Result<Self, ShapeError> {
        let architecture = stage.create_architecture(channels, class_count);
        architecture.create_layout()?.check_length(&stage.parameters)?;
        ensure_shape!(stage.parameters.iter().all(|value| value.is_finite()), "some parameters are not finite numbers");
        let format = WindowFormat { size: stage.window, channels };
        Ok(Self { network: architecture.geometry()?, stage, format, class_count })
    }

    /// Its settings and parameters.
    pub fn get_stage(&self) -> &Stage {
        &self.stage
    }

    /// What it reads of a window.
    pub fn get_format(&self) -> WindowFormat {
        self.format
    }

    /// The kernels for one tile of standardised windows.
    pub fn create_pass(&self) -> TilePass<'_> {
        TilePass::new(&self.network, &self.stage.parameters)
    }

    /// The candidate that the network's outputs for the window at `pose` describe.
    pub fn decode_outputs(&self, pose: &Pose, get_output: impl Fn(usize) -> f32) -> Candidate {
        let class = (0..self.class_count).max_by(|&a, &b| get_output(a).total_cmp(&get_output(b))).unwrap_or(0);
        let offset = std::array::from_fn(|index| {
            get_output(self.class_count + index).clamp(-MAX_OFFSET_OUTPUT, MAX_OFFSET_OUTPUT) * OFFSET_UNITS[index]
        });
        Candidate { pose: pose.apply_offset(offset), class, score: get_output(class) }
    }

    /// The candidate for each of `windows`, whether it passes or not. `sample` is [`ImagePyramid::sample`] for a window,
    /// and returns its pose.
    pub fn evaluate_windows<W>(&self, windows: &[W], mut sample: impl FnMut(&W, &mut [f32]) -> Pose) -> Vec<Candidate> {
        let (length, mut pass) = (self.format.count_values(), self.create_pass());
        let (mut samples, mut inputs) =
            (vec![0.0; length], vec![0.0; length * windows.len().min(TilePass::LANE_COUNT)]);
        let (mut candidates, mut poses) = (Vec::with_capacity(windows.len()), Vec::new());
        for tile in windows.chunks(TilePass::LANE_COUNT) {
            poses.clear();
            for (window, inputs) in tile.iter().zip(inputs.chunks_exact_mut(length)) {
                poses.push(sample(window, &mut samples));
                self.format.standardize(&samples, inputs);
            }
            pass.set_inputs(&inputs[..tile.len() * length]);
            let outputs = pass.forward();
            let decode_lane = |(lane, pose)| self.decode_outputs(pose, |output| outputs[output][lane]);
            candidates.extend(poses.iter().enumerate().map(decode_lane));
        }
        candidates
    }

    /// Those of `candidates` that pass this stage too, with their new poses and scores.
    pub fn refine_candidates(&self, pyramid: &ImagePyramid, candidates: &[Candidate]) -> Vec<Candidate> {
        let mut refined = self.evaluate_windows(candidates, |candidate, samples| {
            pyramid.sample(&candidate.pose, self.format.size, samples);
            candidate.pose
        });
        refined.retain(|candidate| candidate.score > self.stage.threshold);
        refined
    }

    /// The windows of `grid` that pass, and are confident or not outscored by an adjacent one.
    pub fn scan_windows(&self, pyramid: &ImagePyramid, grid: &WindowGrid) -> Vec<Candidate> {
        let outputs = scan_grid(&mut self.create_pass(), pyramid, grid);
        let (area, width) = (grid.size.area(), grid.size.width);
        let mut scores = outputs[..area].to_vec();
        for class_scores in outputs[area..self.class_count * area].chunks_exact(area) {
            scores.iter_mut().zip(class_scores).for_each(|(score, &other)| *score = score.max(other));
        }
        let mut candidates = Vec::new();
        for (index, &score) in scores.iter().enumerate().filter(|&(_, &score)| score > self.stage.threshold) {
            let (row, column) = (index / width, index % width);
            let is_outscored = |neighbour: usize| scores.get(neighbour).is_some_and(|&other| other > score);
            let is_peak = !(is_outscored(index.wrapping_sub(width))
                || is_outscored(index + width)
                || (column > 0 && is_outscored(index - 1))
                || (column + 1 < width && is_outscored(index + 1)));
            if is_peak || score > CONFIDENT_SCORE {
                let pose = grid.get_pose(row, column);
                candidates.push(self.decode_outputs(&pose, |output| outputs[output * area + index]));
            }
        }
        candidates
    }
}
