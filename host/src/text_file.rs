//! Reads text files as editors and shells really save them.

use std::{fs::File, io::Read, path::Path};

use crate::{Error, ErrorKind, Result, json::Span};

/// Reads at most `bytes_max` bytes of a file, and refuses a longer one.
pub(crate) fn read_bytes(path: &Path, bytes_max: u64) -> Result<Vec<u8>> {
    let too_large = || {
        Error::new(ErrorKind::OverLimit, format!("{} is larger than {bytes_max} bytes", path.display()))
            .with_hint("split it, or check the path")
    };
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
    let broken = || {
        Error::new(ErrorKind::Encoding, format!("{} is broken UTF-16", path.display())).with_hint("save it as UTF-8")
    };
    unmarked(read_bytes(path, bytes_max)?).ok_or_else(broken)
}

pub(crate) fn unmarked(mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    let (units, unit): (_, fn([u8; 2]) -> u16) = match bytes[..] {
        [0xef, 0xbb, 0xbf, ..] => return Some(bytes.split_off(3)),
        [0xff, 0xfe, ..] => (&bytes[2..], u16::from_le_bytes),
        [0xfe, 0xff, ..] => (&bytes[2..], u16::from_be_bytes),
        [1..0x80, 0, ..] => (&bytes[..], u16::from_le_bytes),
        [0, 1..0x80, ..] => (&bytes[..], u16::from_be_bytes),
        _ => return Some(bytes),
    };
    let (pairs, odd) = units.as_chunks();
    let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok().filter(|_| odd.is_empty());
    text.map(String::into_bytes)
}

/// Reads a UTF-8 or UTF-16 file.
pub(crate) fn read(path: &Path, bytes_max: u64) -> Result<String> {
    String::from_utf8(read_unmarked(path, bytes_max)?).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
        Error::new(ErrorKind::Encoding, format!("line {line} of {} is not UTF-8", path.display()))
            .with_hint("save the file as UTF-8")
    })
}

/// The lines that are not blank, each with its number. They may end in LF, CRLF or CR.
pub(crate) fn numbered_lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let ending = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    // Files joined with `cat` have a byte order mark at the start of each part.
    let lines = bytes
        .split(move |byte| *byte == ending)
        .map(|line| line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

/// The JSON values of a file, each with the line on which it starts. A value may span lines.
///
/// One that cannot be read is an error, and reading goes on at the next line that starts a value.
pub(crate) fn json_values(bytes: &[u8]) -> Vec<(usize, Result<&str, String>)> {
    let offset = |line: &[u8]| line.as_ptr() as usize - bytes.as_ptr() as usize;
    // Checked once, since a value that spans lines is read from the middle of the file.
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let (mut values, mut read_to, mut is_in_fault) = (Vec::new(), 0, false);
    for (number, line) in numbered_lines(bytes) {
        let (start, end) = (offset(line), offset(line) + line.len());
        let is_indented = start > 0 && b" \t".contains(&bytes[start - 1]);
        if end <= read_to || (is_in_fault && (is_indented || b"]}".contains(&line[0]))) {
            continue;
        }
        let from = start.max(read_to);
        let rest = valid.get(from..).filter(|_| end <= valid.len()).or_else(|| str::from_utf8(&bytes[from..end]).ok());
        let value = rest.ok_or_else(|| "is not UTF-8".into()).and_then(|rest| {
            let span = Span::leading(rest).map_err(|fault| format!("is {fault}"))?;
            read_to = offset(span.text().as_bytes()) + span.text().len();
            let after = bytes[read_to..].split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
            let fault = "has more after its JSON value; put one value on a line";
            if after.trim_ascii().is_empty() { Ok(span.text()) } else { Err(fault.into()) }
        });
        if value.is_err() {
            read_to = end;
        }
        is_in_fault = value.is_err() && !line.ends_with(b"}") && line.len() < 3;
        values.push((number, value));
    }
    values
}
