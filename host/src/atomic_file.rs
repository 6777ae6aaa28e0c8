//! Writes a file whole, or not at all.

use std::{
    fs,
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use crate::{Error, Result};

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
        return buffered(&fs::OpenOptions::new().write(true).open(path).map_err(failed)?);
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let permissions = existing.map_or(fs::Permissions::from_mode(0o666), |metadata| metadata.permissions());
    let file = tempfile::Builder::new().permissions(permissions).tempfile_in(target.parent().unwrap_or(&target));
    let file = file.map_err(|cause| failed(cause.kind().into()))?;
    buffered(file.as_file())?;
    file.as_file().sync_all().map_err(failed)?;
    file.persist(&target).map(drop).map_err(|error| failed(error.error))
}

pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    write(path, |out| out.write_all(text.as_bytes()).map_err(|cause| Error::io("write", path, cause)))
}
