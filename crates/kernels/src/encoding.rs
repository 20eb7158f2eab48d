//! How a network's outputs encode classes.

/// Output `i` is the score of class `i`, except that a single output encodes two classes: it is the score of the
/// second, which is predicted if the output is above zero.
///
/// ```
/// use pyranet_kernels::OutputEncoding;
///
/// let single = OutputEncoding::new(1);
/// assert_eq!((single.count_classes(), single.get_class(0)), (2, 1));
/// let three = OutputEncoding::new(3);
/// assert_eq!((three.count_classes(), three.get_class(0)), (3, 0));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OutputEncoding {
    output_count: usize,
}

impl OutputEncoding {
    /// The encoding of a network with `output_count` outputs.
    pub const fn new(output_count: usize) -> Self {
        Self { output_count }
    }

    /// The encoding of `class_count` classes that has the fewest outputs.
    pub const fn for_classes(class_count: usize) -> Self {
        Self::new(if class_count == 2 { 1 } else { class_count })
    }

    /// Whether one output encodes two classes.
    #[inline(always)]
    pub const fn is_single_output(self) -> bool {
        self.output_count == 1
    }

    /// The number of outputs.
    pub const fn count_outputs(self) -> usize {
        self.output_count
    }

    /// The number of classes.
    pub const fn count_classes(self) -> usize {
        if self.is_single_output() { 2 } else { self.output_count }
    }

    /// The class whose score is the output at `output_index`.
    #[inline(always)]
    pub const fn get_class(self, output_index: usize) -> usize {
        if self.is_single_output() { 1 } else { output_index }
    }
}

/// The class that `outputs` predict under their [`OutputEncoding`], and its score. The first class wins a tie.
///
/// ```
/// use pyranet_kernels::strongest_class;
///
/// assert_eq!(strongest_class(&[0.1, 0.7, 0.7]), (1, 0.7));
/// assert_eq!([strongest_class(&[-0.5]), strongest_class(&[0.5])], [(0, 0.5), (1, 0.5)]);
/// ```
pub fn strongest_class(outputs: &[f32]) -> (usize, f32) {
    if OutputEncoding::new(outputs.len()).is_single_output() {
        return (usize::from(outputs[0] > 0.0), outputs[0].abs());
    }
    let mut best = (0, f32::NEG_INFINITY);
    for (class, &output) in outputs.iter().enumerate() {
        if output > best.1 {
            best = (class, output);
        }
    }
    best
}
