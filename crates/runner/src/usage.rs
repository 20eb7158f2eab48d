//! Mistakes in the command line, which end with status 2.

use std::fmt;

#[derive(Debug)]
pub struct UsageError(String);

impl fmt::Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

pub fn create_usage_error(message: impl fmt::Display) -> anyhow::Error {
    UsageError(message.to_string()).into()
}

/// Returns a [`UsageError`] with a formatted message unless the condition holds.
macro_rules! ensure_usage {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::usage::create_usage_error(format!($($message)+)));
        }
    };
}
pub(crate) use ensure_usage;
