//! Writes a file whole or not at all, and makes its name survive a power cut.
//!
//! The content goes to a temporary file in the same folder, which is synced and then renamed over the target. The
//! folder is synced last, because a rename is not durable until then.

use std::{
    fs,
    io::{self, BufWriter, IsTerminal, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::Path,
};

use crate::{Error, ErrorKind, Result};

/// A bundle is written as many small blocks, and a large buffer turns them into few system calls.
const BUFFER_BYTES: usize = 256 << 10;
/// The usual mode of a new file, which the umask then narrows. A temporary file would otherwise stay private.
const NEW_FILE_MODE: u32 = 0o666;
const OWNER_ONLY_MODE: u32 = 0o700;

/// Replaces a file with what `write` writes, or leaves it as it was. A device or a pipe is written to directly.
pub(crate) fn write(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |cause: io::Error| Error::io("write", path, cause);
    let write_buffered = |file: &fs::File| {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
        write(&mut out).and_then(|()| out.flush().map_err(failed))
    };

    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        let device = fs::OpenOptions::new().write(true).open(path).map_err(failed)?;
        expect_no_terminal(&device)?;
        return write_buffered(&device);
    }

    // A link is resolved first, so that the rename replaces its target and not the link.
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let folder = target.parent().unwrap_or(&target);
    let permissions = existing.map_or(fs::Permissions::from_mode(NEW_FILE_MODE), |metadata| metadata.permissions());
    let created = tempfile::Builder::new().permissions(permissions).tempfile_in(folder);
    // Only the kind of error is kept, because its text names the temporary file.
    let temporary = created.map_err(|cause| failed(cause.kind().into()))?;
    write_buffered(temporary.as_file())?;
    temporary.as_file().sync_all().map_err(failed)?;
    temporary.persist(&target).map_err(|error| failed(error.error))?;
    sync_folder(fs::File::open(folder)).map_err(failed)
}

/// Refuses a terminal, which would obey the control characters in a run's bytes.
pub(crate) fn expect_no_terminal(out: &impl IsTerminal) -> Result<()> {
    if out.is_terminal() {
        return Err(Error::new(ErrorKind::Usage, "a run's own bytes are not safe for a terminal")
            .with_hint("name a file, or a pipe"));
    }
    Ok(())
}

/// Makes the names in a folder durable, given the result of opening it.
pub(crate) fn sync_folder(opened: io::Result<fs::File>) -> io::Result<()> {
    // A folder that can only be written cannot be opened, and some file systems do not sync folders.
    let cannot_be_synced = [io::ErrorKind::PermissionDenied, io::ErrorKind::InvalidInput, io::ErrorKind::Unsupported];
    match opened.and_then(|folder| folder.sync_all()) {
        Err(cause) if cannot_be_synced.contains(&cause.kind()) => Ok(()),
        synced => synced,
    }
}

/// Makes each name on the way to an absolute `path` durable, whoever created it.
pub(crate) fn sync_path_to(path: &Path) -> io::Result<()> {
    // Above its mount point the names are on another file system, which may be read-only.
    let device = fs::metadata(path)?.dev();
    for parent in path.ancestors().skip(1) {
        if fs::metadata(parent)?.dev() != device {
            break;
        }
        sync_folder(fs::File::open(parent))?;
    }
    Ok(())
}

/// Creates a folder and any missing parents, for their owner only, and makes each new name durable.
pub(crate) fn make_private_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing_count = folder.ancestors().take_while(|folder| !folder.exists()).count();
    fs::DirBuilder::new().recursive(true).mode(OWNER_ONLY_MODE).create(&folder)?;
    // The name of each new folder is stored in its parent.
    for parent in folder.ancestors().skip(1).take(missing_count) {
        sync_folder(fs::File::open(parent))?;
    }
    Ok(())
}

/// Replaces a file with `text`, or leaves it as it was.
pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    write(path, |out| out.write_all(text.as_bytes()).map_err(|cause| Error::io("write", path, cause)))
}
