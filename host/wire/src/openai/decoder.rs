//! Assembles a completion from its chunks, and judges how it ended.

use std::collections::BTreeMap;

use reseal_kernel::{Finish, Usage};

use super::{
    partial_message::PartialMessage,
    response::{self, DONE},
};
use crate::{
    draft::Draft,
    failure::{Failure, expect_object},
    format::{Decoder, Purpose, Response},
    json::{self, Object, Raw},
    stream::LiveReply,
};

/// Reads a finish reason, and tells a server's passing fault from a lasting refusal.
pub(crate) fn finish(reason: &str) -> Result<Finish, Failure> {
    match reason.to_lowercase().as_str() {
        "error" | "insufficient_system_resource" => {
            Err(Failure::transient(format!("the reply ended with the reason {reason:?}")))
        }
        _ => reseal_guest_abi::openai::finish(reason).map_err(|refusal| Failure::Lasting(refusal.message)),
    }
}

/// One choice while it arrives.
#[derive(Default)]
struct PartialChoice<'a> {
    message: PartialMessage<'a>,
    /// The finish reason that counts: the first that vetoes the reply, or else the latest.
    reason: String,
    has_begun: bool,
    /// Whether its latest piece was a whole message, which needs no finish reason.
    came_whole: bool,
    /// For a recording: the lists of log probabilities, by their kind.
    logprobs: BTreeMap<String, Vec<String>>,
    /// For a recording: its other members, each as it came last.
    members: Object,
}

impl PartialChoice<'_> {
    fn take(&mut self, piece: Raw<'_>, live: &mut LiveReply<'_>) {
        self.came_whole = !self.has_begun && !piece.get("delta").exists() && piece.get("message").exists();
        self.has_begun = true;
        let delta = piece.get(if self.came_whole { "message" } else { "delta" });
        self.message.take_delta(delta, self.came_whole, live);

        let reason = piece.get("finish_reason").text();
        let is_vetoed = finish(&self.reason) != Ok(Finish::Stop);
        if !reason.is_empty() && !is_vetoed {
            self.reason = reason;
        }
    }

    fn keep_other_members(&mut self, piece: Raw<'_>) {
        for (key, value) in piece.members().filter(|(_, value)| !value.is_blank()) {
            match key.as_str() {
                "delta" => {}
                "logprobs" => {
                    for (kind, list) in value.present_members() {
                        self.logprobs.entry(kind).or_default().extend(list.items().map(|item| item.to_string()));
                    }
                }
                _ => self.members.set(&key, value),
            }
        }
    }

    fn into_object(self) -> Object {
        let choice = self.members.with("message", self.message.into_message_as_sent());
        let mut logprobs = Object::new();
        for (kind, list) in &self.logprobs {
            logprobs.set(kind, json::list(list));
        }
        if logprobs.is_empty() { choice } else { choice.with("logprobs", logprobs) }
    }
}

/// A completion while its chunks arrive.
pub(super) struct CompletionDecoder<'a> {
    purpose: Purpose<'a>,
    /// By their index. For a reply, only choice 0 is kept.
    choices: BTreeMap<u64, PartialChoice<'a>>,
    usage: Option<Usage>,
    completion_tokens: Option<u64>,
    /// For a recording: the completion's other members, each as it came last.
    members: Object,
    has_seen_done: bool,
}

fn index_of(choice: Raw<'_>) -> u64 {
    choice.get("index").count().unwrap_or(0)
}

impl<'a> CompletionDecoder<'a> {
    pub(super) fn new(purpose: Purpose<'a>) -> Self {
        Self {
            purpose,
            choices: BTreeMap::new(),
            usage: None,
            completion_tokens: None,
            members: Object::new(),
            has_seen_done: false,
        }
    }

    fn choice(&mut self, index: u64) -> &mut PartialChoice<'a> {
        let names = match self.purpose {
            Purpose::Reply(names) => Some(names),
            Purpose::Recording => None,
        };
        let new_choice = || PartialChoice { message: PartialMessage::new(names), ..PartialChoice::default() };
        self.choices.entry(index).or_insert_with(new_choice)
    }

    fn take_for_reply(&mut self, chunk: Raw<'_>, live: &mut LiveReply<'_>) -> Result<(), Failure> {
        self.usage = response::usage(chunk).or(self.usage);
        self.completion_tokens = chunk.get("usage").get("completion_tokens").count().or(self.completion_tokens);
        if let Some(piece) = chunk.get("choices").items().find(|piece| index_of(*piece) == 0) {
            // A choice can hold an error of its own.
            expect_object(piece.json().unwrap_or_default())?;
            self.choice(0).take(piece, live);
        }
        Ok(())
    }

    fn take_for_recording(&mut self, chunk: Raw<'_>, live: &mut LiveReply<'_>) {
        for piece in chunk.get("choices").items() {
            let choice = self.choice(index_of(piece));
            choice.take(piece, live);
            choice.keep_other_members(piece);
        }
        for (key, value) in chunk.members() {
            // A content filter's chunks have an empty id and time. Obfuscation is padding that hides a chunk's length.
            let is_empty = value.is_blank() || value.json() == Some("0");
            if !is_empty && !["choices", "obfuscation"].contains(&key.as_str()) {
                self.members.set(&key, value);
            }
        }
    }
}

