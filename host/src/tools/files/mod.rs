//! The built-in file tools.
//!
//! Each tool first finds the allowed folder that holds the model's path, and checks that the path is not in a store.
//! It then opens the rest of the path through that folder's handle, so `..` and symlinks cannot leave the folder.
//!
//! The text of an error here is the call's result, which the model reads. Whatever a tool skips, cuts or replaces, it
//! says so in a note in square brackets.

mod encoding_watch;
mod grep;
mod read;
mod write;

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, File},
};

use super::{Site, off_limits::OffLimits};
use crate::{Error, Result, real_path::real_path};

/// The folders that the file tools may use.
pub(super) struct Folders {
    /// Where relative paths start.
    base: PathBuf,
    allowed: Vec<AllowedFolder>,
    /// Under a sandbox, the real paths that no tool may write. Nor may they then write in `.git`.
    read_only: Option<Vec<PathBuf>>,
}

/// A model may refer to a folder by either of its two paths.
struct AllowedFolder {
    /// The path as it was given, starting from the base.
    named: PathBuf,
    /// The same with its links resolved.
    real: PathBuf,
    handle: Dir,
}

/// The allowed folders, without what belongs to a store.
pub(super) struct Files<'a> {
    folders: &'a Folders,
    off_limits: OffLimits,
}

impl Folders {
    pub(super) fn open(base: &Path, folders: &[PathBuf], read_only: Option<Vec<PathBuf>>) -> Result<Self> {
        let mut allowed = Vec::new();
        for folder in folders {
            let failed = |cause: io::Error| Error::io("open the folder", folder, cause);
            let named = join_resolving_leading_dots(base, folder);
            let real = named.canonicalize().map_err(failed)?;
            let handle = Dir::open_ambient_dir(&real, ambient_authority()).map_err(failed)?;
            allowed.push(AllowedFolder { named, real, handle });
        }
        Ok(Self { base: base.into(), allowed, read_only })
    }

    pub(super) fn avoiding(&self, site: &Site) -> Files<'_> {
        Files { folders: self, off_limits: OffLimits::of(site) }
    }

    /// The allowed folder that holds a path that the model wrote, and the path relative to that folder.
    fn locate(&self, path: &str) -> Option<(&AllowedFolder, PathBuf)> {
        if let Some(found) = self.outermost_holding(&join_resolving_leading_dots(&self.base, Path::new(path))) {
            return Some(found);
        }
        if path.starts_with("..") {
            return None;
        }
        // If the agent's own folder is not allowed, relative paths start from the first folder that is.
        self.outermost_holding(&self.allowed.first()?.named.join(path))
    }

    /// Allowed folders may be nested. The outermost one is used, since its handle lets a link or `..` reach furthest.
    fn outermost_holding(&self, full_path: &Path) -> Option<(&AllowedFolder, PathBuf)> {
        let mut candidates = Vec::new();
        for folder in &self.allowed {
            for prefix in [&folder.named, &folder.real] {
                if let Ok(relative) = full_path.strip_prefix(prefix) {
                    candidates.push((folder, Path::new(".").join(relative)));
                }
            }
        }
        candidates.into_iter().max_by_key(|(_, relative)| relative.as_os_str().len())
    }
}

impl Files<'_> {
    /// The handle of the allowed folder that holds `path`, and the path relative to it.
    fn resolve(&self, path: &str) -> io::Result<(&Dir, PathBuf)> {
        let (folder, relative) = self.resolve_with_folder(path)?;
        Ok((&folder.handle, relative))
    }

    /// The same, for a path that is to be written.
    fn resolve_for_writing(&self, path: &str) -> io::Result<(&Dir, PathBuf)> {
        let (folder, relative) = self.resolve_with_folder(path)?;
        if let Some(read_only) = &self.folders.read_only
            && let Some(real) = real_path(&folder.real.join(&relative))
        {
            // Git has no need of these tools, and much in its folder can have it run a program.
            let is_in_git_folder = real.iter().any(|name| name == ".git");
            if is_in_git_folder || read_only.iter().any(|protected| real.starts_with(protected)) {
                return refusal("the sandbox keeps it read-only");
            }
        }
        Ok((&folder.handle, relative))
    }

    fn resolve_with_folder(&self, path: &str) -> io::Result<(&AllowedFolder, PathBuf)> {
        if path == "~" || path.starts_with("~/") {
            return refusal("~ does not stand for a home folder here; write the whole path, or start it with ./");
        }
        let Some((folder, relative)) = self.folders.locate(path) else {
            return refusal("it is outside the allowed folders");
        };
        if self.off_limits.covers(&folder.real, &relative) {
            return refusal("it belongs to a Reseal store");
        }
        // A file that is yet to be written has no canonical path.
        let relative = folder.handle.canonicalize(&relative).unwrap_or(relative);
        Ok((folder, relative))
    }
}

fn refusal<T>(why: impl Into<String>) -> io::Result<T> {
    Err(io::Error::other(why.into()))
}

/// Joins two paths, and resolves each `..` at the start of `path`. The folder's handle checks any later `..`.
fn join_resolving_leading_dots(base: &Path, path: &Path) -> PathBuf {
    let mut joined = base.to_owned();
    let mut rest = path.components().skip_while(|part| *part == Component::CurDir).peekable();
    while rest.next_if_eq(&Component::ParentDir).is_some() {
        joined.pop();
    }
    joined.extend(rest);
    joined
}

/// Refuses anything but a plain file, since opening a pipe or a device could block forever.
fn open_plain_file(dir: &Dir, relative: &Path) -> io::Result<File> {
    if dir.metadata(relative)?.is_file() { dir.open(relative) } else { refusal("it is not a plain file") }
}

struct Entry {
    name: PathBuf,
    /// A link to a folder does not count, so a search cannot go round in circles.
    is_folder: bool,
}

fn sorted_entries(dir: &Dir, relative: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in dir.read_dir(relative)? {
        let entry = entry?;
        entries.push(Entry { name: entry.file_name().into(), is_folder: entry.file_type()?.is_dir() });
    }
    entries.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_leading_dots_are_resolved() {
        let join = |path: &str| join_resolving_leading_dots(Path::new("/a/b"), Path::new(path));
        assert_eq!(join("./../c"), Path::new("/a/c"));
        assert_eq!(join("c/../d"), Path::new("/a/b/c/../d"));
        assert_eq!(join("/c"), Path::new("/c"));
    }
}
