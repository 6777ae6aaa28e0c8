//! Images and PDFs, as they are given to a run.

use std::{fmt, path::Path};

use reseal_kernel::{Limit, MediaType};

use crate::{Error, ErrorKind, Result, text_file};

/// An image or a PDF that comes with an input or a result.
#[derive(Clone, PartialEq, Eq)]
pub struct Attachment {
    bytes: Vec<u8>,
    media_type: MediaType,
    name: Option<String>,
}

impl Attachment {
    /// A file with these bytes, which must be a PNG, JPEG, GIF or WebP image, or a PDF.
    pub fn new(bytes: Vec<u8>, name: Option<&str>) -> Result<Self> {
        let Some(media_type) = MediaType::of(&bytes) else {
            let what = name.unwrap_or("the attachment");
            let reason = if bytes.is_empty() { "is empty" } else { "is not a PNG, JPEG, GIF or WebP image, or a PDF" };
            return Err(Error::new(ErrorKind::Event, format!("{what} {reason}"))
                .with_hint("convert it to one of those kinds, or put its text in the message"));
        };
        Ok(Self { bytes, media_type, name: name.filter(|name| !name.is_empty()).map(String::from) })
    }

    /// Reads a file. Its name is kept without its folder, so that a root does not depend on where the file was.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = text_file::read_bytes(path, Limit::InputBytes.ceiling())?;
        Self::new(bytes, path.file_name().map(|name| name.to_string_lossy()).as_deref())
    }

    /// The file's bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its kind, as its first bytes show it.
    pub fn media_type(&self) -> MediaType {
        self.media_type
    }

    /// Its name.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Attachment({:?}, {}, {} bytes)", self.name, self.media_type, self.bytes.len())
    }
}

/// A message that starts an episode.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input {
    /// Its text.
    pub text: String,
    /// The files that come with it.
    pub attachments: Vec<Attachment>,
}

impl Input {
    /// A message with files.
    pub fn new(text: impl Into<String>, attachments: Vec<Attachment>) -> Self {
        Self { text: text.into(), attachments }
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        Self::new(text, Vec::new())
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Self::new(text, Vec::new())
    }
}
