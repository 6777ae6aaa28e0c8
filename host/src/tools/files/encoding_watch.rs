//! Notices, while a file is searched, that its encoding could hide a match.

use std::io::{self, Read};

/// Passes a file through, and notices if it is in an encoding that the searcher does not decode.
pub(super) struct EncodingWatch<R> {
    file: R,
    /// The end of the last piece, where that is the start of a character.
    unfinished: Vec<u8>,
    /// Whether the file starts with a byte order mark for UTF-16. It is `None` until the start has been read.
    is_marked_utf16: Option<bool>,
    /// Whether it is text in an encoding such as Latin-1.
    pub(super) is_unknown: bool,
    /// Whether it is UTF-32, or UTF-16 with no mark. Not even ASCII can be found in those.
    pub(super) has_wide_characters: bool,
    /// Whether a NUL has been read, which shows that it is no text in such an encoding as Latin-1.
    pub(super) has_nul: bool,
}

impl<R> EncodingWatch<R> {
    pub(super) fn new(file: R) -> Self {
        Self {
            file,
            unfinished: Vec::new(),
            is_marked_utf16: None,
            is_unknown: false,
            has_wide_characters: false,
            has_nul: false,
        }
    }

    fn look_at_start(&mut self, start: &[u8]) {
        self.is_marked_utf16 = Some(matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]));
        // The searcher reads the first three bytes by themselves, to look for a byte order mark.
        let is_unmarked_utf16 = matches!(start, [b'\t'..=b'~', 0, b'\t'..=b'~', ..] | [0, b'\t'..=b'~', 0, ..]);
        let is_utf32 = matches!(start, [0xff, 0xfe, 0, ..] | [0, 0, 0xfe, ..] | [b'\t'..=b'~', 0, 0, ..]);
        self.has_wide_characters = is_unmarked_utf16 || is_utf32;
    }
}

impl<R: Read> Read for EncodingWatch<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        if self.is_marked_utf16.is_none() {
            self.look_at_start(&buffer[..count]);
        }
        self.has_nul |= buffer[..count].contains(&0);
        if self.is_marked_utf16 == Some(false) && !self.is_unknown {
            self.unfinished.extend(&buffer[..count]);
            let fault = str::from_utf8(&self.unfinished).err();
            self.is_unknown = fault.is_some_and(|fault| fault.error_len().is_some() || count == 0);
            self.unfinished.drain(..fault.map_or(self.unfinished.len(), |fault| fault.valid_up_to()));
        }
        Ok(count)
    }
}
