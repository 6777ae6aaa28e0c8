//! Lists what a working folder holds, without reading its files.
//!
//! Every path is opened through the folder's handle. A tool may be running, and must not be able to swap in a link that
//! has files from elsewhere recorded.

use std::{
    collections::VecDeque,
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    rc::Rc,
};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::{ignore_rules::IgnoreRules, node::Omission};
use crate::{SnapshotLimits, SqliteStore, store::DEFAULT_FOLDER};

/// Past the limit on files, this many more are named one by one. After that only their folders are.
const NAMED_EXCESS_MAX: u64 = 100;
const OWNER_EXECUTES: u32 = 0o100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    File,
    Executable,
    Link,
    Folder,
    LeftOut(Omission),
}

/// What the file system says of a file. If none of it has changed, neither has the file.
#[derive(Clone, Copy, Default)]
pub(super) struct Stat {
    pub(super) size: u64,
    pub(super) inode: u64,
    /// Seconds and nanoseconds.
    pub(super) modified: (i64, i64),
    /// Unlike `modified`, no program can set this.
    pub(super) changed: (i64, i64),
}

pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) kind: Kind,
    pub(super) stat: Stat,
}

/// Reads at most `bytes_max` bytes of a file. Opening does not block, even if a pipe has taken the file's place.
pub(super) fn read_file(root: &Dir, path: &Path, bytes_max: u64) -> io::Result<Vec<u8>> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags((OFlags::NONBLOCK | OFlags::NOFOLLOW).bits().cast_signed());
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::Read::take(root.open_with(path, &options)?, bytes_max), &mut bytes)?;
    Ok(bytes)
}

struct Scan<'a> {
    root: &'a Dir,
    limits: SnapshotLimits,
    /// Paths inside the folder that belong to Reseal.
    skipped: &'a [PathBuf],
    found: Vec<Found>,
    total_bytes: u64,
    unvisited: VecDeque<(usize, Option<Rc<IgnoreRules>>)>,
}

/// Lists a folder level by level, and each level by name. So what a limit leaves out is deep, and always the same.
pub(super) fn scan(
    root: &Dir,
    limits: SnapshotLimits,
    skipped: &[PathBuf],
    outer_rules: Option<Rc<IgnoreRules>>,
) -> io::Result<Vec<Found>> {
    let mut scan = Scan { root, limits, skipped, found: Vec::new(), total_bytes: 0, unvisited: VecDeque::new() };
    scan.visit(Path::new(""), outer_rules)?;
    while let Some((index, rules)) = scan.unvisited.pop_front() {
        if scan.visit(&scan.found[index].path.clone(), rules).is_err() {
            scan.found[index].kind = Kind::LeftOut(Omission::Unreadable);
        }
    }
    Ok(scan.found)
}

impl Scan<'_> {
    fn visit(&mut self, folder: &Path, mut rules: Option<Rc<IgnoreRules>>) -> io::Result<()> {
        let listing = self.root.read_dir(Path::new(".").join(folder))?;
        let mut entries = listing.map(|entry| entry.map(|it| (it.file_name(), it))).collect::<io::Result<Vec<_>>>()?;
        entries.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        if entries.iter().any(|(name, _)| name == ".gitignore") {
            rules = IgnoreRules::inside(self.root, folder, rules);
        }
        for (name, entry) in entries {
            let path = folder.join(&name);
            if is_git_or_store(&name) || SqliteStore::is_own_file(name.as_ref()) || self.skipped.contains(&path) {
                continue;
            }
            let metadata = match entry.metadata() {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                metadata => metadata.ok(),
            };
            let is_folder = metadata.as_ref().is_some_and(Metadata::is_dir);
            if rules.as_ref().is_some_and(|rules| rules.ignores(&path, is_folder)) {
                continue;
            }
            if self.found.len() as u64 >= self.limits.files + NAMED_EXCESS_MAX {
                // A real name cannot end in a slash, so this one stands for the rest of the folder.
                self.leave_out(folder.join("…/"), Omission::Files);
                break;
            }
            match metadata {
                _ if self.found.len() as u64 >= self.limits.files => self.leave_out(path, Omission::Files),
                Some(metadata) => self.add(path, &metadata, &rules),
                None => self.leave_out(path, Omission::Unreadable),
            }
        }
        Ok(())
    }

    fn leave_out(&mut self, path: PathBuf, why: Omission) {
        self.found.push(Found { path, kind: Kind::LeftOut(why), stat: Stat::default() });
    }

    fn add(&mut self, path: PathBuf, metadata: &Metadata, rules: &Option<Rc<IgnoreRules>>) {
        if metadata.is_dir() {
            self.unvisited.push_back((self.found.len(), rules.clone()));
            return self.found.push(Found { path, kind: Kind::Folder, stat: Stat::default() });
        }
        let size = metadata.len();
        let kind = match metadata {
            _ if metadata.is_symlink() => Kind::Link,
            _ if !metadata.is_file() => return self.leave_out(path, Omission::Special),
            _ if size > self.limits.file_bytes => return self.leave_out(path, Omission::FileBytes),
            _ if metadata.mode() & OWNER_EXECUTES != 0 => Kind::Executable,
            _ => Kind::File,
        };
        if self.total_bytes + size > self.limits.total_bytes {
            return self.leave_out(path, Omission::TotalBytes);
        }
        self.total_bytes += size;
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        self.found.push(Found { path, kind, stat: Stat { size, inode: metadata.ino(), modified, changed } });
    }
}

/// Whether this is a name that is never recorded or checked out. Some file systems ignore letter case.
pub(super) fn is_git_or_store(name: &OsStr) -> bool {
    [".git", DEFAULT_FOLDER].iter().any(|reserved| name.as_bytes().eq_ignore_ascii_case(reserved.as_bytes()))
}
