//! Reads text files as editors and shells save them: UTF-8, or UTF-16 with a byte order mark.

use std::{fs::File, io::Read, path::Path};

use crate::{Error, ErrorKind, Result};

fn too_large(path: &Path, bytes_max: u64) -> Error {
    Error::new(ErrorKind::OverLimit, format!("{} is larger than {bytes_max} bytes", path.display()))
        .with_hint("split it, or check the path")
}

fn open(path: &Path, bytes_max: u64) -> Result<File> {
    let file = File::open(path).map_err(|cause| Error::io("read", path, cause))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > bytes_max) {
        return Err(too_large(path, bytes_max));
    }
    Ok(file)
}

/// A pipe has no length to check first, so the limit is applied while reading too.
fn read_bytes_from(reader: impl Read, path: &Path, bytes_max: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(bytes_max + 1).read_to_end(&mut bytes).map_err(|cause| Error::io("read", path, cause))?;
    if bytes.len() as u64 > bytes_max { Err(too_large(path, bytes_max)) } else { Ok(bytes) }
}

/// Reads at most `bytes_max` bytes of a file, and refuses a longer one.
pub(crate) fn read_bytes(path: &Path, bytes_max: u64) -> Result<Vec<u8>> {
    read_bytes_from(open(path, bytes_max)?, path, bytes_max)
}

/// Reads a file, all of which must be text.
pub(crate) fn read(path: &Path, bytes_max: u64) -> Result<String> {
    read_from(open(path, bytes_max)?, path, bytes_max)
}

/// The same for a stream, which errors call `path`.
pub(crate) fn read_from(reader: impl Read, path: &Path, bytes_max: u64) -> Result<String> {
    let decoded = Decoded::new(&read_bytes_from(reader, path, bytes_max)?);
    for (number, line) in decoded.numbered_lines() {
        if let Some(fault) = decoded.fault_in(line) {
            return Err(Error::new(ErrorKind::Encoding, format!("line {number} of {} {fault}", path.display()))
                .with_hint("save the file as UTF-8"));
        }
    }
    Ok(decoded.text)
}

/// A file's text, for a reader that can use its good lines even if others are bad.
pub(crate) struct Decoded {
    /// Bytes that could not be decoded are U+FFFD here.
    pub(crate) text: String,
    has_bad_bytes: bool,
}

impl Decoded {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        let (text, _encoding, has_bad_bytes) = encoding_rs::UTF_8.decode(bytes);
        Self { text: text.into_owned(), has_bad_bytes }
    }

    pub(crate) fn read(path: &Path, bytes_max: u64) -> Result<Self> {
        Ok(Self::new(&read_bytes(path, bytes_max)?))
    }

    /// Why a part of the text is not what its author wrote. It completes "the line …".
    pub(crate) fn fault_in(&self, part: &str) -> Option<&'static str> {
        if self.has_bad_bytes && part.contains(char::REPLACEMENT_CHARACTER) {
            Some("is not UTF-8")
        } else if part.contains('\0') {
            Some("is not UTF-8 text: it has zero bytes, as UTF-16 without a byte order mark does")
        } else {
            None
        }
    }

    /// The lines that are not blank, trimmed, each with its number. They may end in LF, CRLF or CR.
    pub(crate) fn numbered_lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let ending = if self.text.contains('\n') { '\n' } else { '\r' };
        // Files joined with `cat` have a byte order mark at the start of each part.
        let lines = self.text.split(ending).map(|line| line.trim_start_matches('\u{feff}').trim_ascii());
        (1..).zip(lines).filter(|(_, line)| !line.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_is_dropped() {
        let marked = "\u{feff}café 🥖";
        let little_endian: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in ["café 🥖".as_bytes(), marked.as_bytes(), &little_endian, &big_endian] {
            assert_eq!(Decoded::new(bytes).text, "café 🥖");
        }
    }

    #[test]
    fn only_a_line_that_was_misread_has_a_fault() {
        let faulty_lines = |bytes: &[u8]| -> Vec<usize> {
            let decoded = Decoded::new(bytes);
            decoded.numbered_lines().filter(|(_, line)| decoded.fault_in(line).is_some()).map(|(at, _)| at).collect()
        };
        assert_eq!(faulty_lines(b"one\r\n\r\ncaf\xe9\r\nfour"), [3]);
        assert_eq!(faulty_lines(b"one\rt\0w\0o\0"), [2]);
        assert!(faulty_lines("a real \u{fffd}".as_bytes()).is_empty());
    }
}
