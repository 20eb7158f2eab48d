//! Finds objects in whole photographs with cascades of PyraNets. `docs/detection.md` describes the method.
//!
//! ```
//! use pyranet_core::{DetectionOptions, Detector, ImageView, Size};
//!
//! let detector = Detector::load("builtin:face")?;
//! let pixels = vec![128; 480 * 640];
//! for face in detector.detect(ImageView::grey(&pixels, Size::new(480, 640))?, &DetectionOptions::default())? {
//!     println!("{} at {}, {} ({:.2})", face.label, face.x, face.y, face.confidence);
//! }
//! # Ok::<(), pyranet_core::Error>(())
//! ```

mod detect;
mod file;
mod grouping;
mod parts;
mod search;
mod stage;

pub use detect::{Detection, DetectionOptions, Detector};
pub use grouping::group_candidates;
pub use parts::{Calibration, Cascade, DetectorParts, DetectorRecord, Stage};
pub use pyranet_kernels::detection::{ImagePyramid, Pose, PoseOffset, WindowFormat};
pub use search::{ScanRange, find_candidates};
pub use stage::{Candidate, OFFSET_UNITS, StageNetwork};
