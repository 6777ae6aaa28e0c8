//! Lists what a workspace holds, without reading its files.
//!
//! Every path is opened through the folder's handle. A tool may be running, and must not be able to swap in a link that
//! has files from elsewhere recorded.

use std::{
    collections::VecDeque,
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::{Dir, DirEntry, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rayon::prelude::*;
use rustix::fs::OFlags;

use super::{ignore_rules::IgnoreRules, node::Omission};
use crate::{SnapshotLimits, SqliteStore, store::DEFAULT_FOLDER};

/// Past the limit on files, this many more are named one by one. After that only their folders are.
const NAMED_EXCESS_MAX: u64 = 100;
/// Enough to keep the cores busy, and few enough that little is listed in vain past a limit.
const FOLDERS_AT_ONCE: usize = 64;
/// Fewer entries than this are not worth handing to another core.
const ENTRIES_PER_TASK_MIN: usize = 256;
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
    /// This decides its place in the trie.
    pub(super) path_hash: [u8; blake3::OUT_LEN],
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

/// What one folder holds, by name and without what is ignored.
struct Listing {
    found: Vec<Found>,
    /// The rules for the folders in it.
    rules: Option<Arc<IgnoreRules>>,
}

struct Scan {
    limits: SnapshotLimits,
    found: Vec<Found>,
    total_bytes: u64,
    /// The index in `found` of each folder that is yet to be listed, with its rules.
    unvisited: VecDeque<(usize, Option<Arc<IgnoreRules>>)>,
}

/// Lists a folder level by level, and each level by name. So what a limit leaves out is deep, and always the same.
///
/// `skipped` are the paths inside it that belong to Reseal.
pub(super) fn scan(
    root: &Dir,
    limits: SnapshotLimits,
    skipped: &[PathBuf],
    outer_rules: Option<Arc<IgnoreRules>>,
) -> io::Result<Vec<Found>> {
    let mut scan = Scan { limits, found: Vec::new(), total_bytes: 0, unvisited: VecDeque::new() };
    scan.admit(Path::new(""), list(root, Path::new(""), skipped, outer_rules)?);
    while !scan.unvisited.is_empty() {
        // Most of the time goes in asking the system about each file, so that is done on every core.
        let batch: Vec<_> = scan.unvisited.drain(..scan.unvisited.len().min(FOLDERS_AT_ONCE)).collect();
        let list_one = |(index, rules): (usize, _)| (index, list(root, &scan.found[index].path, skipped, rules));
        let listings: Vec<_> = batch.into_par_iter().map(list_one).collect();
        for (index, listing) in listings {
            match listing {
                Ok(listing) => scan.admit(&scan.found[index].path.clone(), listing),
                Err(_) => scan.found[index].kind = Kind::LeftOut(Omission::Unreadable),
            }
        }
    }
    Ok(scan.found)
}

fn list(root: &Dir, folder: &Path, skipped: &[PathBuf], mut rules: Option<Arc<IgnoreRules>>) -> io::Result<Listing> {
    let listing = root.read_dir(Path::new(".").join(folder))?;
    let mut entries = listing.map(|entry| entry.map(|it| (it.file_name(), it))).collect::<io::Result<Vec<_>>>()?;
    entries.par_sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
    if entries.iter().any(|(name, _)| name == ".gitignore") {
        rules = IgnoreRules::inside(root, folder, rules);
    }
    // A project may have a database of its own under the same name, but only a store has a folder of locks beside it.
    let may_be_store = entries.iter().any(|(name, _)| name == "locks");
    let examine = |(name, entry): (OsString, DirEntry)| {
        let path = folder.join(&name);
        let is_store_database = may_be_store && SqliteStore::is_own_file(name.as_ref());
        if is_git_or_store(&name) || is_store_database || skipped.contains(&path) {
            return None;
        }
        let (kind, stat) = match entry.metadata() {
            Ok(metadata) => describe(&metadata),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return None,
            Err(_) => (Kind::LeftOut(Omission::Unreadable), Stat::default()),
        };
        let is_ignored = rules.as_ref().is_some_and(|rules| rules.ignores(&path, kind == Kind::Folder));
        (!is_ignored).then(|| Found::new(path, kind, stat))
    };
    let found = entries.into_par_iter().with_min_len(ENTRIES_PER_TASK_MIN).filter_map(examine).collect();
    Ok(Listing { found, rules })
}

fn describe(metadata: &Metadata) -> (Kind, Stat) {
    let kind = match metadata {
        _ if metadata.is_dir() => return (Kind::Folder, Stat::default()),
        _ if metadata.is_symlink() => Kind::Link,
        _ if !metadata.is_file() => return (Kind::LeftOut(Omission::Special), Stat::default()),
        _ if metadata.mode() & OWNER_EXECUTES != 0 => Kind::Executable,
        _ => Kind::File,
    };
    let modified = (metadata.mtime(), metadata.mtime_nsec());
    let changed = (metadata.ctime(), metadata.ctime_nsec());
    (kind, Stat { size: metadata.len(), inode: metadata.ino(), modified, changed })
}

impl Found {
    fn new(path: PathBuf, kind: Kind, stat: Stat) -> Self {
        Self { path_hash: blake3::hash(path.as_os_str().as_bytes()).into(), path, kind, stat }
    }
}

impl Scan {
    /// Takes as much of a folder as the limits allow, and names the rest.
    fn admit(&mut self, folder: &Path, Listing { found, rules }: Listing) {
        for mut file in found {
            if self.found.len() as u64 >= self.limits.files + NAMED_EXCESS_MAX {
                // A real name cannot end in a slash, so this one stands for the rest of the folder.
                return self.found.push(Found::new(folder.join("…/"), Kind::LeftOut(Omission::Files), Stat::default()));
            }
            if let Some(limit) = self.limit_passed_by(&file) {
                file = Found { kind: Kind::LeftOut(limit), stat: Stat::default(), ..file };
            }
            if file.kind == Kind::Folder {
                self.unvisited.push_back((self.found.len(), rules.clone()));
            }
            self.total_bytes += file.stat.size;
            self.found.push(file);
        }
    }

    fn limit_passed_by(&self, file: &Found) -> Option<Omission> {
        match file.stat.size {
            _ if self.found.len() as u64 >= self.limits.files => Some(Omission::Files),
            size if size > self.limits.file_bytes && file.kind != Kind::Link => Some(Omission::FileBytes),
            size if self.total_bytes.saturating_add(size) > self.limits.total_bytes => Some(Omission::TotalBytes),
            _ => None,
        }
    }
}

/// Whether this is a name that is never recorded or checked out. Some file systems ignore letter case.
pub(super) fn is_git_or_store(name: &OsStr) -> bool {
    [".git", DEFAULT_FOLDER].iter().any(|reserved| name.as_bytes().eq_ignore_ascii_case(reserved.as_bytes()))
}
