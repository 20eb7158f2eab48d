//! Whether an allocation fits in the available memory.

use pyranet_kernels::neocognitron::Layout;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::{Allocation, Error};

/// Smaller requests are not worth the system calls.
const MIN_CHECKED_BYTES: usize = 32 << 20;

/// Fails with [`Error::OutOfMemory`] unless `byte_count` more bytes fit in the address space, in the machine's
/// available memory and swap, and in the process's control group.
pub fn check_allocation(allocation: Allocation, byte_count: usize) -> Result<(), Error> {
    if byte_count < MIN_CHECKED_BYTES || (can_reserve(byte_count) && byte_count as u64 <= get_available_bytes()) {
        return Ok(());
    }
    Err(Error::OutOfMemory { allocation, byte_count })
}

/// The reservation touches no page. `black_box` keeps the optimiser from removing it.
fn can_reserve(byte_count: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let is_reserved = probe.try_reserve_exact(byte_count).is_ok();
    std::hint::black_box(&probe);
    is_reserved
}

fn get_available_bytes() -> u64 {
    let (Ok(pid), Ok(mut system)) = (sysinfo::get_current_pid(), System::new()) else { return u64::MAX };
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let in_machine = system.available_memory() + system.free_swap();
    // A control group's `free_memory` counts the page cache as used.
    let limits = system.process(pid).and_then(sysinfo::Process::cgroup_limits);
    limits
        .map_or(in_machine, |limits| in_machine.min(limits.total_memory.saturating_sub(limits.rss) + limits.free_swap))
}

/// Checks the memory that Levenberg-Marquardt takes for `free_parameter_count` parameters: three `f64` matrices.
pub fn check_gauss_newton(free_parameter_count: usize) -> Result<(), Error> {
    check_allocation(
        Allocation::GaussNewton,
        free_parameter_count.saturating_pow(2).saturating_mul(3 * size_of::<f64>()),
    )
}

/// Checks the memory of a Neocognitron stage as it grows, since its cap may be far above what it reaches.
pub(crate) struct GrowthGuard {
    /// The finished stages and the growing one.
    layout: Layout,
    /// The images that are presented at once.
    image_count: usize,
    next_checked_plane_count: usize,
}

impl GrowthGuard {
    /// Checks are this frequent because the kernels keep the buffers that the templates have outgrown.
    const PLANES_PER_CHECK: usize = 16;
    /// The reallocated weights, and their two arrangements for the kernels, old and new.
    const PARAMETER_COPIES: usize = 5;

    pub fn new(layout: &Layout, stage: usize, image_count: usize) -> Self {
        let mut layout = layout.clone();
        layout.stages.truncate(stage + 1);
        Self { layout, image_count, next_checked_plane_count: 0 }
    }

    /// Checks that a stage with `plane_count` planes can grow until the next check.
    pub fn check(&mut self, plane_count: usize) -> Result<(), Error> {
        let is_due = plane_count >= self.next_checked_plane_count;
        let Some(stage) = self.layout.stages.last_mut().filter(|_| is_due) else { return Ok(()) };
        self.next_checked_plane_count = plane_count + Self::PLANES_PER_CHECK;
        // The last stage reports after a block of images, which may overshoot by as many planes.
        stage.planes = self.next_checked_plane_count + self.image_count;
        let byte_count = Self::PARAMETER_COPIES * stage.parameters() * size_of::<f32>()
            + self.layout.estimate_pass_bytes(self.image_count, true);
        check_allocation(Allocation::Neocognitron, byte_count)
    }
}
