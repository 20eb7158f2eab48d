//! Lock files that the last holder removes.
//!
//! The system releases a lock however the process ends, so a file left by a kill blocks nothing.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use same_file::Handle;

use crate::interrupt::Cleanup;

/// Holds a lock until it is dropped or the process is interrupted.
pub struct Lock {
    _cleanup: Cleanup,
}

#[derive(Debug, Clone, Copy)]
pub enum LockMode {
    /// Fails with [`io::ErrorKind::WouldBlock`] if there is another holder.
    TryExclusive,
    Exclusive,
    Shared,
}

impl Lock {
    pub fn acquire(path: &Path, mode: LockMode) -> io::Result<Self> {
        loop {
            let (file, cleanup) = Cleanup::register(|| open_lock_file(path.into()))?;
            match mode {
                LockMode::TryExclusive => file.try_lock().map_err(|error| match error {
                    TryLockError::WouldBlock => io::ErrorKind::WouldBlock.into(),
                    TryLockError::Error(cause) => cause,
                }),
                LockMode::Exclusive => file.lock(),
                LockMode::Shared => file.lock_shared(),
            }?;
            // The last holder may have removed the file between the opening and the locking.
            if is_file_at(&file, path) {
                return Ok(Self { _cleanup: cleanup });
            }
        }
    }
}

/// The file, and the action that releases it.
fn open_lock_file(path: PathBuf) -> io::Result<(Arc<File>, impl FnOnce() + Send + 'static)> {
    // Windows locks only a handle with read or write access, which append access is not.
    let file = Arc::new(File::options().read(true).write(true).create(true).truncate(false).open(&path)?);
    let held = Arc::clone(&file);
    let release = move || {
        _ = held.unlock();
        if held.try_lock().is_ok() && is_file_at(&held, &path) {
            _ = fs::remove_file(&path);
        }
    };
    Ok((file, release))
}

fn is_file_at(file: &File, path: &Path) -> bool {
    let handles = (file.try_clone().and_then(Handle::from_file), Handle::from_path(path));
    matches!(handles, (Ok(open), Ok(named)) if open == named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_stays_until_its_last_holder_releases_it() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("lock");
        let [first, second] = [(); 2].map(|()| Lock::acquire(&path, LockMode::Shared).unwrap());
        drop(first);
        let refused = Lock::acquire(&path, LockMode::TryExclusive).err().unwrap();
        assert!(refused.kind() == io::ErrorKind::WouldBlock && path.exists());
        drop(second);
        assert!(!path.exists());
    }

    #[test]
    fn the_handle_has_the_read_access_that_windows_requires() {
        let directory = tempfile::tempdir().unwrap();
        let (file, _) = open_lock_file(directory.path().join("lock")).unwrap();
        assert_eq!(io::read_to_string(&*file).unwrap(), "");
    }
}
