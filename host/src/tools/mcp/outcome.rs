//! Turns the result of a call into what the model sees: a text with each part on a new line, and any files.

use data_encoding::BASE64_MIME_PERMISSIVE;
use reseal_kernel::{ATTACHMENTS_MAX, json::Json};
use reseal_wire::json::{self, Raw};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::Value;

use super::inbox::WRAPPED;
use crate::{Attachment, Outcome};

/// The members of a result that the protocol defines.
const RESULT_KEYS: [&str; 5] = ["content", "structuredContent", "isError", "resultType", "_meta"];
/// As deep as `serde_json` reads.
const JSON_DEPTH_MAX: u64 = 128;

/// Reads a result, which the inbox has normally wrapped.
pub(super) fn outcome_of(result: CallToolResult) -> Outcome {
    let result = serde_json::to_value(result).unwrap_or_default();
    match (result["_meta"][WRAPPED].as_bool(), result["content"][0]["text"].as_str()) {
        (Some(has_replacements), Some(as_sent)) => read_result(Raw::parse(as_sent), has_replacements),
        _ => read_result(Raw::parse(&result.to_string()), false),
    }
}

fn read_result(result: Raw<'_>, has_replacements: bool) -> Outcome {
    let mut texts = Vec::new();
    let mut attachments = Vec::new();
    let content = if is_standard(result) { result.get("content") } else { result };
    let parts: Vec<Raw<'_>> = if content.is_list() { content.items().collect() } else { vec![content] };
    for part in parts.into_iter().filter(|part| part.exists()) {
        match file_in(part) {
            Some(file) if attachments.len() < ATTACHMENTS_MAX => attachments.push(file),
            Some(_) => texts.push(format!("[a file is not shown, since a result can have only {ATTACHMENTS_MAX}]")),
            None => texts.push(text_of_part(part)),
        }
    }
    let structured = result.get("structuredContent");
    if structured.exists() && !is_repeated_in(structured, &texts) {
        texts.push(compact(structured));
    }
    if has_replacements {
        texts.push("[Some of this text was not valid Unicode, and shows as \u{fffd}.]".into());
    }

    let content = texts.join("\n").into_bytes();
    let is_error = result.get("isError").or(result.get("is_error")).string_or_json() == "true";
    match is_error {
        _ if !attachments.is_empty() => Outcome::WithFiles { content, attachments, is_error },
        true => Outcome::Failed(content),
        false => Outcome::Done(content),
    }
}

/// Whether a result says what it has to say where the protocol puts that. Any other is shown whole.
fn is_standard(result: Raw<'_>) -> bool {
    let has_own_content = result.get("content").json().is_some_and(|content| content != "[]");
    let has_content = has_own_content || result.get("structuredContent").exists();
    has_content || (result.is_object() && result.members().all(|(key, _)| RESULT_KEYS.contains(&key.as_str())))
}

/// The image or the PDF that a part holds, either directly or as a resource.
fn file_in(part: Raw<'_>) -> Option<Attachment> {
    let resource = part.get("resource");
    let data = part.get("data").or(resource.get("blob")).string()?;
    // Some servers send a whole `data:` URL.
    let base64 = data.rsplit_once(";base64,").map_or(data.as_str(), |(_, base64)| base64);
    let uri = resource.get("uri").text();
    Attachment::new(BASE64_MIME_PERMISSIVE.decode(base64.as_bytes()).ok()?, uri.rsplit('/').next()).ok()
}

fn text_of_part(part: Raw<'_>) -> String {
    let text = part.get("text").or(part.get("resource").get("text"));
    let has_bytes = part.get("data").string().is_some() || part.get("resource").get("blob").exists();
    match part.get("type").string() {
        _ if text.exists() => text.string_or_json(),
        kind if has_bytes => format!("[{} content is not shown]", kind.as_deref().unwrap_or("binary")),
        // The library's order of keys is part of what earlier releases sealed for a link.
        _ => match serde_json::from_str::<ContentBlock>(&part.to_string()).and_then(serde_json::to_value) {
            Ok(link) => link.to_string(),
            Err(_) => part.string_or_json(),
        },
    }
}

/// A text that is equal for two JSON texts exactly when their values are, however many digits their numbers have.
pub(super) fn canonical_json(json: &str) -> Option<String> {
    Json::parse(json, JSON_DEPTH_MAX).ok().map(|value| format!("{value:#}"))
}

