//! Output files, checked before the work that fills them starts.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::SystemTime,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use pyranet_models::{Error, FileAccess};
use rayon::prelude::*;

use crate::{
    interrupt,
    lock::{Lock, LockMode},
};

/// A lock file is removed afterwards, so its suffix is one that no other program uses.
const LOCK: &str = ".pyranet-lock";

/// `path` with `suffix` added to its whole name.
pub fn append_to_file_name(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Changes when a file is written or replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct FileVersion {
    len: u64,
    modified: Option<SystemTime>,
    created: Option<SystemTime>,
}

impl FileVersion {
    fn read(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        Some(Self { len: metadata.len(), modified: metadata.modified().ok(), created: metadata.created().ok() })
    }
}

/// The right to write a file. No other run can hold it at the same time.
pub struct Output {
    path: PathBuf,
    /// The only file that may be replaced: the one that `--force` was given for, or the one that this run wrote.
    replaceable: Mutex<Option<FileVersion>>,
    access: FileAccess,
    _lock: Lock,
}

impl Output {
    /// Fails if `path` cannot be written, is one of `inputs`, or exists and may not be replaced.
    ///
    /// `inputs` must have every file that the command reads, such as [`pyranet_data::Source::list_files`].
    pub fn claim(path: &Path, force: bool, inputs: &[&Path]) -> Result<Self> {
        let shown = path.display();
        let ends_as_folder = path.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
        ensure!(!path.is_dir() && !ends_as_folder, "cannot write {shown}: it is a folder; give a file name");
        ensure!(path.is_file() || !path.exists(), "cannot write {shown}: it is not a regular file");
        let lock_path = append_to_file_name(path, LOCK);
        ensure_not_input(path, inputs)?;
        ensure_not_input(&lock_path, inputs)?;
        let lock = Lock::acquire(&lock_path, LockMode::TryExclusive).map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => anyhow!("another run is writing {shown}, or this command uses it for two outputs"),
            _ => anyhow!(cause).context(format!("cannot write {shown}")),
        })?;
        let existing = FileVersion::read(path);
        ensure!(force || existing.is_none(), "{shown} already exists; add --force to replace it");
        Ok(Self { path: path.into(), replaceable: existing.into(), access: FileAccess::Default, _lock: lock })
    }

    /// As [`Self::claim`], for an output that was not necessarily asked for.
    pub fn claim_if(path: Option<&PathBuf>, force: bool, inputs: &[&Path]) -> Result<Option<Self>> {
        path.map(|path| Self::claim(path, force, inputs)).transpose()
    }

    /// The first name `runs/STEM-N.safetensors` that no run has used or is using.
    pub fn claim_new(stem: &str) -> Result<Self> {
        fs::create_dir_all("runs").context("cannot make the folder runs/; choose a place with --out")?;
        let mut number = 0;
        loop {
            number += 1;
            let path = Path::new("runs").join(format!("{stem}-{number}.safetensors"));
            let taken = || {
                ["", ".state", LOCK].iter().any(|suffix| append_to_file_name(&path, suffix).symlink_metadata().is_ok())
            };
            if !taken() {
                match Self::claim(&path, false, &[]) {
                    Err(_) if taken() => {}
                    outcome => return outcome,
                }
            }
        }
    }

    pub fn with_access(self, access: FileAccess) -> Self {
        Self { access, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the file. If another program has written one there since the claim, that one stays, and the error names
    /// the new file that holds `bytes`.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        if self.try_write(bytes)? {
            return Ok(());
        }
        let mut number = 1;
        while !try_create(&insert_number(&self.path, number), bytes, self.access)? {
            number += 1;
        }
        bail!(
            "{} was written by another program during this run, and is kept; this run's output is in {}",
            self.path.display(),
            insert_number(&self.path, number).display()
        )
    }

    /// Writes the file, or returns false if another program has written one there since the claim.
    pub fn try_write(&self, bytes: &[u8]) -> Result<bool> {
        let mut replaceable = self.replaceable.lock().unwrap_or_else(PoisonError::into_inner);
        if replaceable.is_some() && *replaceable == FileVersion::read(&self.path) {
            interrupt::run_uninterrupted(|| self.access.write_file(&self.path, bytes))?;
        } else if !try_create(&self.path, bytes, self.access)? {
            return Ok(false);
        }
        *replaceable = FileVersion::read(&self.path);
        Ok(true)
    }

    /// Removes the file, unless another program has written it since the claim.
    pub fn remove(&self) {
        let replaceable = self.replaceable.lock().unwrap_or_else(PoisonError::into_inner).take();
        if replaceable.is_some() && replaceable == FileVersion::read(&self.path) {
            _ = fs::remove_file(&self.path);
        }
    }
}

/// Returns false if `path` exists.
fn try_create(path: &Path, bytes: &[u8], access: FileAccess) -> Result<bool> {
    match interrupt::run_uninterrupted(|| access.create_file(path, bytes)) {
        Err(Error::Write { cause, .. }) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
        result => Ok(result.map(|()| true)?),
    }
}

/// `model.safetensors` becomes `model-1.safetensors`.
fn insert_number(path: &Path, number: usize) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

/// Compares files, not paths, which links and case-insensitive file systems make ambiguous.
fn ensure_not_input(path: &Path, inputs: &[&Path]) -> Result<()> {
    let Ok(output) = path.metadata() else { return Ok(()) };
    let is_output = |input: &&Path| {
        // Comparing lengths first saves opening every image.
        input.metadata().is_ok_and(|input| input.is_file() && input.len() == output.len())
            && same_file::is_same_file(input, path).unwrap_or(false)
    };
    ensure!(
        !inputs.par_iter().any(is_output),
        "{} is an input of this command, and is never changed; choose another name",
        path.display()
    );
    Ok(())
}
