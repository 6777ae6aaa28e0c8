//! The files of the workspace at a step: what the step changed, and how to get them back.

use std::path::Path;

use reseal_kernel::{Checkpoint, Event};
use serde::Serialize;

use crate::{
    CheckedOut, Error, ErrorKind, FileChange, Result, Snapshot,
    file_tree::{changes_between, check_out, summary_of, tree_of},
};

/// Who changed the files that a step records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangedBy {
    /// They changed while no call of this run was under way. So a person did it, or another program.
    Person,
    /// The call that the step answers.
    Call,
    /// The same in a child, whose siblings work in the same folder at the same time.
    CallOrSibling,
    /// The check.
    Check,
    /// The run's children.
    Children,
    /// They changed while the outcome of a call was unknown, so that call or a person did it.
    CallOrPerson,
    /// The program that was being recorded, or anyone else who worked in its folder.
    Program,
}

/// What a step records of the workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LogFiles {
    /// Whether the files are no longer recorded from this step on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unrecorded: bool,
    /// Who made the changes. The first snapshot has nothing to be compared with, and so nobody.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<ChangedBy>,
    /// In the first snapshot, the number of files and links.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The changes since the step before. In the first snapshot, only what it leaves out.
    pub changes: Vec<FileChange>,
}

impl Snapshot {
    pub(super) fn files_of_step(&self, checkpoint: &Checkpoint) -> Result<Option<LogFiles>> {
        let source = self.source();
        if checkpoint.event.workspace().is_none() {
            return Ok(None);
        }
        let Some(tree) = tree_of(checkpoint) else {
            return Ok(Some(LogFiles { unrecorded: true, ..LogFiles::default() }));
        };
        let parent = source.held_parent(self.root, &source.position(self.root)?)?;
        let parent = parent.map(|parent| source.checkpoint(parent)).transpose()?;
        let Some(earlier_tree) = parent.as_ref().and_then(tree_of) else {
            let (count, changes) = summary_of(source, tree)?;
            return Ok(Some(LogFiles { count: Some(count), changes, ..LogFiles::default() }));
        };
        let by = match checkpoint.event {
            Event::Result { .. } | Event::OversizeResult { .. } if checkpoint.origin.is_some() => {
                ChangedBy::CallOrSibling
            }
            Event::Result { .. } | Event::OversizeResult { .. } => ChangedBy::Call,
            Event::Check { .. } => ChangedBy::Check,
            Event::Child { .. } => ChangedBy::Children,
            Event::Resolve { .. } => ChangedBy::CallOrPerson,
            Event::Snapshot { .. } => ChangedBy::Program,
            _ => ChangedBy::Person,
        };
        let changes = changes_between((source, Some(earlier_tree)), (source, tree))?;
        Ok((!changes.is_empty()).then_some(LogFiles { by: Some(by), changes, ..LogFiles::default() }))
    }

    /// Writes the workspace as it was at this step into `folder`, which must be new or empty.
    pub fn check_out(&self, folder: &Path) -> Result<CheckedOut> {
        let checkpoint = self.checkpoint()?;
        let Some(tree) = tree_of(&checkpoint) else {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("the files of step {} were not recorded", checkpoint.step),
            )
            .with_hint("with snapshots = true in [workspace], a run has them from its first input on"));
        };
        check_out(self.source(), tree, folder)
    }
}
