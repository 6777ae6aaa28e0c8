//! Writes a file whole or not at all, and makes its name survive a power cut.

use std::{
    fs,
    io::{self, BufWriter, IsTerminal, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

use crate::{Error, ErrorKind, Result};

const BUFFER_BYTES: usize = 256 << 10;

/// Replaces a file with what `write` writes, or leaves it as it was. A device or pipe is written to.
pub(crate) fn write(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |cause: io::Error| Error::io("write", path, cause);
    let buffered = |file: &fs::File| {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
        write(&mut out).and_then(|()| out.flush().map_err(failed))
    };
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        let device = fs::OpenOptions::new().write(true).open(path).map_err(failed)?;
        return expect_no_terminal(&device).and_then(|()| buffered(&device));
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let permissions = existing.map_or(fs::Permissions::from_mode(0o666), |metadata| metadata.permissions());
    let folder = target.parent().unwrap_or(&target);
    let file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder);
    let file = file.map_err(|cause| failed(cause.kind().into()))?;
    buffered(file.as_file())?;
    file.as_file().sync_all().map_err(failed)?;
    file.persist(&target).map_err(|error| failed(error.error))?;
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

/// Makes the names in a folder durable, given the attempt to open it.
pub(crate) fn sync_folder(opened: io::Result<fs::File>) -> io::Result<()> {
    // A folder that can only be written cannot be opened, and some file systems do not sync folders.
    let is_impossible = [io::ErrorKind::PermissionDenied, io::ErrorKind::InvalidInput, io::ErrorKind::Unsupported];
    match opened.and_then(|folder| folder.sync_all()) {
        Err(cause) if is_impossible.contains(&cause.kind()) => Ok(()),
        synced => synced,
    }
}

/// Makes a folder that only its owner can read, with any that it is in, and makes each new name durable.
pub(crate) fn make_private_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| sync_folder(fs::File::open(parent)))
}

pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    write(path, |out| out.write_all(text.as_bytes()).map_err(|cause| Error::io("write", path, cause)))
}
