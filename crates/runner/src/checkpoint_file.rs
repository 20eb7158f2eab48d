//! The file beside a run's output that holds its checkpoint.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use pyranet_train::{Checkpoint, Progress};

use crate::output::{Output, append_to_file_name};

pub struct CheckpointFile(Output);

impl CheckpointFile {
    /// Claims the file beside `output`. Fails if there is nothing to resume, or if starting again would lose a run.
    pub fn claim(output: &Path, resume: bool, force: bool, inputs: &[&Path]) -> Result<Self> {
        let file = Output::claim(&append_to_file_name(output, ".state"), true, inputs)?;
        let (exists, path) = (file.path().exists(), file.path().display());
        ensure!(exists || !resume, "there is no saved state to resume: {path} does not exist");
        ensure!(
            !exists || resume || force,
            "{path} holds an unfinished run; add --resume to continue it, or --force to start again"
        );
        Ok(Self(file))
    }

    pub fn get_path(&self) -> &Path {
        self.0.path()
    }

    pub fn save(&self, progress: &Progress<'_>) -> Result<()> {
        let is_written = self.0.try_write(&progress.encode_checkpoint()?)?;
        ensure!(is_written, "{} was written by another program, and is kept", self.get_path().display());
        Ok(())
    }

    pub fn load(&self) -> Result<Checkpoint> {
        let path = self.get_path().display();
        let bytes = fs::read(self.get_path()).with_context(|| format!("cannot read {path}"))?;
        Checkpoint::from_bytes(&bytes)
            .map_err(|cause| anyhow!("{path}: {cause}; start again with --force instead of --resume"))
    }

    pub fn remove(&self) {
        self.0.remove();
    }
}
