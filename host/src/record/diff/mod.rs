//! Finds where two chains diverge, and how they differ from there.

mod change;
mod describe;

use std::collections::HashSet;

pub use change::Change;
pub(crate) use describe::describe;
use reseal_kernel::Cid;
use serde::Serialize;

use crate::{
    FileChange, LogEntry, Result, Snapshot,
    file_tree::{changes_between, tree_of},
};

/// How two checkpoints differ.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// Whether they are one checkpoint.
    pub equal: bool,
    /// The last step that they share, unless they differ from the start.
    pub common_step: Option<u64>,
    /// Its root.
    pub common_root: Option<Cid>,
    /// The steps of the first from where their messages diverge.
    pub left: Vec<LogEntry>,
    /// The steps of the second, from the same point.
    pub right: Vec<LogEntry>,
    /// How their memories differ.
    pub memory: Vec<Change>,
    /// How their definitions differ.
    pub definition: Vec<Change>,
    /// How their working folders differ, if both are recorded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileChange>,
}

impl Snapshot {
    /// Compares this checkpoint with another, in any store or bundle.
    pub fn diff(&self, other: &Self) -> Result<Diff> {
        let common_root = self.latest_common_root(other)?;
        let common_step = match common_root {
            Some(root) => Some(self.source().checkpoint(root)?.step),
            None => None,
        };
        let mut left = self.entries_after(common_step)?;
        let mut right = other.entries_after(common_step)?;
        if common_step.is_none() {
            // Chains with different definitions share no root, but their messages may still start alike.
            let alike = left.iter().zip(&right).take_while(|(left, right)| are_alike(left, right)).count();
            left.drain(..alike);
            right.drain(..alike);
        }
        let memory = Change::between(&self.memory()?, &other.memory()?);
        let definition = Change::between_agents(&self.spec()?, &other.spec()?);
        let files = match tree_of(&self.checkpoint()?).zip(tree_of(&other.checkpoint()?)) {
            Some((own, others)) => changes_between((self.source(), Some(own)), (other.source(), others))?,
            None => Vec::new(),
        };
        Ok(Diff { equal: self.root == other.root, common_step, common_root, left, right, memory, definition, files })
    }

    fn latest_common_root(&self, other: &Self) -> Result<Option<Cid>> {
        let other_roots: HashSet<Cid> = other.source().chain(other.root, 0)?.into_iter().collect();
        let own_roots = self.source().chain(self.root, 0)?;
        Ok(own_roots.into_iter().rfind(|root| other_roots.contains(root)))
    }

    /// The entries after `step`, or all of them if there is no such step.
    fn entries_after(&self, step: Option<u64>) -> Result<Vec<LogEntry>> {
        match step {
            Some(step) => self.log(step)?.skip(1).collect(),
            None => self.log(0)?.collect(),
        }
    }
}

/// Whether two entries differ only in their roots. Step 0 always passes, since definitions are compared separately.
fn are_alike(left: &LogEntry, right: &LogEntry) -> bool {
    left.step == 0 || *left == LogEntry { root: left.root, ..right.clone() }
}
