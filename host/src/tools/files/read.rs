//! `read_file` and `list_directory`.

use std::{
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use reseal_kernel::MediaType;

use super::{Files, open_plain_file, refusal, sorted_entries};
use crate::{Attachment, Outcome};

impl Files<'_> {
    /// Reads some lines of a text file, counting from 1, or all of an image or a PDF.
    pub(in crate::tools) fn read(
        &self,
        path: &str,
        first_line: Option<u64>,
        line_count: Option<u64>,
        bytes_max: u64,
    ) -> io::Result<Outcome> {
        let (dir, relative) = self.resolve(path)?;
        let mut file = open_plain_file(dir, &relative)?;
        let mut signature = Vec::new();
        file.by_ref().take(MediaType::SIGNATURE_BYTES as u64).read_to_end(&mut signature)?;
        file.rewind()?;
        if is_image_or_pdf(&signature) {
            return read_as_attachment(file, path, bytes_max);
        }
        // A byte order mark says that the file is UTF-16. Any other bytes pass through as they are.
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let bytes = read_lines(BufReader::new(decoded), first_line.unwrap_or(1), line_count, bytes_max)?;
        if bytes.contains(&0) {
            return refusal("it is not a text file");
        }
        Ok(Outcome::Done(text_with_warning(bytes).into()))
    }

    pub(in crate::tools) fn list(&self, path: &str) -> io::Result<String> {
        let (dir, relative) = self.resolve(path)?;
        let mut listing = String::new();
        let mut has_odd_name = false;
        for entry in sorted_entries(dir, &relative)? {
            // A line break in a name would look like two entries.
            let name = entry.name.to_string_lossy().replace('\n', "\u{fffd}");
            has_odd_name |= entry.name.as_os_str() != name.as_str();
            listing.push_str(&name);
            listing.push_str(if entry.is_folder { "/\n" } else { "\n" });
        }
        if has_odd_name {
            listing.push_str("[In a name, a line break or a byte that is not UTF-8 shows as \u{fffd}.]\n");
        }
        Ok(if listing.is_empty() { "The folder is empty.".into() } else { listing })
    }
}

/// A text can start with the letters of a GIF's signature. A real one goes on with its size, in binary.
fn is_image_or_pdf(signature: &[u8]) -> bool {
    let is_text = signature.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    MediaType::of(signature).is_some_and(|kind| kind != MediaType::Gif || !is_text)
}

fn read_as_attachment(file: impl Read, path: &str, bytes_max: u64) -> io::Result<Outcome> {
    let mut bytes = Vec::new();
    // One byte more than the cap is enough to show that the file is too large.
    if file.take(bytes_max + 1).read_to_end(&mut bytes)? as u64 > bytes_max {
        return refusal(format!("it is larger than result_bytes, {bytes_max}"));
    }
    let name = Path::new(path).file_name().map(|name| name.to_string_lossy());
    let attachment = Attachment::new(bytes, name.as_deref()).map_err(io::Error::other)?;
    let content = format!("{path} is not text, so the whole file is attached ({}).", attachment.media_type());
    Ok(Outcome::WithFiles { content: content.into(), attachments: vec![attachment], is_error: false })
}

fn read_lines(mut file: impl BufRead, first_line: u64, line_count: Option<u64>, bytes_max: u64) -> io::Result<Vec<u8>> {
    for line in 1..first_line {
        let skipped = file.skip_until(b'\n')?;
        if file.fill_buf()?.is_empty() {
            return refusal(format!("it has only {} lines", line - u64::from(skipped == 0)));
        }
    }
    let mut file = file.take(bytes_max + 1);
    let mut bytes = Vec::new();
    for _ in 0..line_count.unwrap_or(u64::MAX) {
        if file.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
    }
    if bytes.len() as u64 > bytes_max {
        return refusal(format!("it is larger than result_bytes, {bytes_max}; read a part with offset and limit"));
    }
    Ok(bytes)
}

/// A model that is not warned would write the replacement characters back into the file.
fn text_with_warning(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|invalid| {
        let text = String::from_utf8_lossy(invalid.as_bytes());
        format!("[This file is not UTF-8. The bytes that could not be read show as \u{fffd}, so do not write this text back.]\n{text}")
    })
}
