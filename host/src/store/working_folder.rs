//! The folder in which a run's tools work, as it is noted beside the run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The folder in which a run's tools work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WorkingFolder {
    /// Its absolute path.
    pub path: PathBuf,
    /// Whether a fork made it for this run. It then takes the place of the folder that the agent file names.
    pub is_own: bool,
    /// If its files are recorded in the chain, the limits on that.
    pub snapshots: Option<SnapshotLimits>,
}

impl WorkingFolder {
    /// A folder whose files are recorded if there are `snapshots`.
    pub fn new(path: impl Into<PathBuf>, snapshots: Option<SnapshotLimits>) -> Self {
        Self { path: path.into(), is_own: false, snapshots }
    }
}

/// How much of a folder is recorded. Whatever is past a limit is left out, and the snapshot names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SnapshotLimits {
    /// The size of one file.
    pub file_bytes: u64,
    /// The number of files, links and folders.
    pub files: u64,
    /// The size of all the files together. The first snapshot holds that much in memory.
    pub total_bytes: u64,
}

impl SnapshotLimits {
    /// The highest value of each limit. A checkout refuses a tree that is larger, since no honest host made it.
    pub const CEILING: Self = Self { file_bytes: 256 << 20, files: 1_000_000, total_bytes: 2 << 30 };
}

impl Default for SnapshotLimits {
    /// Enough for the source of a large project, and too little for a data set that was put there by mistake.
    fn default() -> Self {
        Self { file_bytes: 10 << 20, files: 100_000, total_bytes: 512 << 20 }
    }
}
