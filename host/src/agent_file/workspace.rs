//! `[workspace]`: where an agent's tools work, and where the paths in its file then lead.

use std::path::{Path, PathBuf};

use super::{AgentFile, invalid, programs::script_index};
use crate::{Launcher, Result, SnapshotLimits, WorkingFolder, real_path::real_path};

impl AgentFile {
    /// The real path of the folder that `[workspace]` names.
    fn named_workspace(&self) -> Option<PathBuf> {
        real_path(&self.folder().join(&self.written.workspace.as_ref()?.folder))
    }

    /// The real path of the folder in which the tools work, unless that is simply the file's own.
    pub(super) fn workspace(&self) -> Option<PathBuf> {
        self.fork_workspace.clone().or_else(|| self.named_workspace())
    }

    /// The workspace as a run notes it.
    pub(crate) fn working_folder(&self) -> Result<Option<WorkingFolder>> {
        let Some(path) = self.workspace() else { return Ok(None) };
        if !path.is_dir() {
            let hint = match self.fork_workspace {
                Some(_) => "`reseal checkout RUN FOLDER` writes this fork's files there again",
                None => "make it, or change folder in [workspace]",
            };
            return Err(invalid(format!("the workspace {} is not a folder", path.display())).with_hint(hint));
        }
        Ok(Some(WorkingFolder::new(path, self.snapshot_limits()?)))
    }

    fn snapshot_limits(&self) -> Result<Option<SnapshotLimits>> {
        let Some(written) = self.written.workspace.as_ref().filter(|written| written.snapshots) else {
            return Ok(None);
        };
        let limit = |name: &str, value: Option<u64>, of: fn(SnapshotLimits) -> u64| {
            let ceiling = of(SnapshotLimits::CEILING);
            match value.unwrap_or(of(SnapshotLimits::default())) {
                value if (1..=ceiling).contains(&value) => Ok(value),
                value => Err(invalid(format!("{name} in [workspace] cannot be {value}"))
                    .with_hint(format!("write a number from 1 to {ceiling}"))),
            }
        };
        Ok(Some(SnapshotLimits {
            file_bytes: limit("file_bytes", written.file_bytes, |limits| limits.file_bytes)?,
            files: limit("files", written.files, |limits| limits.files)?,
            total_bytes: limit("total_bytes", written.total_bytes, |limits| limits.total_bytes)?,
        }))
    }

    /// Where a path in the file leads. In a fork, one that is inside the workspace leads into the fork's folder.
    pub(super) fn locate(&self, written: &Path) -> PathBuf {
        let path = match (written.strip_prefix("~"), std::env::home_dir()) {
            (Ok(inside_home), Some(home)) => home.join(inside_home),
            _ => self.folder().join(written),
        };
        let moved =
            || Some(self.fork_workspace.as_ref()?.join(real_path(&path)?.strip_prefix(self.named_workspace()?).ok()?));
        moved().unwrap_or(path)
    }

    /// Starts programs in the workspace.
    pub(super) fn workspace_launcher(&self) -> Launcher {
        let launcher = self.launcher_in(self.workspace().as_deref().unwrap_or(self.folder()));
        if self.fork_workspace.is_some() { launcher.apart_from_git() } else { launcher }
    }

    /// A command starts in the workspace. Its program and its script are still found beside the agent file, if they are
    /// there, so that no file in the workspace can take their place.
    pub(super) fn anchored(&self, words: &[String]) -> Vec<String> {
        let mut words = words.to_vec();
        if self.workspace().is_none() {
            return words;
        }
        let program_index = words.first().filter(|program| program.contains('/')).map(|_| 0);
        for index in [program_index, script_index(&words)].into_iter().flatten() {
            let beside: PathBuf = self.folder().join(&words[index]).components().collect();
            if beside.is_file() {
                words[index] = beside.to_string_lossy().into();
            }
        }
        words
    }
}
