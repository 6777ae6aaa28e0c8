//! Shows a reply as it arrives, and counts its size.

use crate::{
    json::Raw,
    thinking::{THINK_CLOSE, THINK_OPEN},
};

/// A part of a reply, for a person to watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fragment<'a> {
    /// More of the answer.
    Text(&'a str),
    /// More of the model's thinking.
    Thinking(&'a str),
}

/// Where the text has got to, for a model that writes its thinking in tags.
#[derive(Default, PartialEq)]
enum Stage {
    /// An opening tag may still come.
    #[default]
    Start,
    Thinking,
    Answer,
}

/// A reply while it arrives. The default one shows nothing.
#[derive(Default)]
pub struct LiveReply<'a> {
    show: Option<&'a mut dyn FnMut(Fragment<'_>)>,
    /// Text that is not shown yet, because it may be the start of a tag.
    held: String,
    stage: Stage,
    bytes: u64,
    /// How many deltas have had content. Some content, such as audio, does not count in `bytes`.
    deltas: u64,
}

impl<'a> LiveReply<'a> {
    /// Gives each fragment to `show`.
    pub fn new(show: &'a mut dyn FnMut(Fragment<'_>)) -> Self {
        Self { show: Some(show), ..Self::default() }
    }

    /// About how large the reply is so far.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// A number that grows whenever more of the reply comes. Keep-alives leave it as it is.
    pub fn progress(&self) -> u64 {
        self.bytes + self.deltas
    }

    pub(crate) fn count_delta(&mut self) {
        self.deltas += 1;
    }

    pub(crate) fn count_bytes(&mut self, bytes: usize) {
        self.bytes += bytes as u64;
    }

    /// Counts a value that is not shown, without the quotes or brackets around it.
    pub(crate) fn count(&mut self, piece: Raw<'_>) {
        self.count_bytes(piece.json().map_or(0, |json| json.len().saturating_sub("\"\"".len())));
    }

    /// Takes thinking that the server sent apart from the text.
    pub(crate) fn thinking(&mut self, text: &str) {
        self.count_bytes(text.len());
        if !text.is_empty() {
            self.show(Fragment::Thinking(text));
        }
    }

    /// Takes text, which may start with thinking in tags.
    pub(crate) fn text(&mut self, text: &str) {
        self.count_bytes(text.len());
        if self.show.is_none() {
            return;
        }
        let mut held = std::mem::take(&mut self.held);
        held.push_str(text);
        self.held = self.show_what_is_certain(&held).into();
    }

    /// Shows the start of `text`, and returns the end that may be part of a tag.
    fn show_what_is_certain<'t>(&mut self, mut text: &'t str) -> &'t str {
        loop {
            match self.stage {
                Stage::Start => {
                    text = text.trim_start();
                    if let Some(rest) = text.strip_prefix(THINK_OPEN) {
                        text = rest;
                        self.stage = Stage::Thinking;
                    } else if THINK_OPEN.starts_with(text) {
                        return text;
                    } else {
                        self.stage = Stage::Answer;
                    }
                }
                Stage::Thinking => {
                    let Some((thinking, rest)) = text.split_once(THINK_CLOSE) else {
                        let certain = text.floor_char_boundary(text.len().saturating_sub(THINK_CLOSE.len()));
                        self.show(Fragment::Thinking(&text[..certain]));
                        return &text[certain..];
                    };
                    self.show(Fragment::Thinking(thinking));
                    text = rest;
                    self.stage = Stage::Start;
                }
                Stage::Answer => {
                    if !text.is_empty() {
                        self.show(Fragment::Text(text));
                    }
                    return "";
                }
            }
        }
    }

    fn show(&mut self, fragment: Fragment<'_>) {
        if let Some(show) = &mut self.show {
            show(fragment);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_are_found_wherever_the_pieces_are_cut() {
        let whole = "\n<think>Hm é</think> Yes <think>";
        for cut in (0..=whole.len()).filter(|cut| whole.is_char_boundary(*cut)) {
            let (mut thinking, mut answer) = (String::new(), String::new());
            let mut show = |fragment: Fragment<'_>| match fragment {
                Fragment::Thinking(text) => thinking += text,
                Fragment::Text(text) => answer += text,
            };
            let mut live = LiveReply::new(&mut show);
            live.text(&whole[..cut]);
            live.text(&whole[cut..]);
            assert_eq!(live.bytes(), whole.len() as u64);
            assert_eq!([thinking, answer], ["Hm é", "Yes <think>"], "cut at {cut}");
        }
    }
}
