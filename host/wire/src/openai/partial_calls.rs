//! Assembles the calls of a stream from their pieces. A piece costs only its own size.
//!
//! By OpenAI's rules, a piece's `index` says which call it belongs to. Other servers leave out, repeat and reuse both
//! indexes and ids, so a piece is matched by all that it has: its id, its index, its name and its arguments.

use std::collections::HashMap;

use super::partial_value::ExtraMembers;
use crate::{
    json::{self, Object, Raw},
    message,
    names::ToolNames,
    stream::{LiveReply, Pieces},
};

/// The members of a piece that are not passed on as they came.
const KNOWN_KEYS: [&str; 4] = ["index", "id", "type", "function"];

/// What one piece says of its call.
struct Piece {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: Pieces,
    extras: ExtraMembers,
}

impl PartialCall {
    /// Some servers open a call with `{}`, and some end it by sending it whole once more.
    fn is_replaced_by(&self, arguments: &str) -> bool {
        let is_sent_again = || Raw::parse(arguments).exists() && self.arguments.equals(arguments);
        arguments.starts_with('{') && (self.arguments.equals("{}") || is_sent_again())
    }

    fn to_object(&self) -> Object {
        let mut call = message::call(&self.id, &self.name, &self.arguments.text());
        self.extras.write_to(&mut call);
        if self.name.is_empty() && call.get("custom").exists() {
            return call.with_text("type", "custom").without(&["function"]);
        }
        call
    }
}

/// The position of the latest call in some group: overall, and for each index that the server gave.
#[derive(Default)]
struct Latest {
    overall: Option<usize>,
    by_index: HashMap<Option<u64>, usize>,
}

impl Latest {
    fn note(&mut self, index: Option<u64>, position: usize) {
        self.overall = self.overall.max(Some(position));
        let latest = self.by_index.entry(index).or_insert(position);
        *latest = position.max(*latest);
    }

    /// The latest call that a piece with this index may belong to. An absent index fits any other.
    fn fitting(&self, index: Option<u64>) -> Option<usize> {
        match index {
            None => self.overall,
            Some(_) => self.by_index.get(&index).max(self.by_index.get(&None)).copied(),
        }
    }
}

/// The calls so far.
#[derive(Default)]
pub(super) struct PartialCalls<'a> {
    /// The offered tools, where they are known. They tell a second call from the second half of a name.
    names: Option<&'a ToolNames>,
    calls: Vec<PartialCall>,
    latest: Latest,
    latest_by_id: HashMap<String, Latest>,
}

