//! Assembles a reply from the chunks of a stream, and translates it into OpenAI's form.
//!
//! A stream has no last event of its own. It is whole once a chunk has given a finish reason, and the usage may follow.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use reseal_kernel::Finish;

use super::{ORIGINAL_FORM, SIGNATURE, names::from_gemini, response};
use crate::{
    draft::Draft,
    failure::{Failure, expect_object},
    format::{Decoder, Purpose, Response},
    json::{self, Object, Raw},
    message,
    stream::{LiveReply, Pieces},
};

/// A part while it arrives.
enum PartialPart {
    /// Unsigned text, which the next piece of the same kind continues.
    Text { is_thought: bool, text: Pieces },
    /// Any other part comes whole. A signed one must go back exactly as it came.
    Whole(Object),
}

impl PartialPart {
    fn to_object(&self) -> Object {
        match self {
            Self::Text { is_thought: true, text } => Object::new().with("text", text.to_json()).with("thought", true),
            Self::Text { is_thought: false, text } => Object::new().with("text", text.to_json()),
            Self::Whole(part) => part.clone(),
        }
    }
}

/// One candidate while it arrives.
#[derive(Default)]
struct PartialCandidate {
    parts: Vec<PartialPart>,
    /// Each as it came last.
    members: Object,
    /// Each chunk cites only the sources of its own text.
    citation_sources: IndexSet<String>,
}

impl PartialCandidate {
    fn take_part(&mut self, part: Raw<'_>, live: &mut LiveReply<'_>) {
        let is_thought = part.get("thought").is_true();
        let piece = part.get("text");
        if is_thought {
            live.thinking(&piece.text());
        } else {
            live.text(&piece.text());
        }
        let is_plain_text = part.present_members().all(|(key, _)| ["text", "thought"].contains(&key.as_str()));
        if !is_plain_text {
            let whole = Object::without_nulls(part);
            live.count_bytes(whole.clone().without(&["text"]).to_string().len());
            self.parts.push(PartialPart::Whole(whole));
            return;
        }
        match self.parts.last_mut() {
            _ if piece.is_blank() => {}
            Some(PartialPart::Text { is_thought: was_thought, text }) if *was_thought == is_thought => text.push(piece),
            _ => {
                let mut text = Pieces::default();
                text.push(piece);
                self.parts.push(PartialPart::Text { is_thought, text });
            }
        }
    }

    fn into_object(mut self) -> Object {
        if !self.citation_sources.is_empty() {
            self.members
                .set("citationMetadata", Object::new().with("citationSources", json::list(&self.citation_sources)));
        }
        let parts = json::list(self.parts.iter().map(PartialPart::to_object));
        self.members.with("content", Object::new().with_text("role", "model").with("parts", parts))
    }
}

/// A reply while its chunks arrive.
pub(super) struct ContentDecoder<'a> {
    purpose: Purpose<'a>,
    /// By their index. For a reply, only candidate 0 is kept.
    candidates: BTreeMap<u64, PartialCandidate>,
    /// The members of the response, each as it came last.
    members: Object,
}

impl<'a> ContentDecoder<'a> {
    pub(super) fn new(purpose: Purpose<'a>) -> Self {
        Self { purpose, candidates: BTreeMap::new(), members: Object::new() }
    }

    fn take_chunk(&mut self, text: &str, live: &mut LiveReply<'_>) -> Result<(), Failure> {
        let minified = json::minify(text).unwrap_or_else(|_| text.into());
        let chunk = expect_object(&minified)?;
        if let Some(reason) = chunk.get("promptFeedback").get("blockReason").string() {
            return Err(Failure::Lasting(format!("the request was blocked with the reason {reason:?}")));
        }
        self.members.merge(Object::without_nulls(chunk));
        for piece in chunk.get("candidates").items() {
            let index = piece.get("index").count().unwrap_or(0);
            if index > 0 && matches!(self.purpose, Purpose::Reply(_)) {
                continue;
            }
            let candidate = self.candidates.entry(index).or_default();
            candidate.members.merge(Object::without_nulls(piece));
            let sources = piece.get("citationMetadata").get("citationSources").items();
            candidate.citation_sources.extend(sources.map(|source| source.to_string()));
            for part in piece.get("content").get("parts").items() {
                candidate.take_part(part, live);
            }
        }
        Ok(())
    }

    fn finish(&self) -> Result<Finish, Failure> {
        let reason = self.candidates.get(&0).map(|first| first.members.get("finishReason").text()).unwrap_or_default();
        match reason.as_str() {
            "" => Err(Failure::ended_early()),
            "STOP" => Ok(Finish::Stop),
            "MAX_TOKENS" | "CONTINUATION" => Ok(Finish::Length),
            "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" => Ok(Finish::Malformed),
            "MALFORMED_RESPONSE" => Err(Failure::transient(format!("the reply ended with the reason {reason:?}"))),
            _ => Err(Failure::stopped(&reason)),
        }
    }

