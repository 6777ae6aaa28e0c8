//! The built-in file tools.
//!
//! Each tool first finds the allowed folder that holds the model's path, and checks that the path is not in a store.
//! It then opens the rest of the path through that folder's handle, so `..` and symlinks cannot leave the folder.
//!
//! The text of an error here is the call's result, which the model reads.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::{Component, Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, File, OpenOptions, Permissions},
};
use regex_lite::Regex;

use super::{Site, off_limits::OffLimits};
use crate::{Error, Result, atomic_file::sync_folder};

/// `grep` and `edit` hold a whole file in memory. This equals the default of the `result_bytes` limit.
const FILE_BYTES_MAX: u64 = 64 << 20;
/// This keeps a broad pattern from flooding the model's context.
const MATCHES_MAX: usize = 1000;
/// A matching line is cut to this length, since a minified file can be a single line.
const MATCH_CHARACTERS_MAX: usize = 500;

/// The folders that the file tools may use.
pub(super) struct Folders {
    /// Where relative paths start.
    base: PathBuf,
    allowed: Vec<AllowedFolder>,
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
    pub(super) fn open(base: &Path, folders: &[PathBuf]) -> Result<Self> {
        let mut allowed = Vec::new();
        for folder in folders {
            let failed = |cause: io::Error| Error::io("open the folder", folder, cause);
            let named = join_resolving_leading_dots(base, folder);
            let real = named.canonicalize().map_err(failed)?;
            let handle = Dir::open_ambient_dir(&real, ambient_authority()).map_err(failed)?;
            allowed.push(AllowedFolder { named, real, handle });
        }
        Ok(Self { base: base.into(), allowed })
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
        let Some((folder, relative)) = self.folders.locate(path) else {
            return refusal("it is outside the allowed folders");
        };
        if self.off_limits.covers(&folder.real, &relative) {
            return refusal("it belongs to a Reseal store");
        }
        // A file that is yet to be written has no canonical path.
        let relative = folder.handle.canonicalize(&relative).unwrap_or(relative);
        Ok((&folder.handle, relative))
    }

    /// Reads a text file. Lines are counted from 1.
    pub(super) fn read(
        &self,
        path: &str,
        first_line: Option<u64>,
        line_count: Option<u64>,
        bytes_max: u64,
    ) -> io::Result<String> {
        let (dir, relative) = self.resolve(path)?;
        let mut file = BufReader::new(open_plain_file(dir, &relative)?);
        for line in 1..first_line.unwrap_or(1) {
            if file.skip_until(b'\n')? == 0 {
                return refusal(format!("it has only {} lines", line - 1));
            }
        }

        // One byte more than the cap is enough to show that the text is too large.
        let mut file = file.take(bytes_max + 1);
        let mut bytes = Vec::new();
        for _ in 0..line_count.unwrap_or(u64::MAX) {
            if file.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
        }
        if bytes.len() as u64 > bytes_max {
            return refusal(format!("it is larger than result_bytes, {bytes_max}; read a part with offset and limit"));
        }
        let text = crate::text_file::Decoded::new(&bytes).text;
        if text.contains('\0') { refusal("it is not a text file") } else { Ok(text) }
    }

    pub(super) fn list(&self, path: &str) -> io::Result<String> {
        let (dir, relative) = self.resolve(path)?;
        let mut listing = String::new();
        for entry in sorted_entries(dir, &relative)? {
            listing.push_str(&entry.name.to_string_lossy());
            listing.push_str(if entry.is_folder { "/\n" } else { "\n" });
        }
        Ok(if listing.is_empty() { "The folder is empty.".into() } else { listing })
    }

    /// Searches depth first, in the order of names. It skips hidden entries, and anything that cannot be read as text.
    pub(super) fn grep(&self, path: &str, pattern: &str) -> io::Result<String> {
        struct Pending {
            /// The path as the model would write it.
            shown: PathBuf,
            relative: PathBuf,
            is_folder: bool,
        }

        let pattern =
            Regex::new(pattern).or_else(|cause| refusal(format!("the pattern is no regular expression: {cause}")))?;
        let (dir, relative) = self.resolve(path)?;
        let is_folder = dir.metadata(&relative)?.is_dir();
        let mut stack = vec![Pending { shown: path.into(), relative, is_folder }];
        let mut matches = Vec::new();
        while let Some(Pending { shown, relative, is_folder }) = stack.pop() {
            if is_folder {
                // The entries are pushed in reverse, so that they are popped in order.
                for Entry { name, is_folder } in sorted_entries(dir, &relative).unwrap_or_default().into_iter().rev() {
                    if !name.to_string_lossy().starts_with('.') {
                        stack.push(Pending { shown: shown.join(&name), relative: relative.join(&name), is_folder });
                    }
                }
                continue;
            }
            // `read` resolves each path again, which keeps a store's files out of the search.
            let Ok(text) = self.read(&shown.to_string_lossy(), None, None, FILE_BYTES_MAX) else { continue };
            let shown = shown.strip_prefix(".").unwrap_or(&shown).display();
            for (index, line) in text.lines().enumerate().filter(|(_, line)| pattern.is_match(line)) {
                if matches.len() == MATCHES_MAX {
                    matches.push(format!("[Only the first {MATCHES_MAX} matches are shown. Narrow the search.]"));
                    return Ok(matches.join("\n"));
                }
                matches.push(format!("{shown}:{}:{line:.MATCH_CHARACTERS_MAX$}", index + 1));
            }
        }
        Ok(if matches.is_empty() { "No line matches.".into() } else { matches.join("\n") })
    }