impl<'a> PartialCalls<'a> {
    pub(super) fn new(names: Option<&'a ToolNames>) -> Self {
        Self { names, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// The list for `tool_calls`.
    pub(super) fn to_json(&self) -> String {
        json::list(self.calls.iter().map(PartialCall::to_object))
    }

    /// Takes one piece, whose name and arguments are in `function`. In a message that `is_whole`, each is a call.
    pub(super) fn take(&mut self, raw: Raw<'_>, function: Raw<'_>, is_whole: bool, live: &mut LiveReply<'_>) {
        let arguments = function.get("arguments");
        let piece = Piece {
            index: raw.get("index").count(),
            id: raw.get("id").string_or_json(),
            name: function.get("name").text(),
            arguments: arguments.string_or_json(),
        };
        live.count(arguments);

        let continued = if is_whole { None } else { self.continued_call(&piece) };
        let position = continued.unwrap_or_else(|| self.start_call(&piece, live));
        let call = &mut self.calls[position];
        if call.id.is_empty() && !piece.id.is_empty() {
            self.latest_by_id.entry(piece.id.clone()).or_default().note(call.index, position);
            call.id = piece.id;
        }
        // A name may be repeated in every piece, or be cut into several.
        if call.name != piece.name {
            call.name += &piece.name;
        }
        if call.is_replaced_by(&piece.arguments) {
            call.arguments = Pieces::default();
        }
        call.arguments.push(arguments);
        for (key, value) in raw.present_members() {
            if !KNOWN_KEYS.contains(&key.as_str()) {
                call.extras.take(key, value);
            }
        }
    }

    /// Adds an empty call, and returns its position.
    fn start_call(&mut self, piece: &Piece, live: &mut LiveReply<'_>) -> usize {
        // Counted, or an endless stream of empty calls would never pass the limit on a reply's size.
        live.count_bytes(message::call(&piece.id, &piece.name, "").to_string().len());
        let position = self.calls.len();
        self.calls.push(PartialCall { index: piece.index, ..PartialCall::default() });
        self.latest.note(piece.index, position);
        position
    }

    /// The position of the call that a piece continues, or `None` if the piece starts a new one.
    fn continued_call(&self, piece: &Piece) -> Option<usize> {
        // A piece with no name cannot start a call, so its id alone decides.
        let index_among_equal_ids = if piece.name.is_empty() { None } else { piece.index };
        let by_id = self.latest_by_id.get(&piece.id).and_then(|latest| latest.fitting(index_among_equal_ids));
        let position = by_id.or_else(|| self.latest.fitting(piece.index))?;
        let call = &self.calls[position];
        if piece.name.is_empty() || call.name.is_empty() {
            return Some(position);
        }

        let has_new_id = !piece.id.is_empty() && !call.id.is_empty() && call.id != piece.id;
        let has_new_name = piece.name != call.name
            && self.is_offered(&call.name)
            && !self.is_offered(&format!("{}{}", call.name, piece.name));
        if has_new_id || has_new_name {
            return None;
        }
        let opens_new_arguments = piece.arguments.trim_start().starts_with('{') && call.arguments.is_json();
        let is_sent_again = || by_id.is_some() && call.is_replaced_by(&piece.arguments);
        if opens_new_arguments && !is_sent_again() { None } else { Some(position) }
    }

    fn is_offered(&self, name: &str) -> bool {
        self.names.is_some_and(|names| names.is_offered(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each piece is an index (or null), an id, a name and arguments. Each call comes back as `id name arguments`.
    fn assemble(pieces: &[(&str, &str, &str, &str)]) -> Vec<String> {
        let names = ToolNames::new(&["pay", "stock"].map(|name| format!(r#"{{"function":{{"name":"{name}"}}}}"#)));
        let mut calls = PartialCalls::new(Some(&names));
        for (index, id, name, arguments) in pieces {
            let piece = message::call(id, name, arguments).with("index", index).to_string();
            let piece = Raw::parse(&piece);
            calls.take(piece, piece.get("function"), false, &mut LiveReply::default());
        }
        let reply = Object::new().with("tool_calls", calls.to_json()).to_string();
        let calls = message::MessageView::parse(&reply).calls();
        calls.map(|call| format!("{} {} {}", call.id(), call.name(), call.arguments())).collect()
    }

    #[test]
    fn interleaved_pieces_follow_their_index() {
        let pieces = [("0", "a", "pay", "{\"n\":"), ("1", "b", "stock", "{"), ("0", "", "", "1}"), ("1", "", "", "}")];
        assert_eq!(assemble(&pieces), [r#"a pay {"n":1}"#, "b stock {}"]);
    }

    #[test]
    fn a_reused_index_starts_a_call_on_a_new_id_name_or_object() {
        assert_eq!(assemble(&[("0", "a", "pay", ""), ("0", "b", "pay", "")]), ["a pay ", "b pay "]);
        assert_eq!(assemble(&[("0", "", "pay", ""), ("0", "", "stock", "")]), [" pay ", " stock "]);
        assert_eq!(assemble(&[("null", "", "pay", "{\"n\":1}"); 2]), [r#" pay {"n":1}"#; 2]);
    }

    #[test]
    fn a_call_that_is_sent_again_under_its_id_is_one_call() {
        assert_eq!(assemble(&[("0", "a", "pay", "{\"n\":1}"); 2]), [r#"a pay {"n":1}"#]);
        assert_eq!(assemble(&[("0", "a", "pay", "{}"), ("0", "", "", "{\"n\":1}")]), [r#"a pay {"n":1}"#]);
    }

    #[test]
    fn a_name_may_come_in_pieces() {
        assert_eq!(assemble(&[("0", "a", "sto", ""), ("0", "", "ck", "{}")]), ["a stock {}"]);
    }
}
