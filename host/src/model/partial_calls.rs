//! The calls of a Chat Completions stream, put together from their pieces. A piece costs only its own size.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{
    draft::{Live, Pieces},
    names::Names,
};
use crate::json::{self, Object, Raw};

/// The members whose text arrives in pieces: those of a custom tool's call, and of audio.
const STREAMED_KEYS: [&str; 3] = ["input", "transcript", "data"];

/// A value while it arrives.
enum Partial {
    /// JSON text, which a later piece replaces.
    Whole(String),
    /// A string, to which a later piece adds.
    Text(Pieces),
    /// An object, whose members a later piece sets.
    Members(IndexMap<String, Partial>),
}

impl Partial {
    fn to_json(&self) -> String {
        match self {
            Self::Whole(json) => json.clone(),
            Self::Text(pieces) => pieces.escaped(),
            Self::Members(members) => {
                members.iter().fold(Object::new(), |object, (key, value)| object.with(key, value.to_json())).to_string()
            }
        }
    }

    fn take(&mut self, piece: Raw<'_>) {
        if let Self::Whole(earlier) = self
            && piece.is_object()
            && let earlier = Raw::parse(earlier)
            && earlier.is_object()
        {
            *self =
                Self::Members(earlier.members().map(|(key, value)| (key, Self::Whole(value.to_string()))).collect());
        }
        let (Self::Members(members), true) = (&mut *self, piece.is_object()) else {
            *self = Self::Whole(piece.to_string());
            return;
        };
        for (key, value) in piece.members().filter(|(_, value)| value.exists()) {
            if STREAMED_KEYS.contains(&key.as_str()) && value.string().is_some() {
                members.entry(key).or_insert_with(|| Self::Text(Pieces::default())).append(value);
            } else {
                members.insert(key, Self::Whole(value.to_string()));
            }
        }
    }

    fn append(&mut self, text: Raw<'_>) {
        if let Self::Text(pieces) = self {
            return pieces.push(text);
        }
        let mut pieces = Pieces::default();
        pieces.push(Raw::parse(&self.to_json()));
        pieces.push(text);
        *self = Self::Text(pieces);
    }
}

/// The members of a message or a call that Reseal only passes on, such as audio or Gemini's signature.
#[derive(Default)]
pub(super) struct PartialObject(IndexMap<String, Partial>);

impl PartialObject {
    pub(super) fn take(&mut self, key: String, piece: Raw<'_>) {
        self.0.entry(key).or_insert_with(|| Partial::Whole("null".into())).take(piece);
    }

    pub(super) fn write_to(&self, object: &mut Object) {
        for (key, value) in &self.0 {
            object.set(key, value.to_json());
        }
    }
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: Pieces,
    other: PartialObject,
}

impl PartialCall {
    /// Some servers open a call with `{}`, and some end it by sending it whole once more.
    fn is_replaced_by(&self, arguments: &str) -> bool {
        arguments.starts_with('{')
            && (self.arguments.is("{}") || (Raw::parse(arguments).exists() && self.arguments.is(arguments)))
    }

    fn whole(&self) -> Object {
        let mut whole = json::tool_call(&self.id, &self.name, &self.arguments.text());
        self.other.write_to(&mut whole);
        if self.name.is_empty() && whole.get("custom").exists() {
            whole.set("type", r#""custom""#);
            whole.remove("function");
        }
        whole
    }
}

/// The latest call of some group, overall and for each index that the server gave.
#[derive(Default)]
struct Latest {
    of_all: Option<usize>,
    by_index: HashMap<Option<u64>, usize>,
}

impl Latest {
    fn note(&mut self, index: Option<u64>, at: usize) {
        self.of_all = self.of_all.max(Some(at));
        let latest = self.by_index.entry(index).or_insert(at);
        *latest = at.max(*latest);
    }

    /// The latest call that a piece with this index may belong to. An absent index fits any other.
    fn fitting(&self, index: Option<u64>) -> Option<usize> {
        match index {
            None => self.of_all,
            Some(_) => self.by_index.get(&index).max(self.by_index.get(&None)).copied(),
        }
    }
}

/// The calls so far.
pub(super) struct PartialCalls<'a> {
    names: &'a Names,
    calls: Vec<PartialCall>,
    latest: Latest,
    latest_by_id: HashMap<String, Latest>,
}

impl<'a> PartialCalls<'a> {
    pub(super) fn new(names: &'a Names) -> Self {
        Self { names, calls: Vec::new(), latest: Latest::default(), latest_by_id: HashMap::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// The list for `tool_calls`.
    pub(super) fn to_json(&self) -> String {
        json::list(self.calls.iter().map(PartialCall::whole))
    }

    /// The call that a piece continues. Servers leave out, repeat and reuse both ids and indexes.
    fn continued(&self, index: Option<u64>, id: &str, name: &str, arguments: &str) -> Option<usize> {
        // A piece with no name cannot start a call, so its id alone decides.
        let by_id = self.latest_by_id.get(id).and_then(|latest| latest.fitting(index.filter(|_| !name.is_empty())));
        let at = by_id.or_else(|| self.latest.fitting(index))?;
        let call = &self.calls[at];
        if name.is_empty() || call.name.is_empty() {
            return Some(at);
        }
        let has_new_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
        let has_new_name = name != call.name
            && self.names.is_offered(&call.name)
            && !self.names.is_offered(&(call.name.clone() + name));
        let is_resent = || by_id.is_some() && call.is_replaced_by(arguments);
        let starts_again = || arguments.trim_start().starts_with('{') && call.arguments.is_json() && !is_resent();
        (!has_new_id && !has_new_name && !starts_again()).then_some(at)
    }

    /// Takes one piece, whose name and arguments are in `function`. In a message that `is_whole`, each is a call.
    pub(super) fn take(&mut self, piece: Raw<'_>, function: Raw<'_>, is_whole: bool, live: &mut Live<'_>) {
        let index = piece.get("index").count();
        let id = piece.get("id").string_or_json();
        let name = function.get("name").text();
        let arguments = function.get("arguments");
        live.count(arguments);
        let continued = if is_whole { None } else { self.continued(index, &id, &name, &arguments.string_or_json()) };
        let at = continued.unwrap_or(self.calls.len());
        if continued.is_none() {
            live.bytes += json::tool_call(&id, &name, "").to_string().len() as u64;
            self.calls.push(PartialCall { index, ..PartialCall::default() });
            self.latest.note(index, at);
        }
        let call = &mut self.calls[at];
        if call.id.is_empty() && !id.is_empty() {
            self.latest_by_id.entry(id.clone()).or_default().note(call.index, at);
            call.id = id;
        }
        if call.name != name {
            call.name += &name;
        }
        if call.is_replaced_by(&arguments.string_or_json()) {
            call.arguments = Pieces::default();
        }
        call.arguments.push(arguments);
        for (key, value) in piece.members() {
            if value.exists() && !["index", "id", "type", "function"].contains(&key.as_str()) {
                call.other.take(key, value);
            }
        }
    }
}
