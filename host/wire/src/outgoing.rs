//! Prepares the files of a conversation for one model.
//!
//! A file that the model cannot take is replaced by a note, so that the model knows that it is missing something. The
//! others are put in OpenAI's form, which is the only one that the formats read. Most APIs take no files in a tool's
//! result, so for those the files move to a user's message that follows the results.
//!
//! Files are large, and every request repeats them. So each step here is worked out once, and kept in a [`Memo`].

use std::sync::Arc;

use crate::{
    content::{self, FilePart, Location},
    json::{self, Object, Quoted, Raw},
    memo::Memo,
    message::MessageView,
    prompt::RecordedMessage,
};

/// The text of a result that has nothing but files, once they have moved. Servers refuse an empty result.
pub const ONLY_FILES: &str = "[The result is in the files below.]";
/// What stands in for an erased text or file.
pub const ERASED: &str = "[erased]";
/// A user's message before it has any content.
const EMPTY_USER_MESSAGE: &str = r#"{"role":"user"}"#;

/// The files that a format's API takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileSupport {
    /// The media types that it takes.
    pub media_types: &'static [&'static str],
    /// Whether it fetches an image from a URL.
    pub image_urls: bool,
    /// Whether a tool's result can hold files.
    pub in_results: bool,
    /// Whether it is OpenAI's own form, so that any other part in that form, such as audio, can be sent as it is.
    pub any_openai_part: bool,
}

impl FileSupport {
    /// What a model takes that reads only text.
    pub(crate) const NONE: Self =
        Self { media_types: &[], image_urls: false, in_results: false, any_openai_part: false };
    /// What the hosted providers have in common.
    pub(crate) const COMMON: Self = Self {
        media_types: &["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"],
        image_urls: true,
        in_results: false,
        any_openai_part: false,
    };

    /// The part to send for a file that was recorded as `part`, unless it cannot be sent.
    fn part_for(self, file: &FilePart, part: Raw<'_>) -> Option<Object> {
        let part_type = part.get("type").text();
        if self.any_openai_part && part.get(&part_type).is_object() {
            return Some(part.into());
        }
        let is_taken = match file.location {
            Location::Inline(_) => self.media_types.contains(&file.media_type.as_str()),
            Location::Url(_) => self.image_urls && file.is_image(),
            Location::Elsewhere(_) => false,
        };
        is_taken.then(|| file.to_openai())
    }
}

/// A message with other content than it was recorded with.
struct Rewritten {
    json: String,
    has_files: bool,
    /// The descriptions of the files that notes have replaced.
    withheld: Vec<String>,
    memo: Memo,
}

impl Rewritten {
    fn new(message: Raw<'_>, content: impl std::fmt::Display, has_files: bool) -> Self {
        let json = Object::from(message).with("content", content).to_string();
        Self { json, has_files, withheld: Vec::new(), memo: Memo::default() }
    }

    /// Puts each file into OpenAI's form. One that is not supported, or is at one of the `refused` indexes, is replaced.
    fn with_only_files_in(recorded: &RecordedMessage<'_>, support: FileSupport, refused: &[usize]) -> Self {
        let message = recorded.view();
        let mut parts = Vec::new();
        let mut withheld = Vec::new();
        let mut file_count = 0;
        for part in message.content().items() {
            let Some(mut file) = FilePart::read(part) else {
                parts.push(part.to_string());
                continue;
            };
            let sent = support.part_for(&file, part).filter(|_| !refused.contains(&file_count));
            if sent.is_none() {
                file.name = file.name.or(recorded.file_names.get(file_count).cloned().flatten());
                withheld.push(file.description());
            }
            parts.push(sent.unwrap_or_else(|| note_about(&file)).to_string());
            file_count += 1;
        }
        let has_files = withheld.len() < file_count;
        let parts = json::list(parts);
        // A server that takes no files may take no list of parts either.
        let content = if has_files { parts } else { Quoted(&lines_of(Raw::parse(&parts))).to_string() };
        Self { withheld, ..Self::new(message.raw(), content, has_files) }
    }
}

/// A result that has been parted from its files.
struct PartedResult {
    result: Arc<Rewritten>,
    /// The files, after a part that says where they belong.
    moved_parts: Vec<String>,
    /// Keeps the message that holds the files, if this is the last result to put some there.
    holder_memo: Memo,
}

impl PartedResult {
    fn of(result: MessageView<'_>) -> Self {
        let label = content::text_part(&format!("Files in the result of call {}:", result.answered_call_id()));
        // All that follows the result's opening text moves, so that a note stays in the place of its file.
        let mut parts = result.content().items().peekable();
        let opening = parts.next_if(|part| is_opening_text(*part));
        let text = opening.map(|part| part.get("text").or(part).text()).unwrap_or_default();
        let content = Quoted(if text.is_empty() { ONLY_FILES } else { &text });
        Self {
            result: Arc::new(Rewritten::new(result.raw(), content, false)),
            moved_parts: [label.to_string()].into_iter().chain(parts.map(|part| part.to_string())).collect(),
            holder_memo: Memo::default(),
        }
    }
}

/// A message as it will be sent.
pub(crate) struct Outgoing<'a> {
    recorded: RecordedMessage<'a>,
    rewritten: Option<Arc<Rewritten>>,
}

impl<'a> From<RecordedMessage<'a>> for Outgoing<'a> {
    fn from(recorded: RecordedMessage<'a>) -> Self {
        Self { recorded, rewritten: None }
    }
}

