//! The files in a message's content: images, PDFs, and whatever else a conversation from elsewhere holds.
//!
//! Reseal writes a file as a part in OpenAI's form. An imported message may have it in any provider's form, so
//! [`FilePart::read`] knows them all.

use data_encoding::BASE64;

use crate::json::{self, Object, Quoted, Raw};

/// OpenAI refuses a PDF that has no name.
const DEFAULT_PDF_NAME: &str = "document.pdf";
/// The `type` of a part that is an image, in one provider's form or another.
const IMAGE_PART_TYPES: [&str; 3] = ["image_url", "input_image", "image"];
/// The same for every other kind of file.
const OTHER_PART_TYPES: [&str; 8] =
    ["file", "input_file", "document", "document_url", "input_audio", "audio", "video_url", "video"];

/// Where the bytes of a file are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// In the message, as base64.
    Inline(String),
    /// At a URL that a provider can fetch.
    Url(String),
    /// Under a path, or an id that only one provider's account knows.
    Elsewhere(String),
}

/// A part of a message that is a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilePart {
    /// Such as `image/png`. Where the message does not say, this is only the kind, such as `image`.
    pub media_type: String,
    /// The file's name.
    pub name: Option<String>,
    /// Its bytes.
    pub location: Location,
}

impl FilePart {
    /// A file with these bytes.
    pub fn inline(media_type: &str, name: Option<String>, bytes: &[u8]) -> Self {
        Self { media_type: media_type.into(), name, location: Location::Inline(BASE64.encode(bytes)) }
    }

    /// Reads a part in any provider's form. `None` if it is not a file.
    pub fn read(part: Raw<'_>) -> Option<Self> {
        let part_type = part.get("type").text();
        let is_image = IMAGE_PART_TYPES.contains(&part_type.as_str()) || part.get("image_url").exists();
        let gemini_file = part.first_of(&["inlineData", "inline_data", "fileData"]);
        if !is_image && !gemini_file.exists() && !OTHER_PART_TYPES.contains(&part_type.as_str()) {
            return None;
        }
        // Most forms keep the details in an object inside the part.
        let inner = part.first_of(&["image_url", "source", &part_type]).or(gemini_file);
        let details = if inner.is_object() { inner } else { part };

        let stated_type = details.first_of(&["media_type", "mediaType", "mime_type", "mimeType"]).string();
        let kind = if is_image { "image" } else { part_type.trim_start_matches("input_") };
        let (type_in_url, location) = read_location(details, inner.string());
        Some(Self {
            media_type: type_in_url.or(stated_type).unwrap_or_else(|| kind.into()),
            name: details.first_of(&["filename", "displayName"]).or(part.get("title")).string(),
            location,
        })
    }

    /// Whether it is an image.
    pub(crate) fn is_image(&self) -> bool {
        self.media_type.starts_with("image")
    }

    /// The name, for a provider that needs one for a PDF.
    pub(crate) fn pdf_name(&self) -> &str {
        self.name.as_deref().unwrap_or(DEFAULT_PDF_NAME)
    }

    /// Its address, or a `data:` URL that holds it.
    pub(crate) fn url(&self) -> String {
        match &self.location {
            Location::Inline(base64) => format!("data:{};base64,{base64}", self.media_type),
            Location::Url(address) | Location::Elsewhere(address) => address.clone(),
        }
    }

    /// The part in OpenAI's form.
    pub fn to_openai(&self) -> Object {
        if self.is_image() {
            let image = Object::new().with_text("url", &self.url());
            return Object::new().with_text("type", "image_url").with("image_url", image);
        }
        let file = Object::new().with_text("filename", self.pdf_name()).with_text("file_data", &self.url());
        Object::new().with_text("type", "file").with("file", file)
    }

    /// Its name or address and its kind, for a person or a model to read.
    pub fn description(&self) -> String {
        match (&self.name, &self.location) {
            (Some(name), _) | (None, Location::Url(name) | Location::Elsewhere(name)) if !name.is_empty() => {
                format!("{name} ({})", self.media_type)
            }
            _ => self.media_type.clone(),
        }
    }
}

