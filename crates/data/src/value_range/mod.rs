//! Which pixel value means white. `summary` describes the values, `rules` chooses a range for them, and `applied`
//! reports the choice.

mod applied;
mod rules;
mod summary;

pub use applied::{AppliedRange, RangeOrigin, ValueRanges};
pub(crate) use rules::{Declaration, RangeRules, check_clipping, is_conclusive, is_valid};
pub(crate) use summary::{ValueSummary, get_type_max};