impl Decoder for CompletionDecoder<'_> {
    fn take(&mut self, value: &str, live: &mut LiveReply<'_>) -> Result<bool, Failure> {
        if value == DONE {
            self.has_seen_done = true;
            return Ok(true);
        }
        let chunk = expect_object(value)?;
        match self.purpose {
            Purpose::Reply(_) => self.take_for_reply(chunk, live)?,
            Purpose::Recording => self.take_for_recording(chunk, live),
        }
        Ok(false)
    }

    fn looks_whole(&self) -> bool {
        let has_reason =
            |choice: &PartialChoice<'_>| !choice.reason.is_empty() || choice.members.get("finish_reason").exists();
        self.has_seen_done || (!self.choices.is_empty() && self.choices.values().all(has_reason))
    }

    fn into_draft(mut self: Box<Self>) -> Result<Draft, Failure> {
        let mut choice = self.choices.remove(&0).ok_or_else(Failure::ended_early)?;
        if let Some(refusal) = choice.message.take_out_refusal() {
            return Err(Failure::Lasting(format!("the model refused: {refusal}")));
        }
        if !self.has_seen_done && !choice.came_whole && choice.reason.is_empty() {
            return Err(Failure::ended_early());
        }
        if choice.message.would_drop_a_call() {
            let why = "it wrote a call in another provider's form, such as a tool_use block; check provider in [model]";
            return Err(Failure::Lasting(why.into()));
        }
        Ok(Draft {
            finish: finish(&choice.reason)?,
            message: choice.message.into_message(),
            usage: self.usage,
            completion_tokens: self.completion_tokens,
            original: None,
        })
    }

    fn into_response(self: Box<Self>) -> Option<Response> {
        if !self.looks_whole() {
            return None;
        }
        let choices = json::list(self.choices.into_values().map(PartialChoice::into_object));
        let completion = self.members.with_text("object", "chat.completion").with("choices", choices);
        response::parse(&completion.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::ToolNames;

    fn decode<'a>(purpose: Purpose<'a>, choices: &[&str]) -> Box<CompletionDecoder<'a>> {
        let mut decoder = Box::new(CompletionDecoder::new(purpose));
        for choice in choices {
            decoder.take(&format!(r#"{{"choices":[{choice}]}}"#), &mut LiveReply::default()).unwrap();
        }
        decoder
    }

    fn draft(choices: &[&str]) -> Result<Draft, Failure> {
        decode(Purpose::Reply(&ToolNames::default()), choices).into_draft()
    }

    #[test]
    fn a_later_stop_does_not_lift_a_veto() {
        let cut_off = draft(&[r#"{"delta":{"content":"A"},"finish_reason":"length"}"#, r#"{"finish_reason":"stop"}"#]);
        assert_eq!(cut_off.unwrap().finish, Finish::Length);
    }

    #[test]
    fn a_stream_that_just_stops_gives_neither_a_reply_nor_a_recording() {
        let start = [r#"{"delta":{"content":"A"}}"#];
        assert_eq!(draft(&start).unwrap_err(), Failure::ended_early());
        assert_eq!(decode(Purpose::Recording, &start).into_response(), None);
    }

    #[test]
    fn a_refusal_is_no_reply_but_is_recorded() {
        let refusal = [r#"{"delta":{"refusal":"No"},"finish_reason":"stop"}"#];
        assert_eq!(draft(&refusal).unwrap_err(), Failure::Lasting("the model refused: No".into()));
        let recorded = decode(Purpose::Recording, &refusal).into_response().unwrap();
        assert_eq!(recorded.message, r#"{"role":"assistant","content":null,"refusal":"No"}"#);
    }

    #[test]
    fn a_whole_message_inside_a_stream_is_recorded_with_its_text() {
        let whole = [r#"{"message":{"content":"Yes"},"finish_reason":"stop"}"#];
        let recorded = decode(Purpose::Recording, &whole).into_response().unwrap();
        assert_eq!(recorded.message, r#"{"role":"assistant","content":"Yes"}"#);
    }

    #[test]
    fn a_legacy_call_is_a_call_for_a_run_and_stays_legacy_in_a_recording() {
        let legacy = [r#"{"delta":{"function_call":{"name":"pay","arguments":"{}"}},"finish_reason":"function_call"}"#];
        assert_eq!(draft(&legacy).unwrap().message.get("tool_calls").pointer("/0/function/name").text(), "pay");
        let recorded = decode(Purpose::Recording, &legacy).into_response().unwrap();
        assert!(recorded.message.ends_with(r#"null,"function_call":{"name":"pay","arguments":"{}"}}"#));
    }
}
