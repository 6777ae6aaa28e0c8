//! The files of a step, as a log lists them and as they are read back.

use reseal_kernel::{Attached, Cid};
use reseal_wire::content::{FilePart, Location};
use serde::Serialize;

use crate::{Error, ErrorKind, Result, Snapshot};

/// An image or a PDF in a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LogAttachment {
    /// Its name. In an observed message, this may be its address.
    pub name: Option<String>,
    /// Its kind, such as `image/png`.
    pub media_type: String,
    /// Its size. An observed message may not say.
    pub bytes: Option<u64>,
    /// Its payload. In an observed message it has none of its own.
    pub cid: Option<Cid>,
    /// Whether its bytes were erased.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
}

impl From<FilePart> for LogAttachment {
    fn from(file: FilePart) -> Self {
        let (address, bytes) = match file.location {
            // Four characters of base64 hold three bytes.
            Location::Inline(base64) => (None, Some(base64.trim_end_matches('=').len() as u64 * 3 / 4)),
            Location::Url(address) | Location::Elsewhere(address) => (Some(address), None),
        };
        Self { name: file.name.or(address), media_type: file.media_type, bytes, cid: None, erased: false }
    }
}

impl Snapshot {
    /// Describes a file without reading its bytes.
    pub(super) fn describe_attachment(&self, file: &Attached) -> Result<LogAttachment> {
        let cid = file.data.cid();
        Ok(LogAttachment {
            name: file.name.map(|name| self.text_or_marker(name)).transpose()?,
            media_type: file.media_type.name().into(),
            bytes: Some(file.data.content_bytes()),
            cid: Some(cid),
            erased: self.source().erasure(cid)?.is_some() && self.source().intact_size(cid)?.is_none(),
        })
    }

    /// The bytes of one of the files of this step's input or result. They are counted from 0.
    pub fn attachment(&self, index: usize) -> Result<Vec<u8>> {
        let checkpoint = self.checkpoint()?;
        let Some(file) = checkpoint.event.attachments().get(index) else {
            let reason = format!("step {} has no attachment {index}", checkpoint.step);
            return Err(Error::new(ErrorKind::NotFound, reason).with_hint("`reseal log` lists them, counting from 0"));
        };
        let erased =
            || Error::new(ErrorKind::Erased, format!("attachment {index} of step {} was erased", checkpoint.step));
        self.source().read_content(file.data, <[u8]>::to_vec)?.ok_or_else(erased)
    }
}