/// Finds the bytes of a file, and the media type if a `data:` URL states one.
fn read_location(details: Raw<'_>, bare_address: Option<String>) -> (Option<String>, Location) {
    let address = details.first_of(&["url", "file_url", "fileUri", "path", "file_id"]).string().or(bare_address);
    let (text, is_address) = match details.first_of(&["data", "file_data", "base64"]).string() {
        Some(data) => (data, false),
        None => (address.unwrap_or_default(), true),
    };
    if let Some((media_type, base64)) = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,")) {
        return (Some(media_type.into()), Location::Inline(base64.into()));
    }
    let location = match is_address {
        _ if text.starts_with("https://") || text.starts_with("http://") => Location::Url(text),
        true => Location::Elsewhere(text),
        false => Location::Inline(text),
    };
    (None, location)
}

/// One piece of a message's content.
pub(crate) enum Piece {
    Text(String),
    File(FilePart),
}

/// The text and the files of some content, which is a string or a list of parts.
pub(crate) fn pieces(content: Raw<'_>) -> Vec<Piece> {
    let read = |part: Raw<'_>| match FilePart::read(part) {
        Some(file) => Some(Piece::File(file)),
        None => part.get("text").or(part).string().map(Piece::Text),
    };
    if content.is_list() { content.items().filter_map(read).collect() } else { read(content).into_iter().collect() }
}

/// The files of some content.
pub fn files(content: Raw<'_>) -> impl Iterator<Item = FilePart> {
    content.items().filter_map(FilePart::read)
}

/// Makes a part that is text.
pub fn text_part(text: &str) -> Object {
    Object::new().with_text("type", "text").with_text("text", text)
}

/// Makes content from a text and the parts that follow it. With no such parts, it is a plain string.
pub fn with_parts(text: &str, parts: &[Object]) -> String {
    if parts.is_empty() {
        return Quoted(text).to_string();
    }
    let text = (!text.is_empty()).then(|| text_part(text));
    json::list(text.iter().chain(parts))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(part: &str) -> Option<FilePart> {
        FilePart::read(Raw::parse(part))
    }

    #[test]
    fn an_image_is_read_in_each_providers_form() {
        let expected = FilePart::inline("image/png", None, b"abc");
        for part in [
            r#"{"type":"image_url","image_url":{"url":"data:image/png;base64,YWJj","detail":"low"}}"#,
            r#"{"type":"image_url","image_url":"data:image/png;base64,YWJj"}"#,
            r#"{"type":"input_image","image_url":"data:image/png;base64,YWJj"}"#,
            r#"{"type":"image","source":{"type":"base64","media_type":"image/png","data":"YWJj"}}"#,
            r#"{"inlineData":{"mimeType":"image/png","data":"YWJj"}}"#,
            r#"{"type":"image","mimeType":"image/png","data":"YWJj"}"#,
            r#"{"type":"image","mime_type":"image/png","base64":"YWJj"}"#,
            &expected.to_openai().to_string(),
        ] {
            assert_eq!(read(part).as_ref(), Some(&expected), "{part}");
        }
    }

    #[test]
    fn a_pdf_keeps_its_name() {
        let expected = FilePart::inline("application/pdf", Some("a.pdf".into()), b"abc");
        for part in [
            r#"{"type":"input_file","filename":"a.pdf","file_data":"data:application/pdf;base64,YWJj"}"#,
            r#"{"type":"document","title":"a.pdf","source":{"media_type":"application/pdf","data":"YWJj"}}"#,
            &expected.to_openai().to_string(),
        ] {
            assert_eq!(read(part).as_ref(), Some(&expected), "{part}");
        }
    }

    #[test]
    fn a_file_may_be_at_a_url_or_out_of_reach() {
        let at_url = read(r#"{"type":"image","source":{"type":"url","url":"https://example.com/a"}}"#).unwrap();
        assert_eq!(at_url.location, Location::Url("https://example.com/a".into()));
        let on_disk = read(r#"{"type":"image","source":{"media_type":"image/png","path":"a.png"}}"#).unwrap();
        assert_eq!(
            (on_disk.description().as_str(), on_disk.location),
            ("a.png (image/png)", Location::Elsewhere("a.png".into()))
        );
        assert_eq!(read(r#"{"type":"text","text":"image"}"#), None);
    }
}
