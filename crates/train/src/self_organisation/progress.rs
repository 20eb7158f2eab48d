//! Progress reports from the stage that is learning.

use crate::Error;

/// Takes the numbers of planes and of presented images. An error stops the stage.
pub(super) type ProgressCallback<'a> = &'a mut dyn FnMut(usize, usize) -> Result<(), Error>;
