use serde::{Deserialize, Serialize};

/// A rotated rectangle, in the pixels of an image whose top left corner is (0, 0).
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Pose {
    /// The centre's distance from the left edge.
    pub x: f32,
    /// The centre's distance from the top edge.
    pub y: f32,
    /// Negative if the rectangle is read from right to left, which mirrors its contents.
    pub width: f32,
    /// Above 0.
    pub height: f32,
    /// Its clockwise rotation about the centre, in radians.
    pub roll: f32,
}

/// One pose as seen from another: the shift along the other's axes as fractions of its sides, the logarithms of the
/// ratios of their widths and heights, and the difference in roll.
pub type PoseOffset = [f32; 5];

impl Pose {
    /// The upright rectangle with its top left corner at (`left`, `top`).
    pub fn from_corner(left: f32, top: f32, width: f32, height: f32) -> Self {
        Self { x: left + width / 2.0, y: top + height / 2.0, width, height, roll: 0.0 }
    }

    /// The side of a square of the same area.
    pub fn get_side(&self) -> f32 {
        (self.width.abs() * self.height).sqrt()
    }

    /// The same rectangle, read in the opposite horizontal direction.
    pub fn mirror(self) -> Self {
        Self { width: -self.width, ..self }
    }

    /// The pose that is at `offset` from this one.
    pub fn apply_offset(&self, [right, down, log_width, log_height, roll]: PoseOffset) -> Self {
        let ((sin, cos), right, down) = (self.roll.sin_cos(), right * self.width, down * self.height);
        Self {
            x: self.x + right * cos - down * sin,
            y: self.y + right * sin + down * cos,
            width: self.width * log_width.exp(),
            height: self.height * log_height.exp(),
            roll: self.roll + roll * self.width.signum(),
        }
    }

    /// The inverse of [`Self::apply_offset`]. It ignores whether `target` is mirrored.
    pub fn find_offset(&self, target: &Self) -> PoseOffset {
        let ((sin, cos), right, down) = (self.roll.sin_cos(), target.x - self.x, target.y - self.y);
        [
            (right * cos + down * sin) / self.width,
            (down * cos - right * sin) / self.height,
            (target.width / self.width).abs().ln(),
            (target.height / self.height).ln(),
            (target.roll - self.roll) * self.width.signum(),
        ]
    }

    /// The area in both rectangles, taken as upright.
    pub fn compute_intersection(&self, other: &Self) -> f32 {
        let intersect = |distance: f32, first: f32, second: f32| {
            ((first + second) / 2.0 - distance.abs()).min(first).min(second).max(0.0)
        };
        intersect(self.x - other.x, self.width.abs(), other.width.abs())
            * intersect(self.y - other.y, self.height, other.height)
    }

    /// The intersection over the union (IoU) of the rectangles, taken as upright.
    pub fn compute_overlap(&self, other: &Self) -> f32 {
        let intersection = self.compute_intersection(other);
        intersection / (self.get_area() + other.get_area() - intersection)
    }

    /// The area in pixels.
    pub fn get_area(&self) -> f32 {
        self.width.abs() * self.height
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finding_an_offset_inverts_applying_it() {
        let pose = Pose { x: 40.0, y: 30.0, width: 20.0, height: 32.0, roll: 0.6 };
        let offset = [0.1, -0.2, 0.3, -0.1, 0.25];
        for pose in [pose, pose.mirror()] {
            let actual = pose.find_offset(&pose.apply_offset(offset));
            assert!(actual.iter().zip(offset).all(|(actual, expected)| (actual - expected).abs() < 1e-5), "{actual:?}");
        }
    }

    #[test]
    fn the_overlap_is_the_intersection_over_the_union() {
        let square = Pose::from_corner(0.0, 0.0, 4.0, 4.0);
        assert_eq!(square.compute_overlap(&Pose::from_corner(2.0, 0.0, 4.0, 4.0)), 8.0 / 24.0);
        assert_eq!(square.compute_overlap(&Pose::from_corner(1.0, 1.0, 2.0, 1.0)), 2.0 / 16.0);
        assert_eq!(square.compute_overlap(&Pose::from_corner(5.0, 5.0, 2.0, 2.0)), 0.0);
    }
}
