//! Images and PDFs that come with an input or a result.
//!
//! The kernel never reads one. It sees a file's kind and size, counts it towards the limits and the window, and tells
//! the host where in a request it belongs.

use alloc::{format, vec::Vec};
use core::fmt;

use serde::{Deserialize, Serialize};

use crate::{Block, Blocks, Cid, Error, Part, Payload, codec::is_default, limits::add, room::BYTES_PER_TOKEN};

/// The most files that one event can have. Every checkpoint lists its event's files, and providers take no more.
pub const ATTACHMENTS_MAX: usize = 100;

/// Providers scale an image down until it costs about this much, so its size in bytes says little.
pub(crate) const IMAGE_TOKENS: u64 = 1600;
/// A page of a PDF costs about as much as an image, and a typical page has 200 kB.
const PDF_BYTES_PER_TOKEN: u64 = 128;

/// The kinds of file that a model can be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MediaType {
    /// A PNG image.
    #[serde(rename = "image/png")]
    Png,
    /// A JPEG image.
    #[serde(rename = "image/jpeg")]
    Jpeg,
    /// A GIF image.
    #[serde(rename = "image/gif")]
    Gif,
    /// A WebP image.
    #[serde(rename = "image/webp")]
    Webp,
    /// A PDF document.
    #[serde(rename = "application/pdf")]
    Pdf,
}

impl MediaType {
    /// How many bytes from the start of a file [`MediaType::of`] needs.
    pub const SIGNATURE_BYTES: usize = 12;

    /// Recognises a file by its first bytes. Names and labels are often wrong, and providers refuse a wrong one.
    pub fn of(content: &[u8]) -> Option<Self> {
        match content {
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some(Self::Png),
            [0xff, 0xd8, 0xff, ..] => Some(Self::Jpeg),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(Self::Gif),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::Webp),
            [b'%', b'P', b'D', b'F', b'-', ..] => Some(Self::Pdf),
            _ => None,
        }
    }

    /// Its registered name, such as `image/png`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
            Self::Pdf => "application/pdf",
        }
    }

    /// Estimates the room that a file of this kind and size takes in a model's context, as so many bytes of text.
    pub(crate) fn context_bytes(self, file_bytes: u64) -> u64 {
        let tokens = match self {
            Self::Pdf => IMAGE_TOKENS.max(file_bytes / PDF_BYTES_PER_TOKEN),
            Self::Png | Self::Jpeg | Self::Gif | Self::Webp => IMAGE_TOKENS,
        };
        tokens * BYTES_PER_TOKEN
    }
}

impl fmt::Display for MediaType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A file that an event links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Attached {
    /// The file's bytes.
    pub data: Payload,
    /// Its kind.
    pub media_type: MediaType,
    /// Its name. This is a payload, so that it can be erased.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<Payload>,
}

impl Attached {
    /// A file with these bytes.
    pub fn new(data: Payload, media_type: MediaType, name: Option<Payload>) -> Self {
        Self { data, media_type, name }
    }
}

impl From<&Attached> for Part {
    fn from(file: &Attached) -> Self {
        Self::Attachment { data: file.data, media_type: file.media_type, name: file.name }
    }
}

/// The size of a text and its files together, which is what `input_bytes` and `result_bytes` limit.
pub(crate) fn total_bytes(text: Payload, files: &[Attached]) -> Result<u64, Error> {
    if files.len() > ATTACHMENTS_MAX {
        return Err(Error::Event(format!(
            "an event can have at most {ATTACHMENTS_MAX} attachments, and this one has {}; send fewer",
            files.len()
        )));
    }
    let payloads = files.iter().flat_map(|file| [Some(file.data), file.name]).flatten();
    Ok(payloads.map(|payload| payload.content_bytes()).fold(text.content_bytes(), add))
}

/// Estimates the room that `files` take in a model's context.
pub(crate) fn context_bytes(files: &[Attached]) -> u64 {
    files.iter().map(|file| Part::from(file).size()).fold(0, add)
}

/// The block that lists `files`, unless there are none.
pub(crate) fn list_block(files: &Vec<Attached>) -> Result<Option<Block>, Error> {
    if files.is_empty() { Ok(None) } else { Block::encode(files).map(Some) }
}

/// Reads a block that [`list_block`] made.
pub(crate) fn load_list(list: Option<Cid>, blocks: &Blocks) -> Result<Vec<Attached>, Error> {
    match list {
        Some(list) => blocks.get(list)?.decode(),
        None => Ok(Vec::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_recognised_by_its_first_bytes() {
        for (start, expected) in [
            (&b"\x89PNG\r\n\x1a\n"[..], Some(MediaType::Png)),
            (b"\xff\xd8\xff\xe0", Some(MediaType::Jpeg)),
            (b"GIF89a", Some(MediaType::Gif)),
            (b"RIFF\x01\x02\x03\x04WEBP", Some(MediaType::Webp)),
            (b"%PDF-1.7", Some(MediaType::Pdf)),
            (b"RIFF\x01\x02\x03\x04WAVE", None),
            (b"<svg", None),
            (b"", None),
        ] {
            assert!(start.len() <= MediaType::SIGNATURE_BYTES);
            assert_eq!(MediaType::of(start), expected);
        }
    }

    #[test]
    fn only_a_pdf_takes_more_room_as_it_grows() {
        assert_eq!(MediaType::Png.context_bytes(10), MediaType::Png.context_bytes(10_000_000));
        assert_eq!(MediaType::Pdf.context_bytes(1_280_000), 10_000 * BYTES_PER_TOKEN);
    }
}
