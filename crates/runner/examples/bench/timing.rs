//! Median times.

use std::{collections::BTreeMap, hint::black_box, time::Instant};

/// The seconds of each form of the work.
pub type Times = BTreeMap<&'static str, f64>;

pub fn create_times(seconds: f64) -> Times {
    Times::from([("pyranet", seconds)])
}

/// The median of at least five samples and half a second of them, after a warm-up.
pub fn sample_median(mut sample: impl FnMut() -> f64) -> f64 {
    sample();
    let (clock, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 5 || clock.elapsed().as_secs_f64() < 0.5 {
        samples.push(sample());
    }
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn measure_median<R>(mut work: impl FnMut() -> R) -> f64 {
    sample_median(|| {
        let clock = Instant::now();
        black_box(work());
        clock.elapsed().as_secs_f64()
    })
}
