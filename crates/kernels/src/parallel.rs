//! Parallel loops and sums whose results do not depend on the thread count.

use std::{
    ops::Range,
    sync::{Mutex, PoisonError},
};

#[cfg(feature = "rayon")]
pub(crate) use rayon::current_num_threads as get_thread_count;
#[cfg(feature = "rayon")]
use rayon::join;

use crate::{
    Real, Score,
    scratch::Scratch,
    simd::{LANES, Lanes},
};

#[cfg(not(feature = "rayon"))]
pub(crate) fn get_thread_count() -> usize {
    1
}

#[cfg(not(feature = "rayon"))]
fn join(first: impl FnOnce(), second: impl FnOnce()) {
    first();
    second();
}

/// Runs `work` on each job. Threads take one job at a time, so a thread that starts late delays no job.
pub(crate) fn for_each<J>(jobs: impl ExactSizeIterator<Item = J> + Send, work: impl Fn(J) + Sync) {
    let thread_count = if jobs.len() > 1 { get_thread_count().min(jobs.len()) } else { 1 };
    let jobs = Mutex::new(jobs);
    let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    run_on_threads(thread_count, &|| std::iter::from_fn(next).for_each(&work));
}

/// The results of `work` on each of `jobs`, in their order. With the feature `rayon`, all threads take jobs.
pub fn map<J, R: Send>(jobs: impl ExactSizeIterator<Item = J> + Send, work: impl Fn(J) -> R + Sync) -> Vec<R> {
    let mut results: Vec<_> = (0..jobs.len()).map(|_| None).collect();
    for_each(jobs.zip(&mut results), |(job, result)| *result = Some(work(job)));
    results.into_iter().flatten().collect()
}

/// As [`for_each`], but on this thread alone unless `is_parallel`.
pub(crate) fn for_each_if<J>(
    is_parallel: bool,
    jobs: impl ExactSizeIterator<Item = J> + Send,
    work: impl Fn(J) + Sync,
) {
    if is_parallel { for_each(jobs, work) } else { jobs.for_each(work) }
}

fn run_on_threads(thread_count: usize, run_jobs: &(dyn Fn() + Sync)) {
    if thread_count == 1 {
        run_jobs();
    } else {
        join(
            || run_on_threads(thread_count / 2, run_jobs),
            || run_on_threads(thread_count - thread_count / 2, run_jobs),
        );
    }
}

/// Divides `0..item_count` into chunks whose bounds depend on the work alone.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Chunks {
    item_count: usize,
    size: usize,
}

impl Chunks {
    const MAX_CHUNK_COUNT: usize = 64;
    /// The maximum total length of the chunks' partial sums.
    const MAX_PARTIAL_SUM_LEN: usize = 4 << 20;

    /// Chunks of at least `min_size` items, each with a partial sum of `len` numbers.
    pub fn new(item_count: usize, min_size: usize, len: usize) -> Self {
        let max_count = (Self::MAX_PARTIAL_SUM_LEN / len.max(1)).clamp(4, Self::MAX_CHUNK_COUNT);
        Self { item_count, size: item_count.div_ceil(max_count).max(min_size).max(1) }
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Range<usize>> {
        (0..self.item_count).step_by(self.size).map(move |start| start..self.item_count.min(start + self.size))
    }

    /// Runs `work` on each chunk with a zeroed partial sum, then writes the sum of the chunks, in order, to `total`.
    pub fn sum<T: Real>(self, total: &mut [T], work: impl Fn(Range<usize>, &mut [T]) -> Score + Sync) -> Score {
        self.sum_and_fill(total, &mut [], 1, |chunk, partial, _| work(chunk, partial))
    }

    /// As [`Self::sum`], and passes each chunk its part of `results`, which has `per_item` numbers for
    /// each item or none at all.
    pub fn sum_and_fill<T: Real>(
        self,
        total: &mut [T],
        results: &mut [T],
        per_item: usize,
        work: impl Fn(Range<usize>, &mut [T], &mut [T]) -> Score + Sync,
    ) -> Score {
        let mut result_chunks = results.chunks_mut(self.size * per_item);
        let (count, len) = (self.iter().len(), total.len());
        let stride = len.div_ceil(LANES).max(1);
        let mut partials = Scratch::<T>::new(count * stride);
        let mut scores = [Score::default(); Self::MAX_CHUNK_COUNT];
        let jobs = self
            .iter()
            .map(|chunk| (chunk, result_chunks.next().unwrap_or_default()))
            .zip(partials.chunks_mut(stride))
            .zip(&mut scores);
        for_each(jobs, |(((chunk, results), partial), score)| {
            partial.fill(Lanes::default());
            *score = work(chunk, &mut partial.as_flattened_mut()[..len], results);
        });

        let span = ((1 << 17) / count.max(1)).next_multiple_of(LANES);
        for_each(total.chunks_mut(span).enumerate(), |(index, total)| {
            total.fill(T::default());
            for partial in partials.chunks(stride) {
                add(total, &partial.as_flattened()[index * span..]);
            }
        });
        scores[..count].iter().fold(Score::default(), |sum, &score| sum + score)
    }
}

#[inline(always)]
pub(crate) fn add<T: Real>(total: &mut [T], terms: &[T]) {
    for (sum, &term) in total.iter_mut().zip(terms) {
        *sum += term;
    }
}

/// Runs `work` on the jobs `0..jobs`, each thread with a `state` of its own, and passes the state
/// to `fold` after each job, in the order of the jobs. For partial sums too large to keep them all.
#[cfg(feature = "faer")]
pub(crate) fn fold_in_order<S>(
    thread_count: usize,
    jobs: usize,
    state: impl Fn() -> S + Sync,
    work: impl Fn(usize, &mut S) + Sync,
    fold: impl FnMut(&S) + Send,
) {
    use std::{
        panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
        sync::{
            Condvar,
            atomic::{AtomicUsize, Ordering},
        },
    };

    let next_job = AtomicUsize::new(0);
    let (folding, job_folded) = (Mutex::new((0, fold)), Condvar::new());
    run_on_threads(thread_count.clamp(1, jobs.max(1)), &|| {
        let mut thread_state = None;
        loop {
            let job = next_job.fetch_add(1, Ordering::Relaxed);
            if job >= jobs {
                return;
            }
            let thread_state = thread_state.get_or_insert_with(&state);
            // A job that panics still advances the index, or the other threads would deadlock.
            let outcome = catch_unwind(AssertUnwindSafe(|| work(job, thread_state)));
            let guard = folding.lock().unwrap_or_else(PoisonError::into_inner);
            let mut folding =
                job_folded.wait_while(guard, |(next, _)| *next != job).unwrap_or_else(PoisonError::into_inner);
            folding.0 += 1;
            job_folded.notify_all();
            outcome.map_or_else(|panic| resume_unwind(panic), |()| folding.1(thread_state));
        }
    });
}