/// A value with no spaces and no needless escapes, unless rewriting it would round a number.
fn compact(value: Raw<'_>) -> String {
    let as_sent = value.to_string();
    match as_sent.parse::<Value>().map(|parsed| parsed.to_string()) {
        Ok(rewritten) if canonical_json(&rewritten) == canonical_json(&as_sent) => rewritten,
        _ => json::minify(&as_sent).unwrap_or(as_sent),
    }
}

/// Whether the texts already say what the structured content says, as they do with most servers.
fn is_repeated_in(structured: Raw<'_>, texts: &[String]) -> bool {
    let says = |text: &String, value: Raw<'_>| {
        value.string().as_ref() == Some(text)
            || canonical_json(text).is_some_and(|said| Some(said) == canonical_json(&value.to_string()))
    };
    if texts.iter().any(|text| says(text, structured)) {
        return true;
    }
    // The Python SDK wraps a plain value as `{"result": VALUE}`, and sends each item of a list as a text of its own.
    let wrapped = structured.get("result");
    let is_wrapper = structured.members().map(|(key, _)| key).eq(["result"]);
    let repeats_items = wrapped.is_list()
        && wrapped.items().count() == texts.len()
        && texts.iter().zip(wrapped.items()).all(|(text, item)| says(text, item));
    is_wrapper && !texts.is_empty() && (repeats_items || texts.iter().any(|text| says(text, wrapped)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(result: impl ToString, expected: &str) {
        assert_eq!(read_result(Raw::parse(&result.to_string()), false), Outcome::Done(expected.into()));
    }

    #[test]
    fn text_is_shown_and_other_content_is_named() {
        check(json!({}), "");
        check(json!({"content": [{"text": "a"}, {"type": "resource", "resource": {"text": "b"}}]}), "a\nb");
        check(json!({"content": [{"type": "image", "data": "AAAA"}]}), "[image content is not shown]");
        check(json!({"content": [{"type": "resource_link", "uri": "a"}]}), r#"{"type":"resource_link","uri":"a"}"#);
    }

    #[test]
    fn a_result_in_no_standard_form_is_shown_as_it_is() {
        check(json!({"content": "a"}), "a");
        check(
            json!({"content": [{"type": "json", "data": {"n": 1}}, "b", {"text": 7}]}),
            "{\"type\":\"json\",\"data\":{\"n\":1}}\nb\n7",
        );
        check(json!({"toolResult": 7}), r#"{"toolResult":7}"#);
        check(json!("a"), "a");
    }

    #[test]
    fn an_image_or_a_pdf_becomes_an_attachment() {
        let pdf = json!({"type": "resource", "resource": {"uri": "file:///a/bill.pdf", "blob": "JVBERi0x"}});
        let result = json!({"content": [{"type": "image", "data": "R0lGODlh"}, {"text": "Look."}, pdf]});
        let attachments = vec![
            Attachment::new("GIF89a".into(), None).unwrap(),
            Attachment::new("%PDF-1".into(), Some("bill.pdf")).unwrap(),
        ];
        let expected = Outcome::WithFiles { content: "Look.".into(), attachments, is_error: false };
        assert_eq!(read_result(Raw::parse(&result.to_string()), false), expected);
    }

    #[test]
    fn structured_content_is_added_unless_the_text_repeats_it() {
        check(json!({"content": [{"text": "Found."}], "structuredContent": {"n": 1}}), "Found.\n{\"n\":1}");
        check(json!({"content": [{"text": "{ \"n\": 1 }"}], "structuredContent": {"n": 1}}), "{ \"n\": 1 }");
        check(r#"{"structuredContent": {"n": 12345678901234567890123}}"#, r#"{"n":12345678901234567890123}"#);
    }

    #[test]
    fn a_wrapped_value_is_shown_only_if_the_text_does_not_hold_it() {
        check(json!({"content": [{"text": "7"}], "structuredContent": {"result": 7}}), "7");
        check(json!({"content": [{"text": "a"}, {"text": "2"}], "structuredContent": {"result": ["a", 2]}}), "a\n2");
        check(json!({"content": [], "structuredContent": {"result": 7}}), r#"{"result":7}"#);
        check(json!({"content": [{"text": "Found."}], "structuredContent": {"result": 7}}), "Found.\n{\"result\":7}");
    }

    #[test]
    fn a_result_marked_as_an_error_is_a_failure() {
        let result = json!({"content": [{"text": "No."}], "isError": true}).to_string();
        assert_eq!(read_result(Raw::parse(&result), false), Outcome::Failed("No.".into()));
        let odd = r#"{"content":[],"is_error":true,"error":"card declined"}"#;
        assert_eq!(read_result(Raw::parse(odd), false), Outcome::Failed(odd.into()));
    }
}
