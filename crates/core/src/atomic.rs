//! Atomic file writes: a crash or a full disk leaves the previous file intact.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use tempfile::NamedTempFile;

use crate::error::Error;

/// Who may read a file that is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FileAccess {
    /// Those who could read the file that it replaces, or else any new file.
    #[default]
    Default,
    /// On Unix, only its owner. Elsewhere it has the permissions of its directory.
    Owner,
}

impl FileAccess {
    /// As [`write_atomically`], with this access.
    pub fn write_file(self, path: &Path, bytes: &[u8]) -> Result<(), Error> {
        let result = write_temporary_file(path, bytes, self)
            .and_then(|file| file.persist(path).map_err(|failure| failure.error));
        result.map(drop).map_err(|cause| Error::Write { path: path.into(), cause })
    }

    /// As [`create_atomically`], with this access.
    pub fn create_file(self, path: &Path, bytes: &[u8]) -> Result<(), Error> {
        let result = write_temporary_file(path, bytes, self)
            .and_then(|file| file.persist_noclobber(path).map_err(|failure| failure.error));
        result.map(drop).map_err(|cause| Error::Write { path: path.into(), cause })
    }
}

/// Creates or replaces `path` with `bytes`. A file that is replaced keeps its permissions.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    FileAccess::Default.write_file(path, bytes)
}

/// Creates `path` with `bytes`. If it exists, the error's cause is [`io::ErrorKind::AlreadyExists`].
pub fn create_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    FileAccess::Default.create_file(path, bytes)
}

fn write_temporary_file(path: &Path, bytes: &[u8], access: FileAccess) -> io::Result<NamedTempFile> {
    let directory = path.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    builder.prefix(".pyranet-");
    let mut file = if access == FileAccess::Owner {
        builder.tempfile_in(directory)?
    } else if let Ok(replaced) = path.metadata() {
        let file = builder.tempfile_in(directory)?;
        // The mode's group bits refer to this group. Only its members may set it.
        #[cfg(unix)]
        let _ = std::os::unix::fs::fchown(&file, None, Some(std::os::unix::fs::MetadataExt::gid(&replaced)));
        file.as_file().set_permissions(replaced.permissions())?;
        file
    } else {
        // `create_new` gives the usual permissions, where a temporary file's are private.
        builder.make_in(directory, |path| File::create_new(path))?
    };
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}