    pub(super) fn write(&self, path: &str, content: &str) -> io::Result<String> {
        self.replace(path, content, format!("Wrote {} bytes to {path}.", content.len()))
    }

    pub(super) fn edit(&self, path: &str, old: &str, new: &str) -> io::Result<String> {
        let (dir, relative) = self.resolve(path)?;
        let text = io::read_to_string(open_plain_file(dir, &relative)?.take(FILE_BYTES_MAX + 1))?;
        if text.len() as u64 > FILE_BYTES_MAX {
            return refusal(format!("it is larger than {FILE_BYTES_MAX} bytes"));
        }
        self.replace(path, &replace_passage(&text, old, new)?, format!("Edited {path}."))
    }

    /// Replaces the file with one rename, so a crash leaves the old one or the new. The result starts with `report`.
    fn replace(&self, path: &str, content: &str, report: String) -> io::Result<String> {
        let (dir, relative) = self.resolve(path)?;
        let mut permissions = None;
        if let Ok(existing) = dir.symlink_metadata(&relative) {
            if !existing.is_file() {
                return refusal("it is not a plain file inside the allowed folders");
            }
            // A rename ignores the permissions of the file that it replaces.
            if existing.permissions().readonly() {
                return refusal("it is read-only");
            }
            permissions = Some(existing.permissions());
        }
        if let Some(parent) = relative.parent()
            && !parent.as_os_str().is_empty()
        {
            dir.create_dir_all(parent)?;
        }

        let suffix = getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))?;
        let temporary = relative.with_file_name(format!(".reseal-{suffix:016x}"));
        let file = dir.open_with(&temporary, OpenOptions::new().write(true).create_new(true))?;
        let replaced = write_and_sync(file, content, permissions).and_then(|()| dir.rename(&temporary, dir, &relative));
        if let Err(cause) = replaced {
            _ = dir.remove_file(&temporary);
            return Err(cause);
        }

        match sync_ancestors(dir, &relative) {
            Ok(()) => Ok(report),
            // The file has changed, so this must not be a failure. A model would make the edit again.
            Err(cause) => Ok(format!("{report} It may not survive a power cut: {cause}")),
        }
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

/// Replaces the only occurrence of `old` in `text`.
fn replace_passage(text: &str, old: &str, new: &str) -> io::Result<String> {
    // A model writes LF, whatever the file has. Its passages are converted, unless `old` shows that it knows better: it
    // has a CR, or it matches lines that really end in LF.
    let matches_lf_lines = old.contains('\n') && text.contains(old);
    let needs_crlf = text.contains("\r\n") && !old.contains('\r') && !matches_lf_lines;
    let convert = |passage: &str| {
        if needs_crlf { passage.replace("\r\n", "\n").replace('\n', "\r\n") } else { passage.to_owned() }
    };
    let old = convert(old);
    let new = convert(new);

    let Some(first) = text.find(&old) else {
        return refusal("old_text was not found; read the file and copy the passage exactly");
    };
    // Searching from the end also finds a second occurrence that overlaps the first.
    if text.rfind(&old) != Some(first) {
        return refusal("old_text occurs more than once; include more of the text around it");
    }
    Ok(text.replacen(&old, &new, 1))
}

fn write_and_sync(mut file: File, content: &str, permissions: Option<Permissions>) -> io::Result<()> {
    if let Some(permissions) = permissions {
        file.set_permissions(permissions)?;
    }
    file.write_all(content.as_bytes())?;
    file.sync_all()
}

/// A name is durable once its folder is synced, and any folder on the path may be new.
fn sync_ancestors(dir: &Dir, relative: &Path) -> io::Result<()> {
    for folder in relative.ancestors().skip(1) {
        sync_folder(dir.open(Path::new(".").join(folder)).map(File::into_std))?;
    }
    Ok(())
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

    #[test]
    fn a_passage_must_occur_exactly_once() {
        let failure = |text: &str, old: &str| replace_passage(text, old, "x").unwrap_err().to_string();
        assert_eq!(replace_passage("abc", "b", "x").unwrap(), "axc");
        assert!(failure("abc", "d").starts_with("old_text was not found"));
        assert!(failure("aaa", "aa").starts_with("old_text occurs more than once"));
    }

    #[test]
    fn an_edit_follows_the_line_endings_of_the_file() {
        assert_eq!(replace_passage("a\r\nb\r\n", "a\nb", "c\nd").unwrap(), "c\r\nd\r\n");
        assert_eq!(replace_passage("a\r\nb\r\n", "a", "c\nd").unwrap(), "c\r\nd\r\nb\r\n");
        assert_eq!(replace_passage("a\nb\r\n", "a\nb", "c\nd").unwrap(), "c\nd\r\n");
    }
}
