/// Sizes or settings that define no valid network, or data whose shape does not match one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ShapeError(pub String);

/// Returns a [`ShapeError`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure_shape {
    ($condition:expr, $($message:tt)+) => {
        let condition: bool = $condition;
        if !condition {
            return Err($crate::ShapeError(format!($($message)+)).into());
        }
    };
}
