//! Finds where two chains diverge, and how they differ from there.

mod change;
mod describe;
mod words;

use std::{collections::HashSet, time::Instant};

pub use change::Change;
pub(crate) use describe::describe;
use reseal_kernel::{Cid, Event, Role};
use reseal_wire::json;
use serde::Serialize;
use similar::{Algorithm, DiffTag};
pub(crate) use words::{shorter_word_diff, word_diff};

use super::CHILD_DEPTH_MAX;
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
    /// Whether they have the same inputs, calls, results and answers, whatever their definitions.
    pub same_behaviour: bool,
    /// The steps of the first that the second lacks. Ids, usage and thinking make no difference.
    pub left: Vec<LogEntry>,
    /// The steps of the second that the first lacks.
    pub right: Vec<LogEntry>,
    /// How their memories differ.
    pub memory: Vec<Change>,
    /// How their definitions differ.
    pub definition: Vec<Change>,
    /// How their workspaces differ, if both are recorded.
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
        let (left, right) = unshared(self.steps_after(common_step, 0)?, other.steps_after(common_step, 0)?);
        let same_behaviour = left.iter().chain(&right).all(|entry| entry.kind == "amend");
        let memory = Change::between(&self.memory()?, &other.memory()?);
        let definition = Change::between_agents(&self.spec()?, &other.spec()?);
        let files = match tree_of(&self.checkpoint()?).zip(tree_of(&other.checkpoint()?)) {
            Some((own, others)) => changes_between((self.source(), Some(own)), (other.source(), others))?,
            None => Vec::new(),
        };
        Ok(Diff {
            equal: self.root == other.root,
            common_step,
            common_root,
            same_behaviour,
            left,
            right,
            memory,
            definition,
            files,
        })
    }

    fn latest_common_root(&self, other: &Self) -> Result<Option<Cid>> {
        let other_roots: HashSet<Cid> = other.source().chain(other.root, 0)?.into_iter().collect();
        let own_roots = self.source().chain(self.root, 0)?;
        Ok(own_roots.into_iter().rfind(|root| other_roots.contains(root)))
    }

    /// The steps after `step`, or all of them if there is no such step. `depth` counts the parents of this chain.
    fn steps_after(&self, step: Option<u64>, depth: usize) -> Result<Steps> {
        let entries = self.log(step.unwrap_or(0))?.skip(usize::from(step.is_some())).collect::<Result<Vec<_>>>()?;
        let mut keys = Vec::new();
        for entry in &entries {
            let child_keys = match self.source().checkpoint(entry.root)?.event {
                Event::Child { root, .. } if depth < CHILD_DEPTH_MAX => {
                    self.at_root(root).steps_after(None, depth + 1)?.keys
                }
                _ => Vec::new(),
            };
            keys.push(behaviour_key(entry, &child_keys));
        }
        Ok(Steps { entries, keys })
    }
}

/// A hash of what a step says and does.
type Key = [u8; blake3::OUT_LEN];

struct Steps {
    entries: Vec<LogEntry>,
    keys: Vec<Key>,
}

/// Lines the steps up, and leaves out those that say and do the same on both sides.
fn unshared(left: Steps, right: Steps) -> (Vec<LogEntry>, Vec<LogEntry>) {
    let deadline = Some(Instant::now() + words::PATIENCE);
    let (mut only_left, mut only_right) = (Vec::new(), Vec::new());
    for operation in similar::capture_diff_slices_deadline(Algorithm::Myers, &left.keys, &right.keys, deadline) {
        if operation.tag() != DiffTag::Equal {
            only_left.extend_from_slice(&left.entries[operation.old_range()]);
            only_right.extend_from_slice(&right.entries[operation.new_range()]);
        }
    }
    (only_left, only_right)
}

/// The end of a child stands for all the steps of that child, which have `child_keys`.
fn behaviour_key(entry: &LogEntry, child_keys: &[Key]) -> Key {
    // Definitions are compared apart, and the text of a child's end is only its root.
    let text = entry.text.as_ref().filter(|_| !["start", "amend", "child"].contains(&entry.kind));
    let calls: Vec<_> = entry.calls.iter().map(|call| (&call.name, json::canonical(&call.arguments))).collect();
    let notes: Vec<_> = entry.notes.iter().filter(|_| entry.role.is_none()).map(|note| &note.text).collect();
    let files: Vec<_> =
        entry.attachments.iter().map(|file| (&file.name, &file.media_type, file.bytes, file.cid)).collect();
    // Someone else's conversation can then be compared with a run of Reseal's own.
    let kind = match entry.role {
        Some(Role::User) => "input",
        Some(Role::Assistant) => "reply",
        Some(Role::Tool) => "result",
        _ => entry.kind,
    };
    let said = (kind, text, &entry.input, &entry.system, files);
    blake3::hash(serde_json::json!([said, calls, notes, entry.error, entry.halt, child_keys]).to_string().as_bytes())
        .into()
}
