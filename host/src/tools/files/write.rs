//! `write_file` and `edit_file`.

use std::{
    io::{self, Read, Write},
    ops::Range,
    path::Path,
};

use cap_std::fs::{Dir, File, MetadataExt, OpenOptions, Permissions};

use super::{Files, open_plain_file, refusal};
use crate::atomic_file::sync_folder;

/// An edit holds the whole file in memory. This equals the default of the `result_bytes` limit.
const EDITED_BYTES_MAX: u64 = 64 << 20;

impl Files<'_> {
    pub(in crate::tools) fn write(&self, path: &str, content: &str) -> io::Result<String> {
        self.replace(path, content, format!("Wrote {} bytes to {path}.", content.len()))
    }

    pub(in crate::tools) fn edit(&self, path: &str, old: &str, new: &str) -> io::Result<String> {
        let (dir, relative) = self.resolve(path)?;
        let mut bytes = Vec::new();
        if open_plain_file(dir, &relative)?.take(EDITED_BYTES_MAX + 1).read_to_end(&mut bytes)? as u64
            > EDITED_BYTES_MAX
        {
            return refusal(format!("it is larger than {EDITED_BYTES_MAX} bytes"));
        }
        let Ok(text) = String::from_utf8(bytes) else {
            return refusal("it is not UTF-8, so an edit would damage it, and nothing was changed");
        };
        self.replace(path, &replace_passage(&text, old, new)?, format!("Edited {path}."))
    }

    /// Replaces the file with one rename, so a crash leaves the old one or the new. The result starts with `report`.
    fn replace(&self, path: &str, content: &str, mut report: String) -> io::Result<String> {
        if path.ends_with('/') {
            return refusal("it names a folder; write a file in it, and the folder is made");
        }
        let (dir, relative) = self.resolve_for_writing(path)?;
        let mut permissions = None;
        if let Ok(existing) = dir.symlink_metadata(&relative) {
            if !existing.is_file() {
                return refusal("it is not a plain file inside the allowed folders");
            }
            // A rename ignores the permissions of the file that it replaces.
            if existing.permissions().readonly() {
                return refusal("it is read-only");
            }
            if existing.nlink() > 1 {
                report.push_str(" [The file had other hard links, which keep the old content.]");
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

/// Replaces the only occurrence of `old` in `text`.
///
/// A model writes LF, whatever the file has. So LF in `old` matches either line ending, and `new` gets the endings of
/// the place where it goes. An `old` that has a CR shows that the model knows better, and both are taken literally.
fn replace_passage(text: &str, old: &str, new: &str) -> io::Result<String> {
    if old.contains('\r') {
        find_once(text, old)?;
        return Ok(text.replacen(old, new, 1));
    }
    let found = find_once(&text.replace("\r\n", "\n"), old)?;
    let place = offset_with_crlf(text, found.start)..offset_with_crlf(text, found.end);

    let mut old_endings = line_endings(&text[place.clone()]);
    let mut ending =
        line_endings(&text[place.start..]).next().or(line_endings(&text[..place.start]).next_back()).unwrap_or("\n");
    let mut edited = text[..place.start].to_owned();
    for line in new.split_inclusive('\n') {
        ending = old_endings.next().unwrap_or(ending);
        match line.strip_suffix('\n').filter(|content| !content.ends_with('\r')) {
            Some(content) => edited.extend([content, ending]),
            None => edited.push_str(line),
        }
    }
    Ok(edited + &text[place.end..])
}

fn find_once(text: &str, passage: &str) -> io::Result<Range<usize>> {
    let Some(start) = text.find(passage) else {
        return refusal("old_text was not found; read the file and copy the passage exactly");
    };
    // Searching from the end also finds a second occurrence that overlaps the first.
    if text.rfind(passage) != Some(start) {
        return refusal("old_text occurs more than once; include more of the text around it");
    }
    Ok(start..start + passage.len())
}

/// Converts an offset into a copy of `text` that has LF in place of each CRLF.
fn offset_with_crlf(text: &str, offset_with_lf: usize) -> usize {
    let crlf_offsets = text.match_indices("\r\n").map(|(offset, _)| offset).enumerate();
    offset_with_lf + crlf_offsets.take_while(|(earlier_count, offset)| offset - earlier_count < offset_with_lf).count()
}

fn line_endings(text: &str) -> impl DoubleEndedIterator<Item = &'static str> {
    let ended_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    ended_lines.map(|line| if line.ends_with("\r\n") { "\r\n" } else { "\n" })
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

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn with_mixed_line_endings_an_edit_follows_those_at_its_own_place() {
        let mixed = "a\r\nb\nc\r\nd";
        assert_eq!(replace_passage(mixed, "b", "x\ny").unwrap(), "a\r\nx\ny\nc\r\nd");
        assert_eq!(replace_passage(mixed, "d", "x\ny").unwrap(), "a\r\nb\nc\r\nx\r\ny");
        assert_eq!(replace_passage(mixed, "a\nb\nc", "a\nx\nc").unwrap(), "a\r\nx\nc\r\nd");
        assert_eq!(replace_passage(mixed, "\nb\n", "\nx\n").unwrap(), "a\r\nx\nc\r\nd");
        assert_eq!(replace_passage(mixed, "a\r\nb", "a\nb").unwrap(), "a\nb\nc\r\nd");
    }
}
