//! Counts of the calls that this process makes to a device.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;

static DISPATCH_COUNT: AtomicU64 = AtomicU64::new(0);
static UPLOAD_COUNT: AtomicU64 = AtomicU64::new(0);
static READBACK_COUNT: AtomicU64 = AtomicU64::new(0);

/// What was asked of a device, by all threads.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct DeviceCounts {
    /// GPU kernels run, Burn's own included.
    pub dispatch_count: u64,
    /// Tensors that these crates copied to a device. A kernel's scalar arguments are not counted.
    pub upload_count: u64,
    /// Tensors that these crates copied from a device.
    pub readback_count: u64,
}

/// Counts from its creation on. It replaces any other CubeCL launch observer while it exists.
pub struct DeviceCounter {
    start: DeviceCounts,
    #[cfg(feature = "wgpu")]
    _observation: burn_cubecl::cubecl::logging::LaunchObservation,
}

impl DeviceCounter {
    /// Starts counting.
    pub fn start() -> Self {
        Self {
            start: load_totals(),
            #[cfg(feature = "wgpu")]
            _observation: dispatches::observe_launches(),
        }
    }

    /// The calls since [`Self::start`].
    pub fn get_counts(&self) -> DeviceCounts {
        let totals = load_totals();
        DeviceCounts {
            dispatch_count: totals.dispatch_count - self.start.dispatch_count,
            upload_count: totals.upload_count - self.start.upload_count,
            readback_count: totals.readback_count - self.start.readback_count,
        }
    }
}

fn load_totals() -> DeviceCounts {
    DeviceCounts {
        dispatch_count: DISPATCH_COUNT.load(Ordering::Relaxed),
        upload_count: UPLOAD_COUNT.load(Ordering::Relaxed),
        readback_count: READBACK_COUNT.load(Ordering::Relaxed),
    }
}

pub(crate) fn record_upload() {
    UPLOAD_COUNT.fetch_add(1, Ordering::Relaxed);
}

pub(crate) fn record_readback() {
    READBACK_COUNT.fetch_add(1, Ordering::Relaxed);
}

#[cfg(feature = "wgpu")]
pub(crate) use dispatches::{record_replay, run_uncounted};

#[cfg(feature = "wgpu")]
mod dispatches {
    use std::{cell::Cell, sync::Arc};

    use burn_cubecl::cubecl::logging::{LaunchObservation, LaunchObserver};

    use super::{DISPATCH_COUNT, Ordering};

    thread_local! {
        static IS_COUNTING: Cell<bool> = const { Cell::new(true) };
    }

    struct LaunchCounter;

    impl LaunchObserver for LaunchCounter {
        fn launched(&self, _kernel: &'static str) {
            DISPATCH_COUNT.fetch_add(IS_COUNTING.get().into(), Ordering::Relaxed);
        }
    }

    pub fn observe_launches() -> LaunchObservation {
        LaunchObservation::new(Arc::new(LaunchCounter))
    }

    /// CubeCL's observer does not see the dispatches of a replayed graph.
    pub fn record_replay(dispatch_count: usize) {
        DISPATCH_COUNT.fetch_add(dispatch_count as u64, Ordering::Relaxed);
    }

    /// For launches that are recorded into a graph and not executed.
    pub fn run_uncounted(launch: impl FnOnce()) {
        IS_COUNTING.set(false);
        launch();
        IS_COUNTING.set(true);
    }
}
