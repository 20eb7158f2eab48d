//! The values from which a range is inferred: those of a whole data set.

use std::{
    collections::BTreeMap,
    fmt,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use itertools::Itertools;
use pyranet_kernels::image::{Channels, SampleType};
use rayon::prelude::*;

use crate::{
    decode::read_raster,
    value_range::{Declaration, ValueSummary, get_type_max, is_conclusive, is_valid},
};

/// The summary of all values of each sample type.
pub(crate) type Totals = BTreeMap<SampleType, ValueSummary>;

type FileLister = Box<dyn Fn() -> Box<dyn Iterator<Item = PathBuf> + Send> + Send + Sync>;

/// The arrays and files of all splits. The files are decoded for it only when an image leaves its range open, which an
/// ordinary 8-bit one does not.
pub(crate) struct RangeScope {
    array_totals: Totals,
    list_files: FileLister,
    surveyed_totals: Mutex<Totals>,
}

impl fmt::Debug for RangeScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RangeScope").field("surveyed_totals", &self.surveyed_totals).finish_non_exhaustive()
    }
}

impl RangeScope {
    pub fn new<I: Iterator<Item = PathBuf> + Send + 'static>(
        array_summaries: impl IntoIterator<Item = (SampleType, ValueSummary)>,
        list_files: impl Fn() -> I + Send + Sync + 'static,
    ) -> Self {
        let mut array_totals = Totals::new();
        for (sample_type, summary) in array_summaries {
            let total = array_totals.entry(sample_type).or_insert(summary);
            *total = total.merge(summary);
        }
        Self { array_totals, list_files: Box::new(move || Box::new(list_files())), surveyed_totals: Mutex::default() }
    }

    pub fn from_paths<'a>(
        array_summaries: impl IntoIterator<Item = (SampleType, ValueSummary)>,
        paths: impl Iterator<Item = &'a PathBuf>,
    ) -> Self {
        let paths: Arc<[PathBuf]> = paths.dedup().cloned().collect();
        Self::new(array_summaries, move || {
            let paths = paths.clone();
            (0..paths.len()).map(move |index| paths[index].clone())
        })
    }

    fn lock_totals(&self) -> MutexGuard<'_, Totals> {
        self.surveyed_totals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Summarises the values of `sample_type`, until further ones cannot change their range. No image is kept.
    pub fn find_total(&self, sample_type: SampleType) -> ValueSummary {
        if let Some(&total) = self.lock_totals().get(&sample_type) {
            return total;
        }
        let summarize_file = |path: PathBuf| {
            let raster = read_raster(&path, Channels::Grey).ok().filter(|raster| raster.sample_type == sample_type)?;
            match raster.declaration {
                Declaration::MaxValue(max) => {
                    (get_type_max(sample_type) == Some(max)).then(|| ValueSummary::from_unsigned_max(max))
                }
                // A file that is refused must not decide the range of the others.
                _ => Some(raster.summarize_colours()).filter(|&summary| is_valid(summary)),
            }
        };
        // `Err` ends the reduction early.
        let check_open = |total| if is_conclusive(sample_type, total) { Err(total) } else { Ok(total) };
        let array_total = self.array_totals.get(&sample_type).copied().unwrap_or(ValueSummary::EMPTY);
        let outcome = check_open(array_total).and_then(|_| {
            let summaries = (self.list_files)().par_bridge().filter_map(summarize_file).map(check_open);
            summaries.try_reduce(|| array_total, |a, b| Ok(a.merge(b)))
        });
        let (Ok(total) | Err(total)) = outcome;
        self.lock_totals().insert(sample_type, total);
        total
    }
}
