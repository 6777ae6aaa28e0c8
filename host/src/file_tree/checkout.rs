//! Writes a tree of files into a new or empty folder.
//!
//! The tree may come from a stranger. All of it is checked before anything is written. Then every path is made through
//! the folder's handle and replaces nothing, and the links are made last, so no write can pass through one.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt},
};
use reseal_kernel::{Cid, Payload};
use serde::Serialize;

use super::{
    changes::{FileChange, PATH_BYTES_MAX, path_of, shown_path},
    node::{Item, damaged, entries_under},
    scan::is_git_or_store,
};
use crate::{Error, ErrorKind, Result, SnapshotLimits, Source, real_path::real_path};

// The user's umask takes away from these.
const FILE_MODE: u32 = 0o666;
const EXECUTABLE_MODE: u32 = 0o777;

/// What a checkout wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckedOut {
    /// The number of files and links.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// What was not written, because it was never recorded or has been erased.
    pub left_out: Vec<FileChange>,
    /// The links that lead out of the folder. Nothing was written through them.
    pub outward_links: Vec<String>,
}

pub(crate) fn check_out(source: &dyn Source, tree: Cid, folder: &Path) -> Result<CheckedOut> {
    let mut report = CheckedOut::default();
    let items = checked_items(source, tree, &mut report)?;
    let root = open_empty_folder(folder)?;
    let (links, others): (Vec<_>, Vec<_>) = items.iter().partition(|(_, item)| matches!(item, Item::Link(_)));
    for (path, item) in others.into_iter().chain(links) {
        let content = item.content().map(|payload| source.read_content(payload, <[u8]>::to_vec)).transpose()?;
        let content = content.flatten().unwrap_or_default();
        write_item(&root, path, *item, &content).map_err(|cause| {
            Error::io("write", &folder.join(path), cause).with_note(format!("{} is incomplete.", folder.display()))
        })?;
    }
    // One link may lead through another, so this waits until all are there.
    let real_folder = real_path(folder).unwrap_or_default();
    for (path, _) in items.iter().filter(|(_, item)| matches!(item, Item::Link(_))) {
        let link = real_folder.join(path);
        let end = fs::read_link(&link).ok().and_then(|target| real_path(&link.parent()?.join(target)));
        if !end.is_some_and(|end| end.starts_with(&real_folder)) {
            report.outward_links.push(path.display().to_string());
        }
    }
    Ok(report)
}

/// All that can be written, with each folder before what it holds. The rest is noted in `report`.
fn checked_items(source: &dyn Source, tree: Cid, report: &mut CheckedOut) -> Result<BTreeMap<PathBuf, Item>> {
    let mut items = BTreeMap::new();
    for entry in entries_under(source, [tree])? {
        let path = path_of(source, &entry)?;
        let mut leave_out = |why: &dyn ToString| {
            report.left_out.push(FileChange::left_out(shown_path(path.as_deref()), why.to_string()));
        };
        match (&path, entry.item) {
            (_, Item::LeftOut(why)) => leave_out(&why),
            (None, _) => leave_out(&"its name was erased"),
            (_, item) if is_erased(source, item.content())? => leave_out(&"it was erased"),
            (Some(path), item) => {
                let path = checked_path(path)?;
                count_towards_limits(item, items.len(), report)?;
                if items.insert(path.clone(), item).is_some() {
                    return Err(damaged(format!("{path:?} occurs twice")));
                }
            }
        }
    }
    for path in items.keys() {
        let mut above = path.ancestors().skip(1).filter_map(|ancestor| items.get(ancestor));
        if above.next().is_some_and(|item| *item != Item::Folder) {
            return Err(damaged(format!("{path:?} is inside a link or a file")));
        }
    }
    report.left_out.sort_by(|left, right| left.path.cmp(&right.path));
    Ok(items)
}

/// Whether a content is absent because it was erased. Any other absence is an error.
fn is_erased(source: &dyn Source, content: Option<Payload>) -> Result<bool> {
    let Some(cid) = content.map(|content| content.cid()) else { return Ok(false) };
    if source.intact_size(cid)?.is_some() {
        return Ok(false);
    }
    source.erasure(cid)?.map(|_| true).ok_or_else(|| Error::missing(cid))
}

/// One payload can be linked any number of times, so a small bundle can stand for a huge folder.
fn count_towards_limits(item: Item, earlier_count: usize, report: &mut CheckedOut) -> Result<()> {
    let SnapshotLimits { files, total_bytes, .. } = SnapshotLimits::CEILING;
    let size = item.content().map_or(0, |content| content.content_bytes());
    if matches!(item, Item::Link(_)) && size > PATH_BYTES_MAX {
        return Err(damaged(format!("a link has more than {PATH_BYTES_MAX} bytes")));
    }
    report.files += u64::from(item != Item::Folder);
    report.bytes += size;
    if report.bytes > total_bytes || earlier_count as u64 >= files {
        let limit = format!("{files} files and {} GiB", total_bytes >> 30);
        return Err(Error::new(ErrorKind::OverLimit, format!("the recorded files are past the limit of {limit}"))
            .with_hint("no snapshot is that large, so get a sound copy"));
    }
    Ok(())
}

fn checked_path(bytes: &[u8]) -> Result<PathBuf> {
    let is_plain_name = |name: &[u8]| {
        !matches!(name, b"" | b"." | b"..") && !name.contains(&0) && !is_git_or_store(OsStr::from_bytes(name))
    };
    let path = PathBuf::from(OsStr::from_bytes(bytes));
    if !bytes.split(|byte| *byte == b'/').all(is_plain_name) {
        return Err(damaged(format!("{path:?} leads out of the folder, or into .git or a store")));
    }
    Ok(path)
}

fn open_empty_folder(folder: &Path) -> Result<Dir> {
    let failed = |cause| Error::io("write into", folder, cause);
    fs::create_dir_all(folder).map_err(failed)?;
    let root = Dir::open_ambient_dir(folder, ambient_authority()).map_err(failed)?;
    if root.entries().map_err(failed)?.next().is_some() {
        return Err(Error::new(ErrorKind::Exists, format!("{} is not empty", folder.display()))
            .with_hint("name a new or empty folder, since nothing is ever overwritten"));
    }
    Ok(root)
}

fn write_item(root: &Dir, path: &Path, item: Item, content: &[u8]) -> io::Result<()> {
    // A folder has no entry if its name was erased.
    if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
        root.create_dir_all(parent)?;
    }
    let mode = match item {
        Item::File(_) => FILE_MODE,
        Item::Executable(_) => EXECUTABLE_MODE,
        Item::Link(_) => return root.symlink_contents(OsStr::from_bytes(content), path),
        Item::Folder | Item::LeftOut(_) => return root.create_dir(path),
    };
    root.open_with(path, OpenOptions::new().write(true).create_new(true).mode(mode))?.write_all(content)
}
