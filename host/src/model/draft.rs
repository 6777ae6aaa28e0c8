//! A reply while it arrives, and the messages of a request while they are translated.

use reseal_kernel::{Finish, Usage};

use super::{failure::Failure, names::wire_name};
use crate::{
    Message, Observer, Progress,
    json::{self, Object, Quoted, Raw},
};

pub(super) const THINK_OPEN: &str = "<think>";
pub(super) const THINK_CLOSE: &str = "</think>";

/// Builds a reply from the values of an answer.
pub(super) trait Decoder {
    /// Takes one value, and says whether it ended the answer.
    fn take(&mut self, value: &str, live: &mut Live<'_>) -> Result<bool, Failure>;

    /// Fails unless the answer came to a clean end.
    fn end(self: Box<Self>) -> Result<Draft, Failure>;
}

/// A whole reply, with its tools named as on the wire.
pub(super) struct Draft {
    pub(super) message: Object,
    pub(super) finish: Finish,
    pub(super) usage: Option<Usage>,
    /// The output as the server counts it without thinking, where it gives that apart.
    pub(super) completion_tokens: Option<u64>,
    /// An object with one key, which names the form.
    pub(super) original: Option<Object>,
}

/// Pieces of a JSON string, joined while still escaped, since a piece may end inside a surrogate pair.
#[derive(Clone, Debug, Default)]
pub(super) struct Pieces(String);

impl Pieces {
    /// Adds a string, or any other value as the text that it is written in.
    pub(super) fn push(&mut self, piece: Raw<'_>) {
        match piece.json() {
            Some(json) if json.starts_with('"') => self.0.push_str(&json[1..json.len() - 1]),
            Some(json) => self.push(Raw::parse(&Quoted(json).to_string())),
            None => {}
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is(&self, text: &str) -> bool {
        self.0.len() <= 6 * text.len() && self.text() == text
    }

    /// Whether the text is whole JSON. Most pieces end where no value can, which saves reading it all each time.
    pub(super) fn is_json(&self) -> bool {
        !self.0.trim_end().ends_with([',', ':', '[', '{']) && Raw::parse(&self.text()).exists()
    }

    pub(super) fn text(&self) -> String {
        Raw::parse(&self.escaped()).text()
    }

    pub(super) fn escaped(&self) -> String {
        format!("\"{}\"", self.0)
    }
}

/// Shows a reply as it arrives, and counts its size.
pub(super) struct Live<'a> {
    observer: &'a mut dyn Observer,
    /// Text that may be the start of a think tag.
    held: String,
    stage: Stage,
    pub(super) bytes: u64,
    /// How many deltas have had content. Some of that, such as audio, does not count in `bytes`.
    pub(super) deltas: u64,
}

#[derive(PartialEq)]
enum Stage {
    Start,
    Thinking,
    Text,
}

impl<'a> Live<'a> {
    pub(super) fn new(observer: &'a mut dyn Observer) -> Self {
        Self { observer, held: String::new(), stage: Stage::Start, bytes: 0, deltas: 0 }
    }

    pub(super) fn count(&mut self, piece: Raw<'_>) {
        self.bytes += piece.json().map_or(0, |json| json.len().saturating_sub(2) as u64);
    }

    pub(super) fn thinking(&mut self, text: &str) {
        self.bytes += text.len() as u64;
        if !text.is_empty() {
            self.observer.progress(Progress::Thinking(text));
        }
    }

    pub(super) fn text(&mut self, text: &str) {
        self.bytes += text.len() as u64;
        self.held.push_str(text);
        if self.stage == Stage::Start {
            self.held = self.held.trim_start().into();
            match self.held.strip_prefix(THINK_OPEN) {
                Some(rest) => (self.held, self.stage) = (rest.into(), Stage::Thinking),
                None if THINK_OPEN.starts_with(&self.held) => return,
                None => self.stage = Stage::Text,
            }
        }
        if self.stage == Stage::Thinking {
            let close = self.held.find(THINK_CLOSE);
            let end = close.unwrap_or(self.held.floor_char_boundary(self.held.len().saturating_sub(THINK_CLOSE.len())));
            self.observer.progress(Progress::Thinking(self.held.drain(..end).as_str()));
            if close.is_some() {
                let rest = std::mem::take(&mut self.held).split_off(THINK_CLOSE.len());
                self.stage = Stage::Start;
                self.bytes -= rest.len() as u64;
                self.text(&rest);
            }
        } else if !self.held.is_empty() {
            self.observer.progress(Progress::Text(&std::mem::take(&mut self.held)));
        }
    }
}

/// Parts thinking in think tags from the answer after it.
pub(super) fn split_thinking(text: &str) -> Option<(String, &str)> {
    let mut answer = text.trim_start();
    // A template may have supplied the opening tag. A tag that is only mentioned is text.
    if let Some((before, after)) = text.split_once(THINK_CLOSE).filter(|(before, _)| !before.contains(THINK_OPEN)) {
        let is_quoted = before.matches("```").count() % 2 == 1
            || ['`', '"', '\''].iter().any(|quote| before.ends_with(*quote) && after.starts_with(*quote));
        let is_amid_prose = before.ends_with(' ') && after.starts_with([' ', ',', '.']);
        answer = if is_quoted || is_amid_prose { answer } else { after.trim_start() };
    }
    while let Some(rest) = answer.strip_prefix(THINK_OPEN) {
        answer = rest.split_once(THINK_CLOSE).map_or("", |(_, after)| after.trim_start());
    }
    let thinking = text[..text.len() - answer.len()].trim();
    (!thinking.is_empty()).then(|| (thinking.replace(THINK_OPEN, "").replace(THINK_CLOSE, "").trim().into(), answer))
}

/// A reply's own form, if it has this one and is still valid.
pub(super) fn original<'a>(message: &'a Message, form: &str) -> Raw<'a> {
    message.original.as_deref().filter(|_| !message.stale).map(Raw::parse).unwrap_or_default().get(form)
}

/// A recorded call, fit to be sent back.
pub(super) struct SentCall<'a> {
    pub(super) recorded: Raw<'a>,
    pub(super) id: String,
    pub(super) name: String,
    /// A JSON object. Servers fail on every later request if they are sent anything else.
    pub(super) arguments: String,
}

pub(super) fn sent_calls(message: Raw<'_>) -> impl Iterator<Item = SentCall<'_>> {
    message.get("tool_calls").items().map(|recorded| {
        let function = recorded.get("function");
        let arguments = json::arguments_object(&function.get("arguments").string_or_json());
        SentCall { recorded, id: recorded.get("id").text(), name: wire_name(&function.get("name").text()), arguments }
    })
}
