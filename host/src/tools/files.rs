//! File tools. Every path is opened through a folder's handle, so `..` and symlinks cannot leave it.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::{Component, Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, File, OpenOptions},
};
use regex_lite::Regex;

use super::{Site, off_limits::OffLimits};
use crate::{Error, Result, atomic_file::sync_folder};

const FILE_BYTES_MAX: u64 = 64 << 20;
const MATCHES_MAX: usize = 1000;
const MATCH_CHARACTERS_MAX: usize = 500;

pub(super) struct Folders {
    /// Where relative paths start.
    base: PathBuf,
    /// Each folder under the name that it was given, and under its real one.
    allowed: Vec<([PathBuf; 2], Dir)>,
}

/// The allowed folders, less what belongs to a store.
pub(super) struct Files<'a> {
    folders: &'a Folders,
    off_limits: OffLimits,
}

fn refusal<T>(why: impl Into<String>) -> io::Result<T> {
    Err(io::Error::other(why.into()))
}

/// Resolves the `..` that a path starts with. Later ones are left for the handle to judge.
fn joined(base: &Path, path: &Path) -> PathBuf {
    let (mut base, mut rest) =
        (base.to_owned(), path.components().skip_while(|part| *part == Component::CurDir).peekable());
    while rest.next_if_eq(&Component::ParentDir).is_some() {
        base.pop();
    }
    base.extend(rest);
    base
}

impl Folders {
    pub(super) fn open(base: &Path, folders: &[PathBuf]) -> Result<Self> {
        let open = |folder: &PathBuf| {
            let named = joined(base, folder);
            let opened =
                named.canonicalize().and_then(|real| Ok((Dir::open_ambient_dir(&real, ambient_authority())?, real)));
            opened.map(|(dir, real)| ([named, real], dir)).map_err(|cause| Error::io("open the folder", folder, cause))
        };
        Ok(Self { base: base.into(), allowed: folders.iter().map(open).collect::<Result<_>>()? })
    }

    pub(super) fn avoiding(&self, site: &Site) -> Files<'_> {
        Files { folders: self, off_limits: OffLimits::of(site) }
    }
}

