//! Compares two trees of files, and shows each change to a text as a unified diff.

use std::{collections::BTreeMap, time::Duration};

use reseal_kernel::{Cid, Payload};
use serde::Serialize;
use similar::TextDiff;

use super::node::{Entry, Item, Node, damaged, entries_under};
use crate::{
    Result, Source,
    store::source::{CidSet, ERASED},
};

/// One comparison reads at most this much of its files' text. A step that unpacks an archive must not stall a log.
const COMPARED_BYTES_MAX: u64 = 32 << 20;
/// After this long, the diff of one file is finished roughly. It is then longer than it need be, and still right.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);
/// No system takes a longer path or link, so one that is longer is not read.
pub(super) const PATH_BYTES_MAX: u64 = 4096;

/// What happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileChangeKind {
    /// It is new.
    Added,
    /// Its content or its kind is another.
    Changed,
    /// It is gone, or is now ignored.
    Removed,
    /// It is on disk, and is not recorded.
    LeftOut,
}

/// How one path differs between two snapshots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FileChange {
    /// From the workspace. That of a folder ends in a slash.
    pub path: String,
    /// What happened to it.
    pub change: FileChangeKind,
    /// The hunks of a unified diff, if it is a text that has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// What a diff does not show, or why there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// The bytes of an entry's path, or `None` if they were erased.
pub(super) fn path_of(source: &dyn Source, entry: &Entry) -> Result<Option<Vec<u8>>> {
    if entry.path.content_bytes() > PATH_BYTES_MAX {
        return Err(damaged(format!("a path has more than {PATH_BYTES_MAX} bytes")));
    }
    source.read_content(entry.path, <[u8]>::to_vec)
}

pub(super) fn shown_path(path: Option<&[u8]>) -> String {
    path.map_or(ERASED.into(), |path| String::from_utf8_lossy(path).into())
}

/// The changes from one tree to another, by path. The trees may be in different sources.
pub(crate) fn changes_between(from: (&dyn Source, Option<Cid>), to: (&dyn Source, Cid)) -> Result<Vec<FileChange>> {
    let ((from_source, from_tree), (to_source, to_tree)) = (from, to);
    let (from_nodes, to_nodes) = differing_nodes((from_source, from_tree), (to_source, to_tree))?;

    // An erased path is told from others by its CID.
    let mut by_path = BTreeMap::<(Option<Vec<u8>>, Option<Cid>), [Option<Item>; 2]>::new();
    for (side, (source, nodes)) in [(from_source, from_nodes), (to_source, to_nodes)].into_iter().enumerate() {
        for entry in entries_under(source, nodes)? {
            let path = path_of(source, &entry)?;
            let erased = path.is_none().then_some(entry.path.cid());
            by_path.entry((path, erased)).or_default()[side] = Some(entry.item);
        }
    }
    let mut comparison = Comparison { sources: [from_source, to_source], bytes_left: COMPARED_BYTES_MAX };
    let mut changes = Vec::new();
    for ((path, _), [before, after]) in by_path {
        if before != after {
            changes.extend(comparison.change(shown_path(path.as_deref()), before, after)?);
        }
    }
    Ok(changes)
}

/// The nodes of each tree that hold all the entries in which the two differ.
fn differing_nodes(from: (&dyn Source, Option<Cid>), to: (&dyn Source, Cid)) -> Result<(Vec<Cid>, Vec<Cid>)> {
    let (mut from_nodes, mut to_nodes) = (Vec::new(), Vec::new());
    let mut seen = CidSet::default();
    let mut pending = vec![(from.1, Some(to.1))];
    while let Some((before, after)) = pending.pop() {
        if before == after {
            continue;
        }
        // A node that repeats is not opened again. `entries_under` then refuses it.
        if let Some((before, after)) = before.zip(after).filter(|(_, after)| seen.insert(*after))
            && let Node::Branches(mut before) = Node::read(from.0, before)?
            && let Node::Branches(after) = Node::read(to.0, after)?
        {
            pending.extend(after.into_iter().map(|(digit, branch)| (before.remove(&digit), Some(branch))));
            from_nodes.extend(before.into_values());
            continue;
        }
        from_nodes.extend(before);
        to_nodes.extend(after);
    }
    Ok((from_nodes, to_nodes))
}

struct Comparison<'a> {
    sources: [&'a dyn Source; 2],
    bytes_left: u64,
}

