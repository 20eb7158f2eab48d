//! Ctrl-C, and the termination signals of job schedulers.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

pub const STATUS: u8 = 130;

type CleanupActions = BTreeMap<usize, Box<dyn FnOnce() + Send>>;

static DEFERRED: AtomicBool = AtomicBool::new(false);
static REQUESTED: AtomicBool = AtomicBool::new(false);
/// A signal takes this lock before it exits, so holding it delays the exit.
static CLEANUP_ACTIONS: Mutex<CleanupActions> = Mutex::new(BTreeMap::new());

/// Work stopped on request. Holds what to tell the user.
#[derive(Debug)]
pub struct Interrupted(pub String);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Interrupted. {}", self.0)
    }
}

impl std::error::Error for Interrupted {}

pub fn install() -> anyhow::Result<()> {
    ctrlc::set_handler(handle_signal)?;
    #[cfg(unix)]
    install_unix_handlers()?;
    Ok(())
}

#[cfg(unix)]
fn install_unix_handlers() -> std::io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGTERM, SIGXFSZ};

    // Only Linux reports dispositions without `unsafe`. Elsewhere SIGHUP keeps the one that it inherited.
    let ignored_mask = read_ignored_signal_mask().unwrap_or(1 << (SIGHUP - 1));
    let handled = [SIGHUP, SIGTERM].into_iter().filter(|signal| ignored_mask & 1 << (signal - 1) == 0);
    let mut signals = signal_hook::iterator::Signals::new(handled)?;
    // With a handler, a write beyond the file size limit fails and its temporary file is removed.
    signal_hook::flag::register(SIGXFSZ, std::sync::Arc::default())?;
    std::thread::Builder::new().spawn(move || signals.forever().for_each(|_| handle_signal()))?;
    Ok(())
}

#[cfg(unix)]
fn read_ignored_signal_mask() -> Option<u128> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u128::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}

fn handle_signal() {
    if !DEFERRED.load(SeqCst) || REQUESTED.swap(true, SeqCst) {
        let mut actions = lock_cleanup_actions();
        for action in std::mem::take(&mut *actions).into_values() {
            action();
        }
        std::process::exit(STATUS.into());
    }
}

fn lock_cleanup_actions() -> MutexGuard<'static, CleanupActions> {
    CLEANUP_ACTIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on a first Ctrl-C only sets [`requested`]; a second still ends the program at once.
pub fn defer() {
    DEFERRED.store(true, SeqCst);
}

pub fn is_requested() -> bool {
    REQUESTED.load(SeqCst)
}

/// Runs `work` to its end before any signal exits the process. It must not create or drop a [`Cleanup`].
pub fn run_uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _guard = lock_cleanup_actions();
    work()
}

/// An action that runs when this is dropped, or before a signal exits the process.
pub struct Cleanup {
    id: usize,
}

impl Cleanup {
    /// `create` gives a resource and the action that removes it. No signal falls between that and the registration.
    pub fn register<T, A, E>(create: impl FnOnce() -> Result<(T, A), E>) -> Result<(T, Self), E>
    where
        A: FnOnce() + Send + 'static,
    {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        let mut actions = lock_cleanup_actions();
        let (resource, action) = create()?;
        let id = NEXT_ID.fetch_add(1, SeqCst);
        actions.insert(id, Box::new(action));
        Ok((resource, Self { id }))
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let mut actions = lock_cleanup_actions();
        if let Some(action) = actions.remove(&self.id) {
            action();
        }
    }
}