impl Files<'_> {
    /// The allowed folder that holds `path`, and the way from there.
    fn find(&self, path: &str) -> io::Result<(&Dir, PathBuf)> {
        let Folders { base, allowed } = self.folders;
        let inside = |full: PathBuf| {
            let ways = allowed.iter().flat_map(|folder| folder.0.iter().map(move |name| (folder, name)));
            ways.filter_map(|(folder, name)| Some((folder, Path::new(".").join(full.strip_prefix(name).ok()?))))
                .max_by_key(|(_, way)| way.as_os_str().len())
        };
        // Where the agent's own folder is not allowed, the first that is stands in for it.
        let from_first = || inside(allowed.first()?.0[0].join(path)).filter(|_| !path.starts_with(".."));
        let Some((([_, real], dir), way)) = inside(joined(base, Path::new(path))).or_else(from_first) else {
            return refusal("it is outside the allowed folders");
        };
        if self.off_limits.covers(real, &way) {
            return refusal("it belongs to a Reseal store");
        }
        Ok((dir, dir.canonicalize(&way).unwrap_or(way)))
    }

    pub(super) fn read(
        &self,
        path: &str,
        first: Option<u64>,
        count: Option<u64>,
        bytes_max: u64,
    ) -> io::Result<String> {
        let (dir, way) = self.find(path)?;
        let (mut file, mut bytes) = (BufReader::new(open_file(dir, &way)?), Vec::new());
        for line in 1..first.unwrap_or(1) {
            if file.skip_until(b'\n')? == 0 {
                return refusal(format!("it has only {} lines", line - 1));
            }
        }
        let mut file = file.take(bytes_max + 1);
        for _ in 0..count.unwrap_or(u64::MAX) {
            if file.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
        }
        if bytes.len() as u64 > bytes_max {
            return refusal(format!("it is larger than result_bytes, {bytes_max}; read a part with offset and limit"));
        }
        let bytes = crate::text_file::unmarked(bytes).filter(|bytes| !bytes.contains(&0));
        bytes.map_or_else(|| refusal("it is not a text file"), |bytes| Ok(String::from_utf8_lossy(&bytes).into()))
    }

    pub(super) fn list(&self, path: &str) -> io::Result<String> {
        let (dir, way) = self.find(path)?;
        let names = entries(dir, &way)?
            .into_iter()
            .map(|(name, is_folder)| format!("{}{}\n", name.display(), if is_folder { "/" } else { "" }));
        Ok(Some(names.collect::<String>()).filter(|names| !names.is_empty()).unwrap_or("The folder is empty.".into()))
    }

    pub(super) fn grep(&self, path: &str, pattern: &str) -> io::Result<String> {
        let pattern =
            Regex::new(pattern).or_else(|cause| refusal(format!("the pattern is no regular expression: {cause}")))?;
        let (dir, way) = self.find(path)?;
        let mut pending = vec![(PathBuf::from(path), way.clone(), dir.metadata(way)?.is_dir())];
        let mut matches = Vec::new();
        while let Some((shown, way, is_folder)) = pending.pop().filter(|_| matches.len() <= MATCHES_MAX) {
            if is_folder {
                let inner = entries(dir, &way).unwrap_or_default().into_iter().rev();
                let searched = inner.filter(|(name, _)| !name.to_string_lossy().starts_with('.'));
                pending.extend(searched.map(|(name, is_folder)| (shown.join(&name), way.join(&name), is_folder)));
            } else if let Ok(text) = self.read(&shown.to_string_lossy(), None, None, FILE_BYTES_MAX) {
                let (shown, found) = (
                    shown.strip_prefix(".").unwrap_or(&shown),
                    (1..).zip(text.lines()).filter(|(_, line)| pattern.is_match(line)),
                );
                matches.extend(
                    found
                        .take(MATCHES_MAX + 1)
                        .map(|(number, line)| format!("{}:{number}:{line:.MATCH_CHARACTERS_MAX$}", shown.display())),
                );
            }
        }
        if matches.len() > MATCHES_MAX {
            matches.truncate(MATCHES_MAX);
            matches.push(format!("[Only the first {MATCHES_MAX} matches are shown. Narrow the search.]"));
        }
        Ok(if matches.is_empty() { "No line matches.".into() } else { matches.join("\n") })
    }

    pub(super) fn write(&self, path: &str, content: &str) -> io::Result<String> {
        self.replace(path, content, format!("Wrote {} bytes to {path}.", content.len()))
    }

    /// Replaces the file in one move, so that a crash leaves the old one or the new. The result starts with `report`.
    fn replace(&self, path: &str, content: &str, report: String) -> io::Result<String> {
        let (dir, way) = self.find(path)?;
        let existing = dir.symlink_metadata(&way).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return refusal("it is not a plain file inside the allowed folders");
        }
        if existing.as_ref().is_some_and(|metadata| metadata.permissions().readonly()) {
            return refusal("it is read-only");
        }
        way.parent()
            .filter(|parent| !parent.as_os_str().is_empty())
            .map_or(Ok(()), |parent| dir.create_dir_all(parent))?;
        let temporary = way.with_file_name(format!(
            ".reseal-{:016x}",
            getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))?
        ));
        let mut file = dir.open_with(&temporary, OpenOptions::new().write(true).create_new(true))?;
        let written = existing.map_or(Ok(()), |metadata| file.set_permissions(metadata.permissions()));
        let written = written.and_then(|()| file.write_all(content.as_bytes())).and_then(|()| file.sync_all());
        written.and_then(|()| dir.rename(&temporary, dir, &way)).inspect_err(|_| _ = dir.remove_file(&temporary))?;
        // A name is durable once its folder is synced, and any folder on the way may be new.
        let sync = |folder| sync_folder(dir.open(Path::new(".").join(folder)).map(File::into_std));
        Ok(match way.ancestors().skip(1).try_for_each(sync) {
            Ok(()) => report,
            // The file has changed, so this is no failure: a model would make the edit again.
            Err(cause) => format!("{report} It may not survive a power cut: {cause}"),
        })
    }

    pub(super) fn edit(&self, path: &str, old: &str, new: &str) -> io::Result<String> {
        let (dir, way) = self.find(path)?;
        let text = io::read_to_string(open_file(dir, &way)?.take(FILE_BYTES_MAX + 1))?;
        if text.len() as u64 > FILE_BYTES_MAX {
            return refusal(format!("it is larger than {FILE_BYTES_MAX} bytes"));
        }
        // A model writes LF, whatever the file has.
        let has_crlf = text.contains("\r\n") && !old.contains('\r') && (!old.contains('\n') || !text.contains(old));
        let [old, new] =
            [old, new].map(|it| if has_crlf { it.replace("\r\n", "\n").replace('\n', "\r\n") } else { it.into() });
        match (text.find(&old), text.rfind(&old)) {
            (None, _) => refusal("old_text was not found; read the file and copy the passage exactly"),
            (first, last) if first != last => {
                refusal("old_text occurs more than once; include more of the text around it")
            }
            _ => self.replace(path, &text.replacen(&old, &new, 1), format!("Edited {path}.")),
        }
    }
}

/// Opening a pipe or a device could block for ever.
fn open_file(dir: &Dir, way: &Path) -> io::Result<File> {
    if dir.metadata(way)?.is_file() { dir.open(way) } else { refusal("it is not a plain file") }
}

/// The names in a folder, sorted, and whether each is a folder. A link to a folder is not one.
fn entries(dir: &Dir, way: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    let read = |entry: io::Result<cap_std::fs::DirEntry>| {
        entry.and_then(|entry| Ok((entry.file_name().into(), entry.file_type()?.is_dir())))
    };
    let mut entries = dir.read_dir(way)?.map(read).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    Ok(entries)
}