    fn read_call(&self, call: Raw<'_>) -> Object {
        let name = call.get("name").text();
        let name = match self.purpose {
            Purpose::Reply(offered) => from_gemini(&name, offered),
            Purpose::Recording => &name,
        };
        message::call(&call.get("id").text(), name, call.get("args").json().unwrap_or("{}"))
    }
}

impl Decoder for ContentDecoder<'_> {
    fn take(&mut self, value: &str, live: &mut LiveReply<'_>) -> Result<bool, Failure> {
        if value.starts_with('[') {
            // A gateway that drops `alt=sse` gets the chunks as one JSON list.
            for chunk in Raw::parse(value).items() {
                self.take_chunk(&chunk.to_string(), live)?;
            }
        } else {
            self.take_chunk(value, live)?;
        }
        Ok(false)
    }

    fn looks_whole(&self) -> bool {
        let has_ended = |candidate: &PartialCandidate| !candidate.members.get("finishReason").is_blank();
        !self.candidates.is_empty() && self.candidates.values().all(has_ended)
    }

    fn into_draft(self: Box<Self>) -> Result<Draft, Failure> {
        let finish = self.finish()?;
        let parts: Vec<Object> =
            self.candidates.values().flat_map(|only| &only.parts).map(PartialPart::to_object).collect();
        let mut text = String::new();
        let mut thinking = String::new();
        let mut calls = Vec::new();
        for part in &parts {
            let written_to = if part.get("thought").is_true() { &mut thinking } else { &mut text };
            written_to.push_str(&part.get("text").text());
            if part.get("functionCall").exists() {
                calls.push(self.read_call(part.get("functionCall")));
            }
        }
        // Unsigned text is all that the message alone gives back.
        let loses_something = parts.iter().any(|part| !part.get("text").exists() || part.get(SIGNATURE).exists());
        Ok(Draft {
            message: message::reply(&text, &thinking, &calls),
            finish,
            usage: response::usage(self.members.get("usageMetadata")),
            completion_tokens: None,
            original: loses_something.then(|| Object::new().with(ORIGINAL_FORM, json::list(parts))),
        })
    }

    fn into_response(self: Box<Self>) -> Option<Response> {
        if !self.looks_whole() {
            return None;
        }
        let candidates = json::list(self.candidates.into_values().map(PartialCandidate::into_object));
        response::parse(&self.members.with("candidates", candidates).to_string())
    }
}

#[cfg(test)]
mod tests {
    use reseal_kernel::Usage;

    use super::*;

    fn draft(chunks: &[&str]) -> Result<Draft, Failure> {
        let mut decoder = Box::new(ContentDecoder::new(Purpose::Recording));
        for chunk in chunks {
            decoder.take(chunk, &mut LiveReply::default())?;
        }
        decoder.into_draft()
    }

    fn chunk(part: &str) -> String {
        format!(r#"{{"candidates":[{{"content":{{"parts":[{part}]}}}}]}}"#)
    }

    const STOP: &str = r#"{"candidates":[{"finishReason":"STOP"}]}"#;

    #[test]
    fn pieces_of_text_are_joined_but_a_signed_part_stays_as_it_came() {
        let signed = r#"{"text":"","thoughtSignature":"c2ln"}"#;
        let reply =
            draft(&[&chunk(r#"{"text":"Twelve "}"#), &chunk(r#"{"text":"loaves."}"#), &chunk(signed), STOP]).unwrap();
        assert_eq!(reply.message.get("content").text(), "Twelve loaves.");
        assert_eq!(
            reply.original.unwrap().to_string(),
            format!(r#"{{"gemini":[{{"text":"Twelve loaves."}},{signed}]}}"#)
        );
    }

    #[test]
    fn a_recording_has_the_citations_of_every_chunk() {
        let mut decoder = Box::new(ContentDecoder::new(Purpose::Recording));
        let citing = |uri| format!(r#"{{"candidates":[{{"citationMetadata":{{"citationSources":["{uri}"]}}}}]}}"#);
        for chunk in [&citing("a"), &citing("b"), STOP] {
            decoder.take(chunk, &mut LiveReply::default()).unwrap();
        }
        assert!(decoder.into_response().unwrap().envelope.contains(r#""citationSources":["a","b"]"#));
    }

    #[test]
    fn usage_counts_thinking_and_may_follow_the_finish_reason() {
        let counts = r#"{"usageMetadata":{"promptTokenCount":10,"cachedContentTokenCount":4,"thoughtsTokenCount":5,"candidatesTokenCount":2}}"#;
        assert_eq!(draft(&[&format!("[{STOP},{counts}]")]).unwrap().usage, Some(Usage::new(10, 7).with_cache(4, 0)));
    }

    #[test]
    fn a_stream_that_stops_early_or_is_blocked_gives_no_reply() {
        assert_eq!(draft(&[&chunk(r#"{"text":"Tw"}"#)]).unwrap_err(), Failure::ended_early());
        for blocked in [&STOP.replace("STOP", "SAFETY"), r#"{"promptFeedback":{"blockReason":"SAFETY"}}"#] {
            assert!(matches!(draft(&[blocked]), Err(Failure::Lasting(why)) if why.contains("SAFETY")));
        }
    }
}
