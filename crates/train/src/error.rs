use pyranet_kernels::ShapeError;

/// What memory is needed for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Allocation {
    /// Resized images, or a copy of them.
    #[strum(to_string = "the images")]
    Images,
    /// A detector's training images.
    #[strum(to_string = "the photographs")]
    Photographs,
    /// A PyraNet's parameters and activations.
    #[strum(to_string = "the PyraNet")]
    PyraNet,
    /// A Neocognitron's templates and planes.
    #[strum(to_string = "the Neocognitron")]
    Neocognitron,
    /// The matrices of Levenberg-Marquardt.
    #[strum(to_string = "the Gauss-Newton matrix")]
    GaussNewton,
    /// A matrix with a row and a column for each image.
    #[strum(to_string = "the kernel matrix")]
    KernelMatrix,
}

/// Why training could not start or finish.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Sizes or settings that do not fit together.
    #[error(transparent)]
    Shape(#[from] ShapeError),
    /// The trainer cannot train this network.
    #[error("{0}")]
    Unsuitable(String),
    /// A saved state has a different trainer from the one that resumes it.
    #[error("the saved state has trainer {actual}, expected {expected}")]
    TrainerMismatch {
        /// The name of the trainer that resumes the run.
        expected: String,
        /// The name in the state.
        actual: String,
    },
    /// A custom trainer was deserialised, and has not been given its type.
    #[error("trainer {name} is deserialised and cannot run; call State::attach_trainer with a Trainer::custom")]
    DetachedTrainer {
        /// The trainer's name.
        name: String,
    },
    /// A custom trainer's saved state does not decode as its type.
    #[error("cannot decode the saved state of trainer {name}: {cause}")]
    InvalidTrainerState {
        /// The trainer's name.
        name: String,
        /// The decoder's message.
        cause: String,
    },
    /// The GPU failed.
    #[error("{0}")]
    Device(String),
    /// The loss grew without bound.
    #[error("training diverged in epoch {epoch}: the loss went from {first:.3} to {last:.3e}")]
    Diverged {
        /// The epoch in which it was noticed.
        epoch: usize,
        /// The loss before training.
        first: f64,
        /// The loss in that epoch.
        last: f64,
    },
    /// Self-organisation found no feature in any image.
    #[error(
        "stage {stage} found no features: the images are blank, or the stage below is silent at its recognition threshold"
    )]
    NoFeatures {
        /// The stage, counted from 1.
        stage: usize,
    },
    /// Self-organisation found no feature in any image of one class.
    #[error("every image of class {class} is blank")]
    BlankClass {
        /// The index of the class.
        class: usize,
    },
    /// The work does not fit in memory.
    #[error("not enough memory for {allocation}: about {} MB more are needed", byte_count / 1_000_000)]
    OutOfMemory {
        /// What the memory is for.
        allocation: Allocation,
        /// An estimate of its size.
        byte_count: usize,
    },
    /// The observer asked to stop.
    #[error("interrupted")]
    Interrupted,
}

/// The error of any step of gradient training that is given a model of faces.
pub(crate) fn create_untrainable_error() -> ShapeError {
    ShapeError("a model of faces is not trained by gradient; people are enrolled in it".into())
}
