//! Changes to the workspace, in words and as diffs.

use super::step_text::bounded;
use crate::{
    ChangedBy, FileChange, LogFiles,
    console::output::{counted, printable_line},
    service::json_name,
};

/// About one screen of changes to small files.
const SHOWN_FILES_MAX: usize = 20;

/// What a step records.
pub(super) fn step_lines(files: &LogFiles, is_full: bool) -> Vec<String> {
    let heading = match files.by {
        None if files.unrecorded => "not recorded from this step on".into(),
        None => format!("{} recorded", counted(files.count.unwrap_or(0), "file")),
        Some(ChangedBy::Person) => "changed before this step by a person, or another program".into(),
        Some(ChangedBy::Call) => "changed by this call".into(),
        Some(ChangedBy::CallOrSibling) => "changed by this call, or by another child".into(),
        Some(ChangedBy::Program) => "changed while the program ran".into(),
        Some(ChangedBy::Check) => "changed by the check".into(),
        Some(ChangedBy::Children) => "changed by the children".into(),
        Some(ChangedBy::CallOrPerson) => "changed by this call, or by a person while it was unknown".into(),
    };
    [format!("(files) {heading}")].into_iter().chain(change_lines(&files.changes, is_full)).collect()
}

/// The lines of a diff are indented further than those that name a file, so that none can pose as one.
pub(super) fn change_lines(changes: &[FileChange], is_full: bool) -> Vec<String> {
    let shown_count = if is_full { changes.len() } else { changes.len().min(SHOWN_FILES_MAX) };
    let mut lines = Vec::new();
    for FileChange { path, change, diff, note } in &changes[..shown_count] {
        let note = note.as_ref().map_or(String::new(), |note| format!(": {note}"));
        lines.push(format!("  {} {}{note}", json_name(change).replace('_', " "), printable_line(path)));
        let hunks = diff.as_deref().map(|diff| bounded(diff, is_full)).unwrap_or_default();
        lines.extend(hunks.lines().map(|line| format!("    {line}")));
    }
    if shown_count < changes.len() {
        lines.push(format!("  and {} more, which --json lists", changes.len() - shown_count));
    }
    lines
}