impl Comparison<'_> {
    /// `None` if the two differ only in their salts.
    fn change(&mut self, mut path: String, before: Option<Item>, after: Option<Item>) -> Result<Option<FileChange>> {
        let change = match (before, after) {
            (_, Some(Item::LeftOut(why))) => return Ok(Some(FileChange::left_out(path, why))),
            (None | Some(Item::LeftOut(_)), Some(_)) => FileChangeKind::Added,
            (_, None) => FileChangeKind::Removed,
            _ => FileChangeKind::Changed,
        };
        if after.or(before) == Some(Item::Folder) {
            path.push('/');
        }
        let mut notes = Vec::new();
        if matches!(before, Some(Item::LeftOut(_))) {
            notes.push("it was left out before".into());
        }
        if let Some(item) = after.filter(|after| kind_of(*after) != before.map_or("a file", kind_of)) {
            let is_plain_folder = item == Item::Folder && before.is_none();
            notes.extend((!is_plain_folder).then(|| format!("it is {}", kind_of(item))));
        }
        let mut diff = None;
        match self.diff([before, after].map(|item| item.and_then(Item::content)))? {
            Ok(hunks) => diff = Some(hunks).filter(|hunks| !hunks.is_empty()),
            Err(why) => notes.push(why),
        }
        let note = Some(notes.join(", and ")).filter(|note| !note.is_empty());
        let is_same = change == FileChangeKind::Changed && diff.is_none() && note.is_none();
        Ok((!is_same).then_some(FileChange { path, change, diff, note }))
    }

    /// The hunks, or else why there are none.
    fn diff(&mut self, payloads: [Option<Payload>; 2]) -> Result<Result<String, String>> {
        if payloads[0] == payloads[1] {
            return Ok(Ok(String::new()));
        }
        let [size_before, size_after] = payloads.map(|payload| payload.map_or(0, |it| it.content_bytes()));
        let sizes = format!("{size_before} → {size_after} bytes");
        let Some(bytes_left) = self.bytes_left.checked_sub(size_before + size_after) else {
            return Ok(Err(format!("there is too much text to compare ({sizes})")));
        };
        self.bytes_left = bytes_left;

        let mut contents = [Vec::new(), Vec::new()];
        for (side, payload) in payloads.into_iter().enumerate() {
            let Some(payload) = payload else { continue };
            match self.sources[side].read_content(payload, <[u8]>::to_vec)? {
                Some(content) => contents[side] = content,
                None => return Ok(Err("a version of it was erased".into())),
            }
        }
        let as_text = |side: usize| str::from_utf8(&contents[side]).ok().filter(|text| !text.contains('\0'));
        Ok(match as_text(0).zip(as_text(1)) {
            _ if contents[0] == contents[1] => Ok(String::new()),
            Some((before, after)) => {
                Ok(TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(before, after).unified_diff().to_string())
            }
            None => Err(format!("it is not UTF-8 text ({sizes})")),
        })
    }
}

fn kind_of(item: Item) -> &'static str {
    match item {
        Item::File(_) | Item::LeftOut(_) => "a file",
        Item::Executable(_) => "executable",
        Item::Link(_) => "a symbolic link",
        Item::Folder => "a folder",
    }
}

impl FileChange {
    pub(super) fn left_out(path: String, why: impl ToString) -> Self {
        Self { path, change: FileChangeKind::LeftOut, diff: None, note: Some(why.to_string()) }
    }
}

/// The number of files and links in a tree, and all that it leaves out.
pub(crate) fn summary_of(source: &dyn Source, tree: Cid) -> Result<(u64, Vec<FileChange>)> {
    let mut count = 0;
    let mut left_out = Vec::new();
    for entry in entries_under(source, [tree])? {
        count += u64::from(entry.item.content().is_some());
        if let Item::LeftOut(why) = entry.item {
            left_out.push(FileChange::left_out(shown_path(path_of(source, &entry)?.as_deref()), why));
        }
    }
    left_out.sort_by(|left, right| left.path.cmp(&right.path));
    Ok((count, left_out))
}

/// The paths in a tree whose name or content is one of the `wanted` payloads.
pub(crate) fn paths_holding(source: &dyn Source, tree: Cid, wanted: impl Fn(Cid) -> bool) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for entry in entries_under(source, [tree])? {
        if wanted(entry.path.cid()) || entry.item.content().is_some_and(|content| wanted(content.cid())) {
            paths.push(shown_path(path_of(source, &entry)?.as_deref()));
        }
    }
    paths.sort();
    Ok(paths)
}
