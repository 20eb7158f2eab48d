//! Runs Rust without the GIL. Nothing here uses rayon's global pool, whose threads a forked process does not have.
//!
//! | Function | For |
//! |---|---|
//! | [`run_detached`] | Work on the calling thread alone |
//! | [`run_parallel`] | A short parallel step, which may borrow. Ctrl-C takes effect after it |
//! | [`run_job`] | A long run, with a progress bar. Ctrl-C returns at once |

use std::{
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use pyo3::{exceptions::PyRuntimeError, prelude::*};
use pyranet_train::{ConfigError, Event, Phase, Progress, TrainingObserver, Warning};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Result, emit_warning};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_THREAD_COUNT: usize = 1024;

/// The keyword `threads`. `None` means all cores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadCount(Option<usize>);

impl ThreadCount {
    pub const ALL_CORES: Self = Self(None);
}

impl FromPyObject<'_, '_> for ThreadCount {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match value.extract() {
            Ok(count @ (None | Some(1..=MAX_THREAD_COUNT))) => Ok(Self(count)),
            _ => {
                let expected = format!("None or from 1 to {MAX_THREAD_COUNT}");
                Err(crate::error::Error::from(ConfigError::invalid_value("threads", expected, value.repr()?)).into())
            }
        }
    }
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn create_pool(threads: ThreadCount) -> Result<ThreadPool> {
    let pool = ThreadPoolBuilder::new().num_threads(threads.0.unwrap_or(0)).build();
    Ok(pool.map_err(|cause| PyRuntimeError::new_err(format!("cannot start threads: {cause}; lower `threads`")))?)
}

/// This process's pool of that size. Pools are never dropped, since one that was inherited has no threads to stop.
/// The lock is held only with the GIL, so `fork` never copies it locked.
fn get_shared_pool(_: Python<'_>, threads: ThreadCount) -> Result<&'static ThreadPool> {
    static POOLS: Mutex<Vec<(u32, ThreadCount, &'static ThreadPool)>> = Mutex::new(Vec::new());
    let (mut pools, process_id) = (lock_mutex(&POOLS), std::process::id());
    pools.retain(|&(owner_id, ..)| owner_id == process_id);
    if let Some(&(.., pool)) = pools.iter().find(|&&(_, count, _)| count == threads) {
        return Ok(pool);
    }
    let pool = Box::leak(Box::new(create_pool(threads)?));
    pools.push((process_id, threads, pool));
    Ok(pool)
}

/// Turns a panic into a `RuntimeError`. PyO3's own exception for it would escape `except Exception`.
fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        Err(PyRuntimeError::new_err(format!("internal error in pyranet: {}", message.unwrap_or("no message"))).into())
    })
}

/// Runs `work`, which must not use rayon, on this thread.
pub fn run_detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    py.detach(|| catch_panic(work))
}

/// Runs `work` on a pool, then emits the warnings that it gave its observer and handles any pending signal.
pub fn run_parallel<T: Send>(
    py: Python<'_>,
    threads: ThreadCount,
    work: impl FnOnce(&mut dyn TrainingObserver) -> Result<T> + Send,
) -> Result<T> {
    let (pool, mut observer) = (get_shared_pool(py, threads)?, JobObserver::default());
    let result = run_detached(py, || pool.install(|| work(&mut observer)));
    observer.emit_warnings(py)?;
    py.check_signals()?;
    result
}

/// Runs `work` on a pool of its own, while this thread emits its warnings, calls `progress` with the label, position
/// and length of its current phase, and handles signals. After an exception here, `work` stops after its next epoch.
pub fn run_job<T: Send + 'static>(
    py: Python<'_>,
    threads: ThreadCount,
    progress: &Bound<'_, PyAny>,
    work: impl FnOnce(&mut dyn TrainingObserver) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (pool, observer) = (create_pool(threads)?, JobObserver::default());
    let (sender, receiver) = mpsc::channel();
    let mut worker_observer = observer.clone();
    // Sending fails only after a cancellation.
    pool.spawn(move || drop(sender.send(catch_panic(|| work(&mut worker_observer)))));

    let receiver = Mutex::new(receiver);
    let wait_for_result = || loop {
        let received = py.detach(|| lock_mutex(&receiver).recv_timeout(POLL_INTERVAL));
        observer.emit_warnings(py)?;
        match received {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => Err(PyRuntimeError::new_err("the worker thread has ended"))?,
        }
        let PhaseProgress { label, position, length } = observer.lock_state().phase.clone();
        progress.call1((label, position, length))?;
    };
    let result = wait_for_result();
    observer.lock_state().is_cancelled = true;
    result
}

#[derive(Clone, Default)]
struct PhaseProgress {
    label: String,
    position: usize,
    length: usize,
}

#[derive(Default)]
struct JobState {
    phase: PhaseProgress,
    warnings: Vec<Warning>,
    is_cancelled: bool,
}

/// Shares a run's state with the thread that has the GIL.
#[derive(Clone, Default)]
struct JobObserver(Arc<Mutex<JobState>>);

impl JobObserver {
    fn lock_state(&self) -> MutexGuard<'_, JobState> {
        lock_mutex(&self.0)
    }

    fn start_phase(&self, label: impl Into<String>, length: usize) {
        self.lock_state().phase = PhaseProgress { label: label.into(), position: 0, length };
    }

    fn emit_warnings(&self, py: Python<'_>) -> Result<()> {
        let warnings = std::mem::take(&mut self.lock_state().warnings);
        warnings.iter().try_for_each(|warning| emit_warning(py, warning))
    }
}

impl TrainingObserver for JobObserver {
    fn on_event(&mut self, event: &Event<'_>) {
        match *event {
            Event::PhaseStarted { epoch_count, .. } => self.start_phase("Training", epoch_count),
            Event::StageStarted { stage_index, step_count, .. } => {
                self.start_phase(format!("Stage {}", stage_index + 1), step_count);
            }
            Event::FoldStarted { fold_index, fold_count, epoch_count, .. } => {
                self.start_phase(format!("Fold {} of {fold_count}", fold_index + 1), epoch_count);
            }
            _ => {}
        }
    }

    fn on_warning(&mut self, warning: &Warning) {
        self.lock_state().warnings.push(warning.clone());
    }

    fn on_decoding(&mut self, image_count: usize) -> Box<dyn Fn() + Sync> {
        self.start_phase("Reading", image_count);
        let observer = self.clone();
        Box::new(move || observer.lock_state().phase.position += 1)
    }

    fn on_progress(&mut self, progress: &Progress<'_>) -> ControlFlow<()> {
        let mut job = self.lock_state();
        match progress.phase {
            Phase::SelfOrganization { growth, image_count } => {
                let label = format!("Growing stage {}", growth.stage + 1);
                job.phase = PhaseProgress { label, position: growth.presented, length: image_count };
            }
            Phase::Training { state, .. } => job.phase.position = state.get_epoch_count(),
            Phase::Detection(state) => job.phase.position = state.get_step(),
            _ => {}
        }
        if job.is_cancelled { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