impl<'a> Outgoing<'a> {
    /// The message with a note in place of each file that is not supported, or is at one of the `refused` indexes.
    pub(crate) fn new(recorded: RecordedMessage<'a>, support: FileSupport, refused: &[usize]) -> Self {
        let rewrite = || Rewritten::with_only_files_in(&recorded, support, refused);
        let rewritten = recorded.has_files.then(|| recorded.translated((support, refused.to_vec()), rewrite));
        Self { recorded, rewritten }
    }

    pub(crate) fn as_recorded(&self) -> RecordedMessage<'_> {
        match self.rewritten.as_deref() {
            Some(Rewritten { json, has_files, memo, .. }) => {
                RecordedMessage { json, has_files: *has_files, memo, ..self.recorded }
            }
            None => self.recorded,
        }
    }

    /// The descriptions of the files that notes have replaced.
    pub(crate) fn withheld(&self) -> &[String] {
        self.rewritten.as_ref().map_or(&[], |rewritten| &rewritten.withheld)
    }

    /// Takes the files out of a result. `None` if this is no result, or has none.
    fn take_out_files(&mut self) -> Option<Arc<PartedResult>> {
        let message = Some(self.as_recorded()).filter(|message| message.has_files && message.view().is_result())?;
        let parted = message.translated("parted", || PartedResult::of(message.view()));
        self.rewritten = Some(parted.result.clone());
        Some(parted)
    }
}

fn is_opening_text(part: Raw<'_>) -> bool {
    FilePart::read(part).is_none() && part.get("text").text() != ERASED
}

fn note_about(file: &FilePart) -> Object {
    content::text_part(&format!("[A file is attached here, but you cannot be shown it: {}.]", file.description()))
}

/// The text parts of a list, each on its own line.
fn lines_of(parts: Raw<'_>) -> String {
    let texts: Vec<String> = parts.items().filter_map(|part| part.get("text").or(part).string()).collect();
    texts.join("\n")
}

/// Moves the files of results to a user's message. That follows the last of the results, which must stay together.
pub(crate) fn move_files_out_of_results(messages: Vec<Outgoing<'_>>) -> Vec<Outgoing<'_>> {
    let mut arranged = Vec::with_capacity(messages.len());
    let mut parted_results = Vec::new();
    let mut messages = messages.into_iter().peekable();
    while let Some(mut message) = messages.next() {
        parted_results.extend(message.take_out_files());
        let empty_holder = RecordedMessage::new(EMPTY_USER_MESSAGE, message.recorded.memo);
        arranged.push(message);
        if let Some(last) = parted_results.last()
            && !messages.peek().is_some_and(|next| next.as_recorded().view().is_result())
        {
            let parts = || parted_results.iter().flat_map(|result| &result.moved_parts);
            // A file that is withheld later changes the lengths.
            let lengths: Vec<usize> = parts().map(String::len).collect();
            let holder =
                last.holder_memo.get(lengths, || Rewritten::new(empty_holder.view().raw(), json::list(parts()), true));
            arranged.push(Outgoing { recorded: empty_holder, rewritten: Some(holder) });
            parted_results.clear();
        }
    }
    arranged
}

/// The messages as a JSON list that Chat Completions takes, with no file in a result.
pub fn chat_messages<'a>(messages: impl Iterator<Item = RecordedMessage<'a>>) -> String {
    let messages = move_files_out_of_results(messages.map(Outgoing::from).collect());
    json::list(messages.iter().map(|message| message.as_recorded().json))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message;

    fn image() -> Object {
        FilePart::inline("image/png", None, b"abc").to_openai()
    }

    fn with_files<'a>(json: &'a str, memo: &'a Memo) -> RecordedMessage<'a> {
        RecordedMessage { has_files: true, ..RecordedMessage::new(json, memo) }
    }

    #[test]
    fn the_files_of_a_result_follow_all_the_results() {
        let memo = Memo::default();
        let first = message::result("a", "look", "").with("content", content::with_parts("", &[image()])).to_string();
        let second = message::result("b", "look", "Dark.").to_string();
        let sent = chat_messages([with_files(&first, &memo), RecordedMessage::new(&second, &memo)].into_iter());
        let holder = format!(
            r#"{{"role":"user","content":[{},{}]}}"#,
            content::text_part("Files in the result of call a:"),
            image()
        );
        assert_eq!(sent, json::list([message::result("a", "look", ONLY_FILES).to_string(), second, holder]));
    }

    #[test]
    fn a_later_request_reuses_the_work_of_an_earlier_one() {
        let memo = Memo::default();
        let json = message::result("a", "look", "").with("content", content::with_parts("", &[image()])).to_string();
        let prepare =
            || move_files_out_of_results(vec![Outgoing::new(with_files(&json, &memo), FileSupport::COMMON, &[])]);
        let (earlier, later) = (prepare(), prepare());
        for index in [0, 1] {
            assert!(std::ptr::eq(earlier[index].as_recorded().memo, later[index].as_recorded().memo));
        }
    }

    #[test]
    fn a_file_that_is_withheld_leaves_a_note_in_plain_text() {
        let memo = Memo::default();
        let json = message::text("user", "").with("content", content::with_parts("Look.", &[image()])).to_string();
        let message = Outgoing::new(with_files(&json, &memo), FileSupport::NONE, &[]);
        assert_eq!(message.withheld(), ["image/png"]);
        let expected = "Look.\n[A file is attached here, but you cannot be shown it: image/png.]";
        assert_eq!(message.as_recorded().json, message::text("user", expected).to_string());
    }
}
