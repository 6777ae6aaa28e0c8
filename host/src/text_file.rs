//! Reads text files as editors and shells really save them.

use std::{fs::File, io::Read, path::Path};

use crate::{Error, Result};

/// Reads at most `bytes_max` bytes of a file, and refuses a longer one.
pub(crate) fn read_bytes(path: &Path, bytes_max: u64) -> Result<Vec<u8>> {
    let too_large = || Error::new("over_limit", format!("{} is larger than {bytes_max} bytes; split it, or check the path", path.display()));
    let file = File::open(path).map_err(|cause| Error::io("read", path, cause))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > bytes_max) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    file.take(bytes_max + 1).read_to_end(&mut bytes).map_err(|cause| Error::io("read", path, cause))?;
    if bytes.len() as u64 > bytes_max { Err(too_large()) } else { Ok(bytes) }
}

/// Reads a file, drops its byte order mark, and turns UTF-16 into UTF-8. Other bytes stay as they are.
pub(crate) fn read_unmarked(path: &Path, bytes_max: u64) -> Result<Vec<u8>> {
    let mut bytes = read_bytes(path, bytes_max)?;
    let (units, unit): (_, fn([u8; 2]) -> u16) = match bytes[..] {
        [0xef, 0xbb, 0xbf, ..] => return Ok(bytes.split_off(3)),
        [0xff, 0xfe, ..] => (&bytes[2..], u16::from_le_bytes),
        [0xfe, 0xff, ..] => (&bytes[2..], u16::from_be_bytes),
        [1..0x80, 0, ..] => (&bytes[..], u16::from_le_bytes),
        [0, 1..0x80, ..] => (&bytes[..], u16::from_be_bytes),
        _ => return Ok(bytes),
    };
    let (pairs, odd) = units.as_chunks();
    let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok().filter(|_| odd.is_empty());
    text.map(String::into_bytes).ok_or_else(|| Error::new("encoding", format!("{} is broken UTF-16; save it as UTF-8", path.display())))
}

/// Reads a UTF-8 or UTF-16 file.
pub(crate) fn read(path: &Path, bytes_max: u64) -> Result<String> {
    String::from_utf8(read_unmarked(path, bytes_max)?).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
        Error::new("encoding", format!("line {line} of {} is not UTF-8; save the file as UTF-8", path.display()))
    })
}

/// The lines that are not blank, each with its number. They may end in LF, CRLF or CR.
pub(crate) fn numbered_lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let ending = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    // Files joined with `cat` have a byte order mark at the start of each part.
    let lines = bytes.split(move |byte| *byte == ending).map(|line| line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}
